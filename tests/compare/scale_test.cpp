// A program of its own: it replaces operator new, and is too slow under sanitizers.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <culprit/compare/compare.hpp>

#include "support/allocations.inc"

TEST_CASE("a small comparison allocates nothing, and so starts no thread") {
  const std::vector<float> expected(16, 1), actual(16, 2);
  const std::size_t before = allocations;
  const auto different = culprit::compare(expected, actual);
  const auto same = culprit::compare(expected, expected, culprit::rules::scaled{});
  const std::size_t during = allocations - before;
  CHECK(during == 0);
  CHECK(different.mismatches == 16);
  CHECK(same.passed);
}

TEST_CASE("counts, indices and sums hold past 2^32 elements") {
  constexpr std::int64_t side = 66'000;
  const std::vector<float> expected(side, 0.1F);
  // Row r of the actual tensor starts at element r, so only the very last element sees this one.
  std::vector<float> actual(2 * side - 1, 0.3F);
  actual.back() = 5;
  const auto result = culprit::compare(culprit::view_of(expected.data(), {side, side}, {0, 1}),
                                       culprit::view_of(actual.data(), {side, side}, {1, 1}));
  CHECK(result.mismatches == side * side);
  CHECK(result.worst.value_or(culprit::element{}).index == side * side - 1);
  CHECK(result.rmse == doctest::Approx(0.2).epsilon(2e-6).scale(0));
}
