#pragma once

#include <algorithm>
#include <culprit/compare/detail/sample.hpp>
#include <culprit/compare/rules.hpp>

namespace culprit {
namespace detail {

/// The root mean square of a sample. Masks such as -1e9 would swamp it, so magnitudes from 1e4 up
/// count only if there is little else.
double typical_magnitude(const tensor_view& view, const kernel auto& measure) {
  struct group {
    scaled_sum squares;
    double count = 0;
  } ordinary, huge;
  sample_magnitudes(view, measure, [&](double size) {
    if (!is_finite({size}) || size == 0) return;
    group& into = size < 1e4 ? ordinary : huge;
    into.squares.add_product(size, size);
    ++into.count;
  });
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
    const double typical = detail::typical_magnitude(expected, measure);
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
