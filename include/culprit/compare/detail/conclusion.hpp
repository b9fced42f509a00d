#pragma once

#include <algorithm>
#include <array>
#include <culprit/compare/comparison.hpp>
#include <culprit/compare/detail/sample.hpp>

// From a kernel's tally to the comparison that the user sees.
namespace culprit::detail {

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
  out.mismatches = (std::max)({out.elements, element_count(actual.shape), std::int64_t{1}});
  out.expected = {.type = expected.type, .shape = expected.shape};
  out.actual = {.type = actual.type, .shape = actual.shape};
  return out;
}

/// `fetch` reads the elements to report, wherever their memory is.
template <class Fetch = decltype(&fetch_from_host)>
comparison conclude(const tally& t, const tensor_view& expected, const tensor_view& actual,
                    const Fetch& fetch = fetch_from_host) {
  comparison out;
  out.passed = t.mismatches == 0;
  out.elements = element_count(expected.shape);
  out.finite_pairs = out.elements - t.nonfinite_pairs;
  out.mismatches = t.mismatches;
  out.nonfinite_mismatches = t.nonfinite_mismatches;
  if (t.first != nowhere) {
    const auto wanted_of = [](const tensor_view& view, std::int64_t index) {
      return wanted_element{{}, element_at(view, offset_of(index, view.shape, strides_of(view))), size_of(view.type)};
    };
    std::array wanted{wanted_of(expected, t.first), wanted_of(actual, t.first), wanted_of(expected, t.worst),
                      wanted_of(actual, t.worst)};
    fetch(wanted);
    const auto element_with = [&](std::int64_t index, const wanted_element& e, const wanted_element& a) {
      return element{index, coordinates_of(index, expected.shape), read_element(e.bytes, expected.type),
                     read_element(a.bytes, actual.type)};
    };
    out.first = element_with(t.first, wanted[0], wanted[1]);
    out.worst = element_with(t.worst, wanted[2], wanted[3]);
  }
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
