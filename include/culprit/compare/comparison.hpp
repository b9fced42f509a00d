#pragma once

#include <array>
#include <charconv>
#include <cmath>
#include <complex>
#include <cstdint>
#include <culprit/tensor/view.hpp>
#include <optional>
#include <ostream>
#include <string>
#include <variant>

namespace culprit {

using element_value = std::variant<double, std::int64_t, std::uint64_t, std::complex<double>>;

struct element {
  std::int64_t index = 0;  ///< in row-major order, whatever the layout
  dims coordinates;
  element_value expected, actual;
};

/// What is known of one side alone.
struct tensor_summary {
  dtype type = dtype::float32;
  dims shape;
  std::int64_t nans = 0;
  std::int64_t infinities = 0;
  double rms = 0;
};

/// A range along one axis.
struct axis_range {
  std::size_t axis = 0;
  std::int64_t begin = 0, end = 0;
};

/// The numbers that a rule came to for one tensor, so that a reproducer can check it without knowing the rule.
struct resolved_limit {
  double rtol = 0, atol = 0;                  ///< each error is at most atol + rtol * |expected|
  double rmse = HUGE_VAL;                     ///< and their root mean square at most this
  std::optional<axis_range> part{};           ///< only there, if that is where it failed
  std::optional<std::size_t> centred_axis{};  ///< the errors' mean along this axis is taken off first
};

namespace detail {

/// GoogleTest's AssertionResult, without its header.
template <class Result>
concept assertion_result = requires(Result result) {
  result.failure_message();
  result << "";
};

}  // namespace detail

/// Errors and norms are taken over the positions where both sides are finite.
struct comparison {
  bool passed = true;
  std::int64_t elements = 0;
  std::int64_t finite_pairs = 0;
  std::int64_t mismatches = 0;
  std::int64_t nonfinite_mismatches = 0;  ///< those with a NaN or an infinity on either side
  std::optional<element> first;
  std::optional<element> worst;  ///< the mismatch with the largest error; a non-finite one wins
  double max_abs_error = 0;
  double max_rel_error = 0;  ///< relative to the expected value
  double rmse = 0;
  double nmse = 0;  ///< squared error over the expected values' squared norm
  double cosine = 1;
  tensor_summary expected, actual;
  std::string problem;      ///< why the values could not be compared element by element
  std::string path;         ///< inside a list, tuple or map: the part that the figures describe
  double typical = 0;       ///< under the scaled rule: the size of the elements like the worst one
  std::string reason;       ///< why it fails, if that is a figure of the whole and no count of elements
  double signal_error = 0;  ///< if it fails for its offset or for a dead channel: the error against what varies
  resolved_limit limit;

  explicit operator bool() const { return passed; }

  /// For GoogleTest's EXPECT_TRUE, which then prints it.
  template <detail::assertion_result Result>
  operator Result() const {
    return Result(passed) << *this;
  }
};

namespace detail {

inline std::string brief(double x, int digits = 3) {
  std::array<char, 32> text{};
  return {text.data(),
          std::to_chars(text.data(), text.data() + text.size(), x, std::chars_format::general, digits).ptr};
}

inline std::string element_text(const element_value& value, dtype type) {
  const int digits = facts(type).digits > 24 ? 17 : 8;
  if (const auto* real = std::get_if<double>(&value)) return brief(*real, digits);
  if (const auto* whole = std::get_if<std::int64_t>(&value)) return std::to_string(*whole);
  if (const auto* natural = std::get_if<std::uint64_t>(&value)) return std::to_string(*natural);
  const auto z = std::get<std::complex<double>>(value);
  return brief(z.real(), digits) + (std::signbit(z.imag()) ? "" : "+") + brief(z.imag(), digits) + 'i';
}

inline comparison incomparable(std::string why) {
  comparison out;
  out.passed = false;
  out.mismatches = 1;
  out.problem = std::move(why);
  return out;
}

}  // namespace detail

/// As keyword arguments in Python.
inline std::string to_string(const resolved_limit& limit) {
  std::string out = "rtol=" + detail::brief(limit.rtol, 9) + ", atol=" + detail::brief(limit.atol, 9) +
                    ", rmse=" + detail::brief(limit.rmse, 9);
  if (limit.part)
    out += ", axis=" + std::to_string(limit.part->axis) + ", begin=" + std::to_string(limit.part->begin) +
           ", end=" + std::to_string(limit.part->end);
  return limit.centred_axis ? out + ", centred_axis=" + std::to_string(*limit.centred_axis) : out;
}

inline std::string to_string(const comparison& result) {
  std::string out = result.path.empty() || result.passed ? "" : "at " + printable(result.path) + ": ";
  if (!result.problem.empty()) return out + printable(result.problem);
  if (result.passed) return out + "close: largest error " + detail::brief(result.max_abs_error);
  out += !result.reason.empty()
             ? result.reason
             : std::to_string(result.mismatches) + " of " + detail::counted(result.elements, "element") + " off";
  if (result.worst) {
    out += ", worst at " + to_string(result.worst->coordinates) + ": expected " +
           detail::element_text(result.worst->expected, result.expected.type) + ", got " +
           detail::element_text(result.worst->actual, result.actual.type);
  }
  return out;
}

inline std::ostream& operator<<(std::ostream& out, const comparison& result) { return out << to_string(result); }

}  // namespace culprit
