#pragma once

#include <algorithm>
#include <culprit/compare/detail/tally.hpp>
#include <limits>

// What plain float or double arithmetic can be trusted with. Past it, a kernel hands over to a slower one.
namespace culprit::detail {

/// Every value of the dtype is a float32.
constexpr bool fits_float(dtype type) { return !is_complex(type) && facts(type).digits <= 24; }

/// A tolerance just inside (-1) or just outside (1) the true one. An element between the two cannot be
/// decided in `Real`.
template <class Real>
Real nudged(double tolerance, double direction) {
  using limits = std::numeric_limits<Real>;
  const double moved = tolerance * (1 + direction * 4 * double{limits::epsilon()});
  return static_cast<Real>((std::min)(moved, double{(limits::max)()}));
}

/// Whether a sum of squares has lost nothing to overflow or underflow.
template <class Real>
bool is_safe_sum(scaled_sum squares, bool all_zero) {
  constexpr double smallest = sizeof(Real) == 4 ? 0x1p-80 : 0x1p-800, largest = sizeof(Real) == 4 ? 0x1p126 : 0x1p800;
  return all_zero || (is_finite({squares.value}) && squares.value > smallest && squares.value < largest);
}

/// Whether the 64-bit integers that gave these sums were small enough to be doubles.
inline bool held_integers_exactly(const tally& t) {
  return t.expected_squares.value + t.actual_squares.value < 0x1p104;
}

}  // namespace culprit::detail
