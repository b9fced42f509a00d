#pragma once

#include <algorithm>
#include <concepts>
#include <culprit/compare/comparison.hpp>
#include <culprit/compare/element_test.hpp>
#include <optional>

namespace culprit {

/// Takes the statistics of two tensors: cpu_kernel, or thrust_kernel.
template <class K>
concept kernel = requires(const K& measure, const tensor_view& view, const element_test& test) {
  { measure(view, view, test) } -> std::same_as<comparison>;
};

namespace detail {

struct kernel_archetype {
  comparison operator()(const tensor_view&, const tensor_view&, const element_test&) const;
};

inline double checked_tolerance(double value, const char* name) {
  if (is_finite({value}) && value >= 0) return value;
  throw bad_input(std::string(name) + " is " + brief(value) + "; expected a finite number that is not negative");
}

/// Runs the kernel, and notes what it was asked.
comparison measured(const tensor_view& expected, const tensor_view& actual, const element_test& test,
                    const auto& measure) {
  comparison out = measure(expected, actual, test);
  const bound_test bound = bind_test(test, expected.type, actual.type);
  const double steps = std::ldexp(static_cast<double>(bound.ulps), 1 - bound.digits);
  out.limit = bound.by_ulps ? resolved_limit{steps / 2, std::ldexp(steps, bound.min_exponent)}
                            : resolved_limit{bound.rtol, bound.atol};
  return out;
}

/// Gives the verdict of a rule that looks at the whole tensor and not at each element. `nmse` is what its limit
/// comes to.
inline comparison judged_whole(comparison result, bool acceptable, double nmse, const auto& reason) {
  if (!result.problem.empty() || !is_floating(coarser(result.expected.type, result.actual.type))) return result;
  result.passed = result.nonfinite_mismatches == 0 && acceptable;
  result.limit = {.atol = infinity, .rmse = result.expected.rms * std::sqrt(nmse)};
  if (result.nonfinite_mismatches > 0) {
    result.reason = counted(result.nonfinite_mismatches, "element") + " with a NaN or an infinity";
  } else if (!acceptable) {
    result.reason = reason();
  }
  return result;
}

}  // namespace detail

/// Decides whether two tensors agree, from what a kernel measures.
template <class R>
concept rule = requires(const R& decide, const tensor_view& view, const detail::kernel_archetype& measure) {
  { decide.apply(view, view, measure) } -> std::same_as<comparison>;
};

namespace detail {

template <class R>
void check_rule() {
  static_assert(rule<R>,
                "culprit: a rule's apply(expected, actual, measure) must give a culprit::comparison, and not a bool; "
                "take the one that measure(expected, actual, {}) gives, and set its `passed`");
}

}  // namespace detail

namespace rules {

/// Equal values. The two zeros are equal.
struct exact {
  bool equal_nan = false;

  [[nodiscard]] comparison apply(const tensor_view& expected, const tensor_view& actual,
                                 const kernel auto& measure) const {
    return measure(expected, actual, {.equal_nan = equal_nan});
  }
};

/// |actual - expected| <= atol + rtol * |expected| everywhere. The defaults suit one operation in
/// the coarser of the two dtypes.
struct allclose {
  std::optional<double> rtol{};
  std::optional<double> atol{};
  bool equal_nan = false;
  bool relative_to_actual = false;  ///< scale `rtol` as NumPy and PyTorch do their second argument

  [[nodiscard]] comparison apply(const tensor_view& expected, const tensor_view& actual,
                                 const kernel auto& measure) const {
    const auto [usual_rtol, usual_atol] = defaults(detail::coarser(expected.type, actual.type));
    return detail::measured(expected, actual,
                            {.rtol = detail::checked_tolerance(rtol.value_or(usual_rtol), "rtol"),
                             .atol = detail::checked_tolerance(atol.value_or(usual_atol), "atol"),
                             .equal_nan = equal_nan,
                             .relative_to_actual = relative_to_actual},
                            measure);
  }

  /// The `rtol` and `atol` of a dtype.
  static std::pair<double, double> defaults(dtype type) {
    switch (type) {
      case dtype::float8_e5m2: return {0.25, 1e-4};
      case dtype::float8_e4m3: return {0.125, 2e-3};
      case dtype::bfloat16: return {1.6e-2, 1e-5};
      case dtype::float16: return {1e-3, 1e-5};
      case dtype::float32:
      case dtype::complex64: return {1.3e-6, 1e-5};
      default: return {1e-7, 1e-7};
    }
  }
};

/// At most this many representable values apart, in the coarser dtype.
struct ulp {
  std::uint64_t max = 4;
  bool equal_nan = false;

  [[nodiscard]] comparison apply(const tensor_view& expected, const tensor_view& actual,
                                 const kernel auto& measure) const {
    return detail::measured(expected, actual, {.equal_nan = equal_nan, .by_ulps = true, .ulps = max}, measure);
  }
};

/// The cosine similarity is at least `min`. `mismatches` counts unequal elements.
struct cosine {
  double min = 0.99;
  bool equal_nan = false;

  [[nodiscard]] comparison apply(const tensor_view& expected, const tensor_view& actual,
                                 const kernel auto& measure) const {
    if (!(min >= -1 && min <= 1)) throw bad_input("the least cosine is " + detail::brief(min) + "; expected -1 to 1");
    const comparison result = measure(expected, actual, {.equal_nan = equal_nan});
    return detail::judged_whole(result, result.cosine >= min, 1 - min * std::fabs(min), [&] {
      return "the cosine is " + detail::brief(result.cosine, 6) + ", under the limit of " + detail::brief(min, 6);
    });
  }
};

}  // namespace rules
}  // namespace culprit
