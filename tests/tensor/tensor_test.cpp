#include <doctest/doctest.h>

#include <culprit/compare/compare.hpp>
#include <culprit/tensor/convert.hpp>
#include <culprit/tensor/npy.hpp>
#include <map>

#include "support/scratch.hpp"

using culprit::buffer;
using culprit::dims;
using culprit::dtype;
using doctest::Contains;
using namespace std::string_literals;

namespace {

std::string npy(const std::string& header, const std::string& data, char version = 1) {
  std::string out = "\x93NUMPY"s + version + '\0' + static_cast<char>(header.size()) + '\0';
  return out + (version == 1 ? "" : "\0\0"s) + header + data;
}

template <class T>
std::vector<T> items(const buffer& t) {
  return {t.as<T>().begin(), t.as<T>().end()};
}

}  // namespace

TEST_CASE("dims hold any rank") {
  dims shape;
  for (int i = 0; i < 20; ++i) shape.push_back(i % 2 + 1);
  CHECK(shape.size() == 20);
  CHECK(culprit::element_count(shape) == 1024);
  CHECK(culprit::row_major_strides({2, 3, 4}) == dims{12, 4, 1});
  CHECK(culprit::column_major_strides({2, 3, 4}) == dims{1, 2, 6});
}

TEST_CASE("every small float survives a trip through float64") {
  for (const dtype type : {dtype::float8_e4m3, dtype::float8_e5m2, dtype::float16, dtype::bfloat16}) {
    buffer all(type, {std::int64_t{1} << (8 * size_of(type))});
    for (std::size_t bits = 0; bits < all.size(); ++bits)
      std::memcpy(all.data() + bits * size_of(type), &bits, size_of(type));
    CHECK(culprit::compare(all, convert(convert(all, dtype::float64), type), culprit::rules::exact{true}));
  }
}

TEST_CASE("conversion rounds to even, overflows to infinity and saturates integers") {
  const auto through = [](const std::vector<double>& values, dtype type) {
    return items<double>(convert(culprit::convert(values, type), dtype::float64));
  };
  CHECK(through({2049, 2051, 65519, 65520, 0x1p-25, 0x1.1p-25}, dtype::float16) ==
        std::vector<double>{2048, 2052, 65504, INFINITY, 0, 0x1p-24});
  CHECK(through({448, 460, 0x1p-9}, dtype::float8_e4m3) == std::vector<double>{448, 448, 0x1p-9});
  CHECK(through({-300, 1.9, 300, NAN}, dtype::int8) == std::vector<double>{-128, 1, 127, 0});
  const std::vector<std::uint64_t> large{(1ULL << 53U) + 1, (1ULL << 63U) - 2, ~0ULL};
  CHECK(items<std::int64_t>(culprit::convert(large, dtype::int64)) ==
        std::vector<std::int64_t>{(1LL << 53) + 1, INT64_MAX - 1, INT64_MAX});
}

TEST_CASE("a clone shares nothing, however deep the tensor lies") {
  using nested = std::map<std::string, std::vector<std::variant<int, std::optional<buffer>>>>;
  const buffer original(dtype::int32, {1});
  const nested copy = culprit::detail::clone(nested{{"a", {1, original}}});
  std::get<1>(copy.at("a")[1]).value_or(original).as<int>()[0] = 7;
  CHECK(original.as<int>()[0] == 0);
}

TEST_CASE("npy files load in every form that NumPy writes") {
  const std::string shorts = "\0\1\0\2\0\3\0\4\0\5\0\6"s;
  for (const char version : {'\1', '\2', '\3'}) {
    const buffer t =
        culprit::parse_npy(npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n", shorts, version));
    CHECK(t.shape() == dims{2, 3});
    CHECK(items<std::int16_t>(t) == std::vector<std::int16_t>{1, 3, 5, 2, 4, 6});
  }
  CHECK(
      culprit::parse_npy(npy("{'descr': '|u1', 'fortran_order': False, 'shape': (), }", "\7")).as<std::uint8_t>()[0] ==
      7);
  CHECK(culprit::parse_npy(npy(R"({"shape":(0L,3L),"fortran_order":False,"descr":"<f4"})", "")).shape() == dims{0, 3});
  CHECK(culprit::parse_npy(npy("{'descr': '>c8', 'fortran_order': False, 'shape': (1,), }", "\x3f\x80\0\0\x40\0\0\0"s))
            .as<std::complex<float>>()[0] == std::complex<float>(1, 2));
}

TEST_CASE("a bad npy file is refused with its cause") {
  const auto parse = [](const std::string& descr, const std::string& shape) {
    return culprit::parse_npy(npy("{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}", "1234"));
  };
  CHECK_THROWS_WITH_AS(parse("'<f4'", "(2,)"), Contains("expected 8 bytes of data, found 4"), culprit::bad_input);
  CHECK_THROWS_WITH_AS(parse("'|O'", "(1,)"), Contains("dtype is '|O'"), culprit::bad_input);
  CHECK_THROWS_WITH_AS(parse("[('a', '<f4')]", "(1,)"), Contains("records"), culprit::bad_input);
  CHECK_THROWS_WITH_AS(parse("'<f4'", "(-1,)"), Contains("negative"), culprit::bad_input);
  CHECK_THROWS_WITH_AS(parse("'<f4'", "(4611686018427387904, 4)"), Contains("too large"), culprit::bad_input);
  const std::string whole = culprit::to_npy(std::vector<float>{1, 2});
  for (std::size_t size = 0; size < whole.size(); ++size)
    CHECK_THROWS_AS(culprit::parse_npy(whole.substr(0, size)), culprit::bad_input);
}

TEST_CASE("a saved npy file loads, and a failed save leaves nothing") {
  const test::scratch folder;
  const std::vector<double> values{1, 2, 3, 4, 5, 6};
  const auto transposed = culprit::view_of(values.data(), {3, 2}, {1, 3});
  culprit::save_npy(folder / "t.npy", transposed);
  CHECK(items<double>(culprit::load_npy(folder / "t.npy")) == std::vector<double>{1, 4, 2, 5, 3, 6});
  CHECK_THROWS_WITH_AS(culprit::save_npy(folder / "no/t.npy", values), Contains("no/t.npy"), culprit::error);
  CHECK_THROWS_WITH_AS(culprit::load_npy(folder / "absent.npy"), Contains("absent.npy"), culprit::bad_input);
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path), {}) == 1);
}
