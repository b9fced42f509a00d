#pragma once

#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <culprit/compare/detail/cpu/prefetch.hpp>
#include <culprit/compare/detail/lane_limits.hpp>

// g++ keeps an array in registers only if the loops over it are unrolled, which -O2 does not do unasked.
#ifdef __NVCC__
#pragma nv_diag_suppress 1675  // nvcc does not know the pragma, and passes it on
#endif
#define CULPRIT_CPU_UNROLL _Pragma("GCC unroll 16")

// What the vector kernels of every instruction set share.
namespace culprit::detail {

/// Short enough to stay in the first-level cache, and to keep float32 sums accurate. A complex number counts twice.
inline constexpr std::int64_t block_size = 2048;
/// A kernel takes a multiple of this many elements.
inline constexpr std::int64_t block_step = 64;

struct block {
  const std::byte* expected;
  const std::byte* actual;
  std::int64_t count;
  double max_rel_so_far = 0;
  /// How far past each byte lies the one to prefetch.
  std::int64_t expected_ahead = usual_lead, actual_ahead = usual_lead;
};

/// What a block holds. The next block is bet to be like it.
enum class roughness : std::uint8_t {
  equal,      // the same finite values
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
inline int decode(bool_bits x) { return x.bits != 0 ? 1 : 0; }

template <class T>
  requires std::is_arithmetic_v<T>
T decode(T x) {
  return x;
}

/// How an element is stored: as one number, or as two.
template <class Stored>
struct parts_stored {
  using type = Stored;
  static constexpr std::size_t count = 1;
};
template <class Part>
struct parts_stored<std::complex<Part>> {
  using type = Part;
  static constexpr std::size_t count = 2;
};

template <class Stored>
inline constexpr bool is_whole = std::is_integral_v<Stored> || std::is_same_v<Stored, bool_bits>;

/// `rows` runs of `columns` elements each, `pitch` bytes apart.
struct matrix {
  const std::byte* data;
  std::int64_t pitch, rows, columns;
};

/// One instruction set's kernels for one dtype. Null where it has none.
struct dtype_kernels {
  /// Leaves `first` and `worst` unset, but sets `worst_error`, rounded to the lanes' precision.
  roughness (*scan)(const block&, const element_test&, roughness bet, tally&);
  /// Converts dense elements to `lane_type`. False if that would round any of them.
  bool (*widen)(const std::byte*, std::int64_t count, std::byte* to);
  /// Writes the columns of a matrix as dense rows.
  void (*transpose)(const matrix&, std::byte* to);
};

/// The dtype whose lanes hold this one's values.
constexpr dtype lane_type(dtype type) {
  return is_complex(type) ? type : fits_float(type) ? dtype::float32 : dtype::float64;
}

struct kernel_set {
  std::array<dtype_kernels, dtype_table.size()> by_dtype;
  bool (*floats_to_doubles)(const std::byte*, std::int64_t count, std::byte* to);
  bool (*is_exact_error)(const block& floats, float error);

  const dtype_kernels& operator[](dtype type) const { return by_dtype[static_cast<std::size_t>(type)]; }
};

}  // namespace culprit::detail
