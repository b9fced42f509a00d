#pragma once

#include <algorithm>
#include <culprit/judge/outcome.hpp>

namespace culprit::detail {

/// How a search spends its probes, given what a failing one costs. A hang takes the whole time-out.
struct cost_model {
  explicit cost_model(status kind) : failure_is_dear(kind == status::timeout) {}

  /// How many of the suspects a bisection tries. With a fifth, most probes pass, and there are half again as many.
  [[nodiscard]] std::size_t share_of(std::size_t suspects) const {
    return std::max<std::size_t>(1, suspects / (failure_is_dear ? 5 : 2));
  }

  /// One flaky node of rate p imitates a group with the chance p^failures (1 - p)^passes. Both pairs keep
  /// that below 5e-5 for every p.
  [[nodiscard]] std::size_t group_failures() const { return failure_is_dear ? 4 : 8; }
  [[nodiscard]] std::size_t member_passes() const { return failure_is_dear ? 16 : 8; }

  bool failure_is_dear;
};

}  // namespace culprit::detail
