#pragma once

#include <culprit/compare/detail/tally.hpp>
#include <culprit/compare/rules.hpp>

namespace culprit::rules {

/// The candidate passes if it is close to the reference or, failing that, about as near to a
/// float64 run (the truth) as the reference is. Without a truth, a float64 reference stands in.
/// "About" is twice the reference's RMSE; or three times for a dtype below float32, a small tensor or a loose `tol`.
struct three_way {
  double tol = 1e-4;
  bool equal_nan = false;
  bool ignore_non_fp = false;         ///< let integer, bool and text values differ
  bool require_fp64 = false;          ///< throw, rather than fail, when a truth is needed and missing
  bool exact_dtype = true;            ///< fail if the two dtypes differ
  bool cosine = false;                ///< fall back on a cosine of 0.99 instead of the truth
  bool larger_multiplier = false;     ///< allow small tensors, whose error is noisy, more room
  bool force_max_multiplier = false;  ///< allow 10 times the reference's error

  [[nodiscard]] comparison apply(const tensor_view& expected, const tensor_view& actual, const kernel auto& measure,
                                 const tensor_view* truth = nullptr) const {
    detail::checked_tolerance(tol, "tol");
    if (exact_dtype && expected.type != actual.type) {
      return detail::incomparable("expected " + to_string(expected) + ", got " + to_string(actual));
    }
    comparison result = detail::measured(
        expected, actual, {.rtol = tol, .atol = tol, .equal_nan = equal_nan || cosine, .relative_to_actual = true},
        measure);
    if (result.passed || !result.problem.empty()) return result;
    if (!is_floating(actual.type)) {
      result.passed = ignore_non_fp;
    } else if (cosine) {
      result.passed = result.finite_pairs == result.elements && result.cosine >= 0.99;
    } else if (truth != nullptr || expected.type == dtype::float64) {
      result.passed = is_near_truth(truth != nullptr ? *truth : expected, expected, actual, result, measure);
    } else if (require_fp64) {
      throw bad_input("there is no float64 truth for a " + to_string(expected) + " value, and require_fp64 is set");
    }
    return result;
  }

 private:
  [[nodiscard]] bool is_near_truth(const tensor_view& truth, const tensor_view& expected, const tensor_view& actual,
                                   const comparison& direct, const kernel auto& measure) const {
    const comparison candidate =
        measure(truth, actual, {.rtol = 0.04, .atol = 0.04, .equal_nan = equal_nan, .relative_to_actual = true});
    if (!candidate.problem.empty()) return false;
    const std::int64_t shared_nonfinite = direct.elements - direct.finite_pairs - direct.nonfinite_mismatches;
    const std::int64_t remaining = direct.elements - shared_nonfinite;
    if (direct.expected.nans + direct.expected.infinities > shared_nonfinite) {
      // Where only the shared positions are not finite, it is they that the truth may differ in.
      const bool only_shared = candidate.finite_pairs == remaining;
      return candidate.mismatches == (only_shared && direct.actual.nans + direct.actual.infinities == shared_nonfinite
                                          ? candidate.nonfinite_mismatches
                                          : 0);
    }
    const comparison reference = measure(truth, expected, {.atol = 1e308});
    return candidate.finite_pairs == remaining && reference.finite_pairs == remaining &&
           candidate.rmse <= multiplier(actual) * reference.rmse + tol / 10;
  }

  [[nodiscard]] double multiplier(const tensor_view& actual) const {
    const dims& shape = actual.shape;
    const std::int64_t count = element_count(shape);
    if (force_max_multiplier || (larger_multiplier && count <= 10)) return 10;
    if (larger_multiplier && count <= 500) return 8;
    const bool pointwise_kernel = shape.size() == 4 && shape[2] == 1 && shape[3] == 1;
    return detail::facts(actual.type).digits < 24 || count < 1000 || pointwise_kernel || tol >= 0.02 ? 3 : 2;
  }
};

}  // namespace culprit::rules
