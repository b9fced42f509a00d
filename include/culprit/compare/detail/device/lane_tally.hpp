#pragma once

#include <cstdint>
#include <culprit/compare/detail/device/packet.hpp>
#include <culprit/compare/detail/lane_limits.hpp>

namespace culprit::detail {

/// An element test, and a stricter one in `Real` that clears most elements in one step.
template <class Real>
struct screened_test {
  explicit screened_test(const bound_test& given) : exact(given) {
    // |actual| >= |expected| - error, which gives a bound that needs only the expected value.
    const double shrink = given.relative_to_actual ? 1 + given.rtol : 1;
    minus_rtol = -nudged<Real>(given.rtol / shrink, -1);
    atol = nudged<Real>(given.atol / shrink, -1);
  }

  bound_test exact;
  Real minus_rtol, atol;
};

/// What a dtype can hold, and so which work a kernel cannot leave out.
enum class value_range : std::uint8_t {
  integers,
  narrow,  // NaN, but no number whose square leaves float32's range
  wide,
};

/// What a thread touches only where tensors differ or are not finite. A GPU keeps it out of its registers.
/// No thread is given 2^32 elements.
struct rare_counts {
  std::uint32_t mismatches, nonfinite_mismatches, nonfinite_pairs;
  std::uint32_t expected_nans, expected_infinities, actual_nans, actual_infinities;
};

/// One GPU thread's statistics, in few registers. It takes a few elements at a time and looks at each
/// only if they are not all finite and close. Its sums hold only if `is_safe_sum` says so.
template <class Real, value_range Range>
class lane_tally {
 public:
  CULPRIT_HOST_DEVICE explicit lane_tally(rare_counts& counts) : counts_(counts) { counts = {}; }

  /// The elements have the indices `index`, `index + step`, and so on.
  template <int N>
  CULPRIT_HOST_DEVICE void add(Real (&e)[N], Real (&a)[N], std::int64_t index, std::int64_t step,
                               const screened_test<Real>& test) {
    Real ee = dot(e, e), aa = dot(a, a);
    std::uint32_t odd_ones_off = 0;
    if (Range != value_range::integers && !(ee + aa < endless)) {
      odd_ones_off = set_aside_nonfinite(e, a, test.exact.equal_nan);
      ee = dot(e, e);
      aa = dot(a, a);
    }
    Real error[N], excess = 0;
    CULPRIT_UNROLL
    for (int i = 0; i < N; ++i) {
      error[i] = abs_of(a[i] - e[i]);
      excess = larger(excess, Range == value_range::integers ? error[i] : test.minus_rtol * abs_of(e[i]) + error[i]);
      if constexpr (Range == value_range::wide) {
        expected_bits_ |= magnitude_bits(e[i]);
        actual_bits_ |= magnitude_bits(a[i]);
      }
    }
    expected_squares_ += ee;
    actual_squares_ += aa;
    if (Range == value_range::integers && excess == 0) {
      products_ += ee;
      return;
    }
    products_ += dot(e, a);
    error_squares_ += dot(error, error);
    CULPRIT_UNROLL
    for (int i = 0; i < N; ++i) {
      max_abs_ = larger(max_abs_, error[i]);
      raise_max_rel(error[i], abs_of(e[i]));
    }
    if (odd_ones_off != 0) note(odd_ones_off, lowest_bit(odd_ones_off), infinity, index, step);
    if (excess > test.atol) judge_each(e, a, index, step, test.exact);
  }

  [[nodiscard]] CULPRIT_HOST_DEVICE tally result() const {
    // Squares that all underflowed must not read as a tensor of zeros.
    const auto nonzero = [](double squares, std::uint32_t bits) {
      return squares == 0 && bits << 1U != 0 ? 0x1p-1000 : squares;
    };
    tally out;
    out.mismatches = counts_.mismatches;
    out.nonfinite_mismatches = counts_.nonfinite_mismatches;
    out.nonfinite_pairs = counts_.nonfinite_pairs;
    out.expected_nans = counts_.expected_nans;
    out.expected_infinities = counts_.expected_infinities;
    out.actual_nans = counts_.actual_nans;
    out.actual_infinities = counts_.actual_infinities;
    out.first = first_;
    out.worst = worst_;
    out.worst_error = worst_error_;
    out.max_abs = max_abs_;
    out.max_rel = max_rel_;
    out.error_squares = {error_squares_};
    out.expected_squares = {nonzero(expected_squares_, expected_bits_)};
    out.actual_squares = {nonzero(actual_squares_, actual_bits_)};
    out.products = {products_};
    return out;
  }

 private:
  static constexpr Real smallest_normal = (std::numeric_limits<Real>::min)();
  static constexpr Real endless = static_cast<Real>(infinity);

  CULPRIT_HOST_DEVICE static float abs_of(float x) { return fabsf(x); }
  CULPRIT_HOST_DEVICE static double abs_of(double x) { return fabs(x); }

  /// A NaN in `x`, as from 0/0, loses.
  CULPRIT_HOST_DEVICE static Real larger(Real so_far, Real x) {
#ifdef __CUDA_ARCH__
    if constexpr (sizeof(Real) == 4) return fmaxf(so_far, x);
#endif
    return x > so_far ? x : so_far;
  }

