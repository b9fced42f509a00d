#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <culprit/compare/element_test.hpp>

namespace culprit::detail {

/// value * 2^exponent: sums of squares pass the range of a double long before their terms do.
struct scaled_sum {
  double value = 0;
  int exponent = 0;

  CULPRIT_HOST_DEVICE void add(scaled_sum other) {
    if (other.exponent == exponent) {
      value += other.value;
    } else if (value == 0) {
      *this = other;
    } else if (other.value != 0) {
      const int larger = other.exponent > exponent ? other.exponent : exponent;
      value = ldexp(value, exponent - larger) + ldexp(other.value, other.exponent - larger);
      exponent = larger;
    }
  }

  CULPRIT_HOST_DEVICE void add_product(double x, double y, int shift = 0) {
    if (x == 0 || y == 0) return;
    const double product = x * y;
    if (fabs(product) > 0x1p-800 && fabs(product) < 0x1p800) return add({product, shift});
    int x_exponent = 0;
    int y_exponent = 0;
    const double fraction = frexp(x, &x_exponent) * frexp(y, &y_exponent);
    add({fraction, x_exponent + y_exponent + shift});
  }

  CULPRIT_HOST_DEVICE void add_product(number x, number y) {
    add_product(x.real, y.real);
    add_product(x.imag, y.imag);
  }
};

inline constexpr std::int64_t nowhere = INT64_MAX;

struct as_it_is {
  template <class T>
  CULPRIT_HOST_DEVICE T operator()(T field) const {
    return field;
  }
};

/// The running statistics of a comparison. Every kernel, on any device, fills one in.
struct tally {
  std::int64_t mismatches = 0, nonfinite_mismatches = 0, nonfinite_pairs = 0;
  std::int64_t expected_nans = 0, expected_infinities = 0, actual_nans = 0, actual_infinities = 0;
  std::int64_t first = nowhere, worst = nowhere;
  double worst_error = -1, max_abs = 0, max_rel = 0;
  scaled_sum error_squares, expected_squares, actual_squares, products;

  CULPRIT_HOST_DEVICE void locate(std::int64_t index, double error) {
    if (index < first) first = index;
    if (error > worst_error || (error == worst_error && index < worst)) {
      worst = index;
      worst_error = error;
    }
  }

  CULPRIT_HOST_DEVICE void add(number e, number a, std::int64_t index, const bound_test& test) {
    const double error = mismatch_error(e, a, test);
    if (error >= 0) {
      ++mismatches;
      locate(index, error);
    }
    if (is_finite(e) && is_finite(a)) return add_finite(e, a);
    ++nonfinite_pairs;
    if (error >= 0) ++nonfinite_mismatches;
    if (!is_finite(e)) ++(is_nan(e) ? expected_nans : expected_infinities);
    if (!is_finite(a)) ++(is_nan(a) ? actual_nans : actual_infinities);
  }

  CULPRIT_HOST_DEVICE void add_finite(number e, number a) {
    expected_squares.add_product(e, e);
    actual_squares.add_product(a, a);
    products.add_product(e, a);
    const double whole = distance(e, a);
    if (whole == 0) return;
    const bool overflowed = whole == infinity;
    const double error = overflowed ? distance(e, a, 0.25) : whole;
    error_squares.add_product(error, error, overflowed ? 4 : 0);
    raise(max_abs, whole);
    const double size = magnitude(e);
    const double relative = size == 0 ? infinity : size < infinity ? error / size : error / quarter_magnitude(e) / 4;
    raise(max_rel, relative * (overflowed ? 4 : 1));
  }

  void merge(const tally& other) {
    merge_counts(other, as_it_is{});
    merge_sums(other, as_it_is{});
  }

  /// `get` reads a field of `other`, which on a GPU may be that of another thread.
  template <class Get>
  CULPRIT_HOST_DEVICE void merge_counts(const tally& other, Get get) {
    mismatches += get(other.mismatches);
    nonfinite_mismatches += get(other.nonfinite_mismatches);
    nonfinite_pairs += get(other.nonfinite_pairs);
    expected_nans += get(other.expected_nans);
    expected_infinities += get(other.expected_infinities);
    actual_nans += get(other.actual_nans);
    actual_infinities += get(other.actual_infinities);
    const std::int64_t other_first = get(other.first), other_worst = get(other.worst);
    const double other_error = get(other.worst_error);
    if (other_first < first) first = other_first;
    if (other_worst != nowhere) locate(other_worst, other_error);
  }

  template <class Get>
  CULPRIT_HOST_DEVICE void merge_sums(const tally& other, Get get) {
    raise(max_abs, get(other.max_abs));
    raise(max_rel, get(other.max_rel));
    error_squares.add({get(other.error_squares.value), get(other.error_squares.exponent)});
    expected_squares.add({get(other.expected_squares.value), get(other.expected_squares.exponent)});
    actual_squares.add({get(other.actual_squares.value), get(other.actual_squares.exponent)});
    products.add({get(other.products.value), get(other.products.exponent)});
  }

  CULPRIT_HOST_DEVICE static void raise(double& largest, double x) {
    if (x > largest) largest = x;
  }
};

inline scaled_sum square_root(scaled_sum x) {
  const int odd = x.exponent % 2;
  return {std::sqrt(std::ldexp(x.value, odd)), (x.exponent - odd) / 2};
}

inline double ratio(scaled_sum x, scaled_sum y) {
  if (x.value == 0 || y.value == 0) return x.value == 0 ? 0 : infinity;
  int x_exponent = 0;
  int y_exponent = 0;
  const double fraction = std::frexp(x.value, &x_exponent) / std::frexp(y.value, &y_exponent);
  return std::ldexp(fraction, x.exponent + x_exponent - y.exponent - y_exponent);
}

}  // namespace culprit::detail
