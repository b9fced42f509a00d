#include <doctest/doctest.h>

#include <culprit/adapt/eigen.hpp>
#include <culprit/compare/compare.hpp>
#include <culprit/store/printed.hpp>
#include <culprit/store/store.hpp>
#include <culprit/tensor/detail/file.hpp>

#include "support/random.hpp"
#include "support/scratch.hpp"

namespace store_test {

/// A tensor whose views share memory, as in most frameworks.
struct strided {
  culprit::tensor_view view;
  std::shared_ptr<void> memory;
};

}  // namespace store_test

template <>
struct culprit::tensor_traits<store_test::strided> {
  static tensor_view view(const store_test::strided& t) { return t.view; }
  static store_test::strided make(const tensor_view& v, const std::shared_ptr<void>& owner) { return {v, owner}; }
};

namespace store_test {

namespace fs = std::filesystem;
using culprit::dtype;
using culprit::detail::read_file;
using culprit::detail::write_file;
using floats = std::vector<float>;

std::vector<fs::path> data_files(const fs::path& folder) {
  return {fs::directory_iterator(folder / "data"), fs::directory_iterator()};
}

TEST_CASE("views come back with their values, strides and aliasing") {
  CHECK(test::holds([](test::dice& random) {
    std::array<std::array<std::int16_t, 200>, 2> memory{};
    for (auto& block : memory) std::ranges::generate(block, [&] { return static_cast<std::int16_t>(random.bits()); });
    std::vector<strided> views(static_cast<std::size_t>(random.between(1, 4)));
    for (strided& t : views) {
      t.view = {&memory[random.bits() % 2][static_cast<std::size_t>(random.between(80, 120))], dtype::int16};
      for (int axis = random.below(4); axis > 0; --axis) {
        t.view.shape.push_back(random.below(4));
        t.view.strides.push_back(random.between(-9, 9));
      }
    }
    const test::scratch folder;
    culprit::store(folder.path).save("views", views);
    const auto loaded = culprit::store(folder.path).load<strided>("views");
    RC_ASSERT(culprit::compare(views, loaded, culprit::rules::exact{}).passed);
    const auto gap = [](const strided& a, const strided& b) {
      const auto x = culprit::detail::byte_range(a.view), y = culprit::detail::byte_range(b.view);
      const bool overlap = !x.empty() && !y.empty() && std::less<>()(x.data(), y.data() + y.size()) &&
                           std::less<>()(y.data(), x.data() + x.size());
      return overlap ? x.data() - y.data() : PTRDIFF_MAX;
    };
    for (std::size_t i = 0; i < views.size(); ++i) {
      RC_ASSERT(loaded[i].view.strides == views[i].view.strides);
      for (std::size_t j = 0; j < i; ++j) RC_ASSERT(gap(loaded[i], loaded[j]) == gap(views[i], views[j]));
    }
  }));
}

TEST_CASE("equal tensors are kept once, and come back apart") {
  const test::scratch folder;
  const culprit::store store(folder.path);
  store.save("a", std::vector<floats>{{1, 2}, {1, 2}});
  store.save("b", std::vector<floats>{{1, 2}});
  CHECK(data_files(folder.path).size() == 1);
  const auto loaded = store.load<culprit::buffer>("a");
  CHECK(loaded[0].data() != loaded[1].data());
}

using mixed = std::variant<std::monostate, std::int64_t, double, std::string, floats, std::optional<floats>,
                           std::map<std::string, std::tuple<bool, floats>>>;

const std::vector<mixed> every_kind{{},
                                    INT64_MIN,
                                    0.1,
                                    "100%41 \xff\"\n",
                                    floats{},
                                    floats{1, 2},
                                    std::optional<floats>(),
                                    std::optional(floats{3}),
                                    std::map<std::string, std::tuple<bool, floats>>{{"k", {true, {4}}}}};

TEST_CASE("values that hold tensors, and Eigen's, come back as they were") {
  const test::scratch folder;
  const culprit::store store(folder.path);
  store.save("mixed", every_kind);
  CHECK((store.load<mixed>("mixed") == every_kind));
  const std::vector<Eigen::MatrixXf> matrices{Eigen::MatrixXf{{1, 2, 3}, {4, 5, 6}}};
  store.save("eigen", matrices);
  CHECK(store.load<Eigen::MatrixXf>("eigen")[0] == matrices[0]);
  CHECK(store.load<Eigen::Matrix<float, 2, 3, Eigen::RowMajor>>("eigen")[0] == matrices[0]);
  CHECK_THROWS_AS(static_cast<void>(store.load<Eigen::Matrix2f>("eigen")), culprit::bad_input);
  CHECK_THROWS_AS(static_cast<void>(store.load<Eigen::MatrixXd>("eigen")), culprit::bad_input);
}

TEST_CASE("a range may make its values as it goes") {
  const test::scratch folder;
  const culprit::store store(folder.path);
  store.save("made",
             std::views::iota(1, 4) | std::views::transform([](int i) { return floats(8, static_cast<float>(i)); }));
  CHECK(store.load<floats>("made") == std::vector{floats(8, 1), floats(8, 2), floats(8, 3)});
}

TEST_CASE("the stored version 1 of a store opens") {
  CHECK((culprit::store(CULPRIT_FIXTURES "/store-v1").load<mixed>("mixed") == every_kind));
}

TEST_CASE("no name leaves the folder or meets another") {
  const test::scratch folder;
  const culprit::store store(folder / "store");
  const std::vector<std::string> names{
      "../x", "/x", "a\"b", "", ".", "A", "a", "%41", "data", std::string(999, 'n'), std::string("a\0b", 3)};
  for (const std::string& name : names) store.save(name, std::vector{name});
  for (const std::string& name : names) CHECK(store.load<std::string>(name)[0] == name);
  CHECK(std::distance(fs::directory_iterator(folder.path), {}) == 1);
}

TEST_CASE("a damaged store gives an error, and never a wrong tensor") {
  const test::scratch folder;
  const culprit::store store(folder.path);
  const std::vector<floats> values{{1, 2, 3}};
  store.save("x", values);
  for (const fs::path& file : {folder / "x.json", data_files(folder.path)[0]}) {
    const std::string whole = read_file(file);
    for (std::size_t at = 0; at + 1 < whole.size(); ++at) {
      std::string flipped = whole;
      flipped[at] = static_cast<char>(flipped[at] ^ 1);
      for (const std::string& damaged : {flipped, whole.substr(0, at)}) {
        write_file(file, damaged);
        std::vector<std::string> warnings;
        CHECK_THROWS_AS(static_cast<void>(store.load<floats>("x", warnings)), culprit::bad_input);
      }
    }
    write_file(file, whole);
  }
  std::string from_windows = "\xEF\xBB\xBF";
  for (const char c : read_file(folder / "x.json")) from_windows += c == '\n' ? "\r\n" : std::string(1, c);
  write_file(folder / "x.json", from_windows);
  CHECK(store.load<floats>("x") == values);
  write_file(folder / "x.json", R"({"version": 2})");
  CHECK_THROWS_WITH(static_cast<void>(store.load<floats>("x")), doctest::Contains("newer"));
}

TEST_CASE("missing data is made up, with a warning") {
  const test::scratch folder;
  const culprit::store store(folder.path);
  store.save("x", std::vector<floats>{floats(10'000, 7)});
  fs::remove_all(folder / "data");
  CHECK_THROWS_AS(static_cast<void>(store.load<floats>("x")), culprit::bad_input);
  std::vector<std::string> warnings;
  const floats made = store.load<floats>("x", warnings)[0];
  CHECK(warnings.size() == 1);
  CHECK(made == store.load<floats>("x", warnings)[0]);
  CHECK(culprit::compare(made, made).expected.rms == doctest::Approx(1).epsilon(0.05));
}

TEST_CASE("a printed signature gives inputs") {
  const auto made = culprit::make_inputs(
      "\xEF\xBB\xBF"
      "arg0: \"f32[s0, 768]\",\r\n i64[s1], bf16[]\nn: Sym(s0),",
      {{{"s0", 3}}, 5});
  REQUIRE(made.size() == 4);
  CHECK(to_string(culprit::view_of(made[0])) == "float32[3, 768]");
  CHECK(culprit::compare(made[0], made[0]).expected.rms == doctest::Approx(1).epsilon(0.05));
  CHECK(culprit::compare(made[1], std::vector<std::int64_t>(5)).passed);
  CHECK(to_string(culprit::view_of(made[2])) == "bfloat16[]");
  CHECK(made[3].as<std::int64_t>()[0] == 3);
  CHECK(culprit::parse_signature("x: b8[2]")[0].name == "x");
  for (const char* bad :
       {"f32[s0]", "f31[1]", "f32[1", "f32[-1]", "f32[1 2]", "f32", "f32[1e3]", "f32[99999999, 99999999]"}) {
    CAPTURE(bad);
    CHECK_THROWS_AS(culprit::make_inputs(bad), culprit::bad_input);
  }
}

}  // namespace store_test