  /// Zero below the top bit only if `x` is.
  CULPRIT_HOST_DEVICE static std::uint32_t magnitude_bits(float x) { return load_unaligned<std::uint32_t>(&x); }
  CULPRIT_HOST_DEVICE static std::uint32_t magnitude_bits(double x) { return x != 0 ? 1 : 0; }

  CULPRIT_HOST_DEVICE static std::uint32_t count_bits(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
    return static_cast<std::uint32_t>(__popc(bits));
#else
    return static_cast<std::uint32_t>(__builtin_popcount(bits));
#endif
  }
  CULPRIT_HOST_DEVICE static std::uint32_t lowest_bit(std::uint32_t bits) { return count_bits(~bits & (bits - 1)); }

  template <int N>
  CULPRIT_HOST_DEVICE static Real dot(const Real (&x)[N], const Real (&y)[N]) {
    Real sum = x[0] * y[0];
    CULPRIT_UNROLL
    for (int i = 1; i < N; ++i) sum += x[i] * y[i];
    return sum;
  }

  CULPRIT_HOST_DEVICE void raise_max_rel(Real error, Real size) {
#ifdef __CUDA_ARCH__
    // An exact division is a subroutine. These are good to 2e-6, but take a subnormal number for zero.
    if (Range == value_range::wide && size < smallest_normal) {
      error *= Real{0x1p64F};
      size *= Real{0x1p64F};
    }
    Real inverse = 0;
    if constexpr (sizeof(Real) == 4) {
      asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(size));
    } else {
      asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(size));
    }
    max_rel_ = larger(max_rel_, error * inverse);
#else
    max_rel_ = larger(max_rel_, error / size);
#endif
  }

  /// Counts the pairs with a NaN or an infinity, and makes zeros of them. Gives those that do not match.
  template <int N>
  CULPRIT_HOST_DEVICE std::uint32_t set_aside_nonfinite(Real (&e)[N], Real (&a)[N], bool equal_nan) {
    std::uint32_t nan_e = 0, nan_a = 0, odd_e = 0, odd_a = 0, same = 0;
    CULPRIT_UNROLL
    for (int i = 0; i < N; ++i) {
      const bool e_is_odd = !(abs_of(e[i]) < endless), a_is_odd = !(abs_of(a[i]) < endless);
      if (e_is_odd) odd_e |= 1U << i;
      if (a_is_odd) odd_a |= 1U << i;
      if (e[i] != e[i]) nan_e |= 1U << i;
      if (a[i] != a[i]) nan_a |= 1U << i;
      if (e[i] == a[i]) same |= 1U << i;
      if (e_is_odd || a_is_odd) e[i] = a[i] = 0;
    }
    const std::uint32_t off = (odd_e | odd_a) & ~same & ~(equal_nan ? nan_e & nan_a : 0);
    counts_.expected_nans += count_bits(nan_e);
    counts_.actual_nans += count_bits(nan_a);
    counts_.expected_infinities += count_bits(odd_e ^ nan_e);
    counts_.actual_infinities += count_bits(odd_a ^ nan_a);
    counts_.nonfinite_pairs += count_bits(odd_e | odd_a);
    counts_.nonfinite_mismatches += count_bits(off);
    return off;
  }

  /// In the arithmetic of `mismatch_error`, so that every kernel names the same elements.
  template <int N>
  CULPRIT_HOST_DEVICE void judge_each(const Real (&e)[N], const Real (&a)[N], std::int64_t index, std::int64_t step,
                                      const bound_test& test) {
    using exact = std::conditional_t<Range == value_range::integers, Real, double>;
    std::uint32_t off = 0, worst_slot = 0;
    exact worst = 0;
    CULPRIT_UNROLL
    for (int i = 0; i < N; ++i) {
      const exact x = e[i], y = a[i], error = abs_of(y - x);
      const bool is_off = Range == value_range::integers
                              ? error > 0
                              : error > allowed_error(abs_of(test.relative_to_actual ? y : x), test);
      if (is_off) off |= 1U << i;
      if (is_off && error > worst) {
        worst = error;
        worst_slot = static_cast<std::uint32_t>(i);
      }
    }
    if (off != 0) note(off, worst_slot, worst, index, step);
  }

  CULPRIT_HOST_DEVICE void note(std::uint32_t off, std::uint32_t worst_slot, double error, std::int64_t index,
                                std::int64_t step) {
    counts_.mismatches += count_bits(off);
    if (index < first_) {
      const std::int64_t first = index + lowest_bit(off) * step;
      if (first < first_) first_ = first;
    }
    const std::int64_t worst = index + worst_slot * step;
    if (error > worst_error_ || (error == worst_error_ && worst < worst_)) {
      worst_error_ = error;
      worst_ = worst;
    }
  }

  double error_squares_ = 0, expected_squares_ = 0, actual_squares_ = 0, products_ = 0, worst_error_ = -1;
  std::int64_t first_ = nowhere, worst_ = nowhere;
  Real max_abs_ = 0, max_rel_ = 0;
  std::uint32_t expected_bits_ = 0, actual_bits_ = 0;
  rare_counts& counts_;
};

}  // namespace culprit::detail
