#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <culprit/compare/comparison.hpp>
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

  CULPRIT_HOST_DEVICE void merge(const tally& other) {
    mismatches += other.mismatches;
    nonfinite_mismatches += other.nonfinite_mismatches;
    nonfinite_pairs += other.nonfinite_pairs;
    expected_nans += other.expected_nans;
    expected_infinities += other.expected_infinities;
    actual_nans += other.actual_nans;
    actual_infinities += other.actual_infinities;
    if (other.first < first) first = other.first;
    if (other.worst != nowhere) locate(other.worst, other.worst_error);
    raise(max_abs, other.max_abs);
    raise(max_rel, other.max_rel);
    error_squares.add(other.error_squares);
    expected_squares.add(other.expected_squares);
    actual_squares.add(other.actual_squares);
    products.add(other.products);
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

inline double cosine_of(const tally& t) {
  if (t.error_squares.value == 0) return 1;
  if (t.expected_squares.value == 0 || t.actual_squares.value == 0) return 0;
  const scaled_sum e = square_root(t.expected_squares);
  const scaled_sum a = square_root(t.actual_squares);
  const double nmse = ratio(t.error_squares, t.expected_squares);
  const double stretch = ratio(a, e);
  // Near 1, the law of cosines keeps the digits that the dot product has rounded away.
  const double cosine = nmse < 0.01 ? 1 - (nmse - (stretch - 1) * (stretch - 1)) / (2 * stretch)
                                    : ratio(t.products, {e.value * a.value, e.exponent + a.exponent});
  return std::clamp(cosine, -1.0, 1.0);
}

inline element_value read_element(const void* at, dtype type) {
  if (type == dtype::int64) return load_unaligned<std::int64_t>(at);
  if (type == dtype::uint64) return load_unaligned<std::uint64_t>(at);
  const number x = load_number(at, type);
  if (is_complex(type)) return std::complex<double>(x.real, x.imag);
  if (is_floating(type)) return x.real;
  return static_cast<std::int64_t>(x.real);
}

inline comparison shape_mismatch(const tensor_view& expected, const tensor_view& actual) {
  comparison out = incomparable("expected the shape " + to_string(expected.shape) + ", got " + to_string(actual.shape));
  out.elements = element_count(expected.shape);
  out.mismatches = std::max({out.elements, element_count(actual.shape), std::int64_t{1}});
  out.expected = {.type = expected.type, .shape = expected.shape};
  out.actual = {.type = actual.type, .shape = actual.shape};
  return out;
}

/// `read(view, address)` gives one element, wherever the view's memory is.
comparison conclude(const tally& t, const tensor_view& expected, const tensor_view& actual, const auto& read) {
  comparison out;
  out.passed = t.mismatches == 0;
  out.elements = element_count(expected.shape);
  out.finite_pairs = out.elements - t.nonfinite_pairs;
  out.mismatches = t.mismatches;
  out.nonfinite_mismatches = t.nonfinite_mismatches;
  const auto element_with = [&](std::int64_t index) {
    const auto of = [&](const tensor_view& view) {
      return read(view, element_at(view, offset_of(index, view.shape, strides_of(view))));
    };
    return element{index, coordinates_of(index, expected.shape), of(expected), of(actual)};
  };
  if (t.first != nowhere) out.first = element_with(t.first);
  if (t.worst != nowhere) out.worst = element_with(t.worst);
  const scaled_sum root_count{std::sqrt(static_cast<double>(out.finite_pairs))};
  const auto rms = [&](scaled_sum squares) { return ratio(square_root(squares), root_count); };
  out.max_abs_error = t.max_abs;
  out.max_rel_error = t.max_rel;
  out.rmse = rms(t.error_squares);
  out.nmse = ratio(t.error_squares, t.expected_squares);
  out.cosine = cosine_of(t);
  out.expected = {expected.type, expected.shape, t.expected_nans, t.expected_infinities, rms(t.expected_squares)};
  out.actual = {actual.type, actual.shape, t.actual_nans, t.actual_infinities, rms(t.actual_squares)};
  return out;
}

}  // namespace culprit::detail
