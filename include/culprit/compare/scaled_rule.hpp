#pragma once

#include <algorithm>
#include <culprit/compare/rules.hpp>
#include <culprit/compare/detail/tally.hpp>

namespace culprit {
namespace detail {

/// The root mean square of a sample. Masks such as -1e9 would swamp it, so magnitudes from 1e4 up
/// count only if there is little else.
inline double typical_magnitude(const tensor_view& view) {
  check_host_view(view);
  const std::int64_t count = element_count(view.shape);
  const std::int64_t samples = std::min<std::int64_t>(count, 1024);
  const dims strides = strides_of(view);
  struct group {
    scaled_sum squares;
    double count = 0;
  } ordinary, huge;
  for (std::int64_t i = 0; i < samples; ++i) {
    // The jitter keeps the sample from following one column.
    const std::int64_t gap = count / samples;
    const std::int64_t index = i * gap + i * (count % samples) / samples + i * 7919 % gap;
    const number x = load_number(element_at(view, offset_of(index, view.shape, strides)), view.type);
    if (!is_finite(x) || magnitude(x) == 0) continue;
    group& into = magnitude(x) < 1e4 ? ordinary : huge;
    into.squares.add_product(x, x);
    ++into.count;
  }
  const double small = ratio(square_root(ordinary.squares), {std::sqrt(ordinary.count)});
  const double large = ratio(square_root(huge.squares), {std::sqrt(huge.count)});
  const bool masked = small < 1e3 && ordinary.count > 0;
  return masked || huge.count < ordinary.count ? small : large;
}

}  // namespace detail

namespace rules {

/// The rule for whole models, and the default of `find`. An element near zero is a sum of terms
/// that are not, so its error is judged against the size of its tensor:
/// |actual - expected| <= rtol * (|expected| + typical |expected| + 1e-3). NaN matches NaN.
struct scaled {
  std::optional<double> rtol{};  ///< by default 1e-3, and more for dtypes below float32

  [[nodiscard]] comparison apply(const tensor_view& expected, const tensor_view& actual,
                                 const kernel auto& measure) const {
    const dtype type = detail::coarser(expected.type, actual.type);
    if (!is_floating(type)) return measure(expected, actual, {});
    const double tolerance = detail::checked_tolerance(rtol.value_or(usual(type)), "rtol");
    const double typical = expected.location == device::cpu ? detail::typical_magnitude(expected)
                                                            : measure(expected, expected, {}).expected.rms;
    return measure(expected, actual, {.rtol = tolerance, .atol = tolerance * (typical + 1e-3), .equal_nan = true});
  }

 private:
  static double usual(dtype type) {
    const int digits = detail::facts(type).digits;
    if (digits < 8) return 0.3;
    if (digits == 8) return 0.15;
    if (digits == 11) return 0.03;
    return digits == 24 ? 1e-3 : 1e-6;
  }
};

}  // namespace rules
}  // namespace culprit
