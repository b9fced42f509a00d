#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <culprit/compare/detail/tally.hpp>
#include <limits>

// What the vector kernels of every instruction set share.
namespace culprit::detail {

/// Short enough to stay in the first-level cache, and to keep float32 sums accurate.
inline constexpr std::int64_t block_size = 2048;
/// A kernel takes a multiple of this many elements.
inline constexpr std::int64_t block_step = 16;

/// Forced inline: g++ takes a function that only prefetches for one that does nothing, and drops it.
[[gnu::always_inline]] inline void prefetch_past(const std::byte* at) {
  constexpr std::uintptr_t distance = 4096;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a prefetch may go past the array, and a pointer may not
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(at) + distance));
}

struct block {
  const std::byte* expected;
  const std::byte* actual;
  std::int64_t count;
  double max_rel_so_far = 0;
};

/// What a block holds. The next block is bet to be like it.
enum class roughness : std::uint8_t {
  close,      // finite values that all match
  finite,     // some mismatches
  anything,   // NaN, infinities, or a side that is all zeros
  undecided,  // values for which lanes of this width cannot give right figures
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
inline std::uint16_t as_half(e4m3_bits x) { return e4m3_as_half(x.bits); }
inline std::uint16_t as_half(e5m2_bits x) { return static_cast<std::uint16_t>(x.bits << 8U); }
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
  roughness (*scan)(const block&, dtype, const element_test&, roughness bet, tally&);
  /// Convert dense elements of a real dtype. False if that would round any of them.
  bool (*widen_to_float)(const std::byte*, dtype, std::int64_t, float*);
  bool (*widen_to_double)(const std::byte*, dtype, std::int64_t, double*);
};

}  // namespace culprit::detail
