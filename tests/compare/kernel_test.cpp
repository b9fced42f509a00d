// Needs only doctest, so that it also builds for other processors.
#include <doctest/doctest.h>

#include "compare/oracle.hpp"

using culprit::dtype;
using culprit::instruction_set;

TEST_CASE("every instruction set agrees with the oracle") {
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    test::dice random(seed);
    const test::sample s = test::random_sample(random);
    for (const auto widest : {instruction_set::portable, instruction_set::avx2, instruction_set::avx512}) {
      INFO("seed ", seed, ", instruction set ", static_cast<int>(widest), ", ", to_string(s.expected.view), ", ",
           to_string(s.actual.view));
      REQUIRE(test::disagreement(s, culprit::cpu_kernel{1, widest}(s.expected.view, s.actual.view, s.test)) == "");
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

TEST_CASE("a complex number whose magnitude overflows does not get an endless tolerance") {
  const std::complex<double> huge(1.7e308, 1.7e308);
  const auto result = culprit::compare(huge, huge / 2.0);
  CHECK_FALSE(result.passed);
  CHECK(result.max_rel_error == doctest::Approx(0.5));
}
