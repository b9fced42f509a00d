#pragma once

#include <cmath>
#include <cstdint>
#include <culprit/tensor/detail/number.hpp>

namespace culprit {

/// How a kernel decides whether one pair of elements matches. An infinity matches only itself.
struct element_test {
  double rtol = 0;
  double atol = 0;
  bool equal_nan = false;
  bool relative_to_actual = false;  ///< scale `rtol` by the actual value, not the expected one
  bool by_ulps = false;             ///< count steps of the coarser dtype, and ignore the tolerances
  std::uint64_t ulps = 0;
};

namespace detail {

/// An element test, bound to the dtypes at hand.
struct bound_test : element_test {
  int digits = 0;
  int min_exponent = 0;
};

inline bound_test bind_test(const element_test& test, dtype expected, dtype actual) {
  const dtype type = coarser(expected, actual);
  // Integers are indices and counts: no tolerance applies to them.
  return {is_floating(type) ? test : element_test{}, facts(type).digits, facts(type).min_exponent};
}

// Classified by their bits, so that -ffast-math in the user's build cannot fold the tests away.
CULPRIT_HOST_DEVICE inline std::uint64_t unsigned_bits(double x) { return load_unaligned<std::uint64_t>(&x) << 1U; }
inline constexpr std::uint64_t infinity_bits = 0xffe0000000000000U;

CULPRIT_HOST_DEVICE inline bool is_finite(number x) {
  return unsigned_bits(x.real) < infinity_bits && unsigned_bits(x.imag) < infinity_bits;
}

CULPRIT_HOST_DEVICE inline bool is_nan(number x) {
  return unsigned_bits(x.real) > infinity_bits || unsigned_bits(x.imag) > infinity_bits;
}

/// Not hypot, whose last bit differs between libraries: every kernel must rank errors alike.
CULPRIT_HOST_DEVICE inline double magnitude(number x) {
  if (x.imag == 0) return fabs(x.real);
  const double size = fabs(x.real) + fabs(x.imag);
  const double scale = size > 0x1p400 ? 0x1p-600 : size < 0x1p-400 ? 0x1p600 : 1;
  const double real = x.real * scale, imag = x.imag * scale;
  const double root = sqrt(fma(real, real, imag * imag));
  return scale == 1 ? root : root / scale;
}

CULPRIT_HOST_DEVICE inline double allowed_error(double size, const element_test& test) {
#ifdef __CUDA_ARCH__
  return test.atol + __dmul_rn(test.rtol, size);  // nvcc would fuse the two, and so round unlike the CPU
#else
  return test.atol + test.rtol * size;
#endif
}

/// For a finite number whose magnitude is not.
CULPRIT_HOST_DEVICE inline double quarter_magnitude(number x) { return magnitude({x.real / 4, x.imag / 4}); }

/// |a - e| times `scale`. A quarter of it cannot overflow.
CULPRIT_HOST_DEVICE inline double distance(number e, number a, double scale = 1) {
  return magnitude({(a.real * scale - e.real * scale) + (a.low - e.low) * scale, a.imag * scale - e.imag * scale});
}

CULPRIT_HOST_DEVICE inline bool within_ulps(double e, double a, const bound_test& test) {
  const std::uint64_t from = float_ordinal(e, test.digits, test.min_exponent);
  const std::uint64_t to = float_ordinal(a, test.digits, test.min_exponent);
  if ((e < 0) != (a < 0)) return from + to <= test.ulps;
  return (from > to ? from - to : to - from) <= test.ulps;
}

/// The error of a pair that does not match, or -1 for one that does.
CULPRIT_HOST_DEVICE inline double mismatch_error(number e, number a, const bound_test& test) {
  if (is_nan(e) || is_nan(a)) return test.equal_nan && is_nan(e) && is_nan(a) ? -1 : infinity;
  if (!is_finite(e) || !is_finite(a)) return e.real == a.real && e.imag == a.imag ? -1 : infinity;
  const double error = distance(e, a);
  if (test.by_ulps) return within_ulps(e.real, a.real, test) && within_ulps(e.imag, a.imag, test) ? -1 : error;
  const number basis = test.relative_to_actual ? a : e;
  const double size = magnitude(basis);
  if (error < infinity && size < infinity) return error <= allowed_error(size, test) ? -1 : error;
  return distance(e, a, 0.25) <= test.atol / 4 + test.rtol * quarter_magnitude(basis) ? -1 : error;
}

}  // namespace detail
}  // namespace culprit
