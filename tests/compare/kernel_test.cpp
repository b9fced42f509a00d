// Needs only doctest, so that it also builds for other processors.
#include <doctest/doctest.h>

#include "compare/oracle.hpp"

using culprit::dtype;
using culprit::instruction_set;

constexpr auto instruction_sets = {instruction_set::portable, instruction_set::avx2, instruction_set::avx512};

TEST_CASE("every instruction set agrees with the oracle") {
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    test::dice random(seed);
    const test::sample s = test::random_sample(random);
    for (const auto widest : instruction_sets) {
      INFO("seed ", seed, ", instruction set ", static_cast<int>(widest), ", ", to_string(s.expected.view), ", ",
           to_string(s.actual.view));
      REQUIRE(test::disagreement(s, culprit::cpu_kernel{1, widest}(s.expected.view, s.actual.view, s.test)) == "");
    }
  }
}

TEST_CASE("layouts that cross agree with the oracle, also when they take several tiles") {
  for (std::uint64_t seed = 0; seed < 48; ++seed) {
    test::dice random(seed);
    const test::sample s = test::random_sample(random, test::large_shape(random));
    const auto widest = random.pick(instruction_sets);
    INFO("seed ", seed, ", ", to_string(s.expected.view), ", ", to_string(s.actual.view));
    REQUIRE(test::disagreement(s, culprit::cpu_kernel{1, widest}(s.expected.view, s.actual.view, s.test)) == "");
  }
}

TEST_CASE("every element size is transposed rightly") {
  for (const dtype type : {dtype::uint8, dtype::int16, dtype::int32, dtype::int64, dtype::complex128}) {
    for (const auto& [rows, columns] : {std::pair(3, 1500), {1500, 3}, {40, 70}, {131, 67}, {1100, 300}}) {
      test::dice random(7);
      culprit::buffer by_columns(type, {columns, rows});
      // A clear top bit keeps the floats finite.
      for (std::size_t i = 0; i < by_columns.size_bytes(); ++i)
        by_columns.data()[i] = static_cast<std::byte>(random.below(64));
      const culprit::tensor_view turned{by_columns.data(), type, {rows, columns}, {1, rows}};
      const culprit::buffer by_rows(turned);
      for (const auto widest : instruction_sets) {
        INFO(to_string(turned), ", instruction set ", static_cast<int>(widest));
        CHECK(compare(by_rows, turned, culprit::rules::exact{}, culprit::cpu_kernel{1, widest}));
        CHECK(compare(turned, by_rows, culprit::rules::exact{}, culprit::cpu_kernel{1, widest}));
      }
    }
  }
}

TEST_CASE("every value of the small dtypes is read rightly") {
  for (const dtype type : {dtype::boolean, dtype::int8, dtype::uint8, dtype::float8_e4m3, dtype::float8_e5m2}) {
    for (const auto widest : instruction_sets) {
      for (int bits = 0; bits < 256; ++bits) {
        const auto stored = static_cast<std::byte>(bits);
        const auto value = static_cast<double>(test::decode(&stored, type).real());
        INFO(to_string(type), " ", bits, ", instruction set ", static_cast<int>(widest));
        REQUIRE(compare(value, culprit::tensor_view{&stored, type}, culprit::rules::exact{.equal_nan = true},
                        culprit::cpu_kernel{1, widest}));
      }
    }
  }
}

TEST_CASE("threads agree with the oracle, and change no bit") {
  test::dice random(1);
  const culprit::buffer e(dtype::float32, {1501, 1400}), a(dtype::float32, e.shape());
  for (std::size_t i = 0; i < e.size(); ++i) {
    const auto x = static_cast<float>(random.signed_unit());
    e.as<float>()[i] = x;
    a.as<float>()[i] = random.one_in(500'000) ? NAN : x * static_cast<float>(1 + 1e-3 * random.signed_unit());
  }
  const test::sample s{{random, e, true}, {random, a, true}, {.rtol = 0x1.ffp-11}};
  const auto figures = [&](unsigned threads) {
    const auto c = culprit::cpu_kernel{threads}(s.expected.view, s.actual.view, s.test);
    return std::tuple(c.mismatches, c.first.value_or(culprit::element{}).index,
                      c.worst.value_or(culprit::element{}).index, c.max_abs_error, c.max_rel_error, c.rmse, c.nmse,
                      c.cosine);
  };
  CHECK(test::disagreement(s, culprit::cpu_kernel{2}(s.expected.view, s.actual.view, s.test)) == "");
  CHECK(figures(1) == figures(2));
  CHECK(figures(1) == figures(7));
}

TEST_CASE("the worst of several errors that are equal in float32 is found") {
  const std::array<std::size_t, 3> places{100, 5000, 9000};
  for (const dtype type : {dtype::float8_e5m2, dtype::float16, dtype::bfloat16, dtype::float32}) {
    // The errors are 8192, and a hair more and less, in every order.
    std::array<float, 3> hairs{-0x1p-14F, 0, 0x1p-14F};
    do {
      std::vector<float> large(10000, 1), small(10000, 1);
      std::int64_t worst = 0;
      for (std::size_t i = 0; i < places.size(); ++i) {
        large[places[i]] = 8192;
        small[places[i]] = hairs[i];
        if (hairs[i] < 0) worst = static_cast<std::int64_t>(places[i]);
      }
      const culprit::buffer x = culprit::convert(large, type), y = culprit::convert(small, type);
      for (const auto widest : instruction_sets) {
        INFO(to_string(type), ", instruction set ", static_cast<int>(widest));
        const auto worst_of = [&](const auto& e, const auto& a) {
          const auto result = compare(e, a, culprit::rules::exact{}, culprit::cpu_kernel{1, widest});
          return result.worst.value_or(culprit::element{}).index;
        };
        CHECK(worst_of(x, y) == worst);
        CHECK(worst_of(y, x) == worst);
      }
    } while (std::ranges::next_permutation(hairs).found);
  }
}

TEST_CASE("a complex number whose magnitude overflows does not get an endless tolerance") {
  const std::complex<double> huge(1.7e308, 1.7e308);
  const auto result = culprit::compare(huge, huge / 2.0);
  CHECK_FALSE(result.passed);
  CHECK(result.max_rel_error == doctest::Approx(0.5));
}
