#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <culprit/compare/tally.hpp>
#include <limits>

// What the vector kernels of every instruction set share.
namespace culprit::detail {

/// Short enough to stay in the first-level cache, and to keep float32 sums accurate.
inline constexpr std::int64_t block_size = 2048;
/// A kernel takes a multiple of this many elements.
inline constexpr std::int64_t block_step = 16;

inline constexpr std::uintptr_t prefetch_distance = 2048;

struct block {
  const std::byte* expected;
  const std::byte* actual;
  std::int64_t count;
};

enum class block_state : std::uint8_t {
  clean,      // the figures are right, and the quick kernel is enough for data like this
  dirty,      // the figures are right
  undecided,  // this kernel cannot give right figures
};

/// The stored form of a dtype that C++ has no type for.
template <dtype Type, class Bits>
struct coded {
  Bits bits;
};
using half_bits = coded<dtype::float16, std::uint16_t>;
using bfloat_bits = coded<dtype::bfloat16, std::uint16_t>;
using e4m3_bits = coded<dtype::float8_e4m3, std::uint8_t>;
using e5m2_bits = coded<dtype::float8_e5m2, std::uint8_t>;
using bool_bits = coded<dtype::boolean, std::uint8_t>;

inline float decode(half_bits x) { return from_float16(x.bits); }
inline float decode(bfloat_bits x) { return from_bfloat16(x.bits); }
inline float decode(e4m3_bits x) { return from_float8_e4m3(x.bits); }
inline float decode(e5m2_bits x) { return from_float16(std::uint32_t{x.bits} << 8U); }
inline int decode(bool_bits x) { return x.bits != 0 ? 1 : 0; }

template <class T>
  requires std::is_arithmetic_v<T>
T decode(T x) {
  return x;
}

/// Tolerances just inside and just outside the true ones. An element between the two cannot be
/// decided in the lanes' own precision.
template <class Real>
struct tolerance_band {
  explicit tolerance_band(const element_test& test)
      : inner_rtol(scaled(test.rtol, -1)),
        inner_atol(scaled(test.atol, -1)),
        outer_rtol(scaled(test.rtol, 1)),
        outer_atol(scaled(test.atol, 1)) {}

  static Real scaled(double tolerance, double direction) {
    using limits = std::numeric_limits<Real>;
    const double moved = tolerance * (1 + direction * 4 * double{limits::epsilon()});
    return static_cast<Real>(std::min(moved, double{limits::max()}));
  }

  Real inner_rtol, inner_atol, outer_rtol, outer_atol;
};

/// Sums of squares between these bounds have lost nothing to overflow or underflow.
template <class Real>
inline constexpr double smallest_safe_sum = sizeof(Real) == 4 ? 0x1p-80 : 0x1p-800;
template <class Real>
inline constexpr double largest_safe_sum = sizeof(Real) == 4 ? 0x1p126 : 0x1p800;

template <class Real>
bool is_safe_sum(scaled_sum squares, bool all_zero) {
  return all_zero || (is_finite({squares.value}) && squares.value > smallest_safe_sum<Real> &&
                      squares.value < largest_safe_sum<Real>);
}

/// One instruction set's kernels. `scan` leaves `first` and `worst` unset, but sets `worst_error`.
struct kernel_set {
  block_state (*scan)(const block&, dtype, const element_test&, bool expect_clean, tally&);
  /// Convert dense elements of a real dtype. False if that would round any of them.
  bool (*widen_to_float)(const std::byte*, dtype, std::int64_t, float*);
  bool (*widen_to_double)(const std::byte*, dtype, std::int64_t, double*);
};

}  // namespace culprit::detail
