#pragma once

#include <culprit/compare/scaled_rule.hpp>

namespace culprit::rules {

/// The normalized mean squared error is at most `max`. `mismatches` counts unequal elements.
struct nmse {
  double max = 1e-7;
  bool equal_nan = false;
  /// The mean must hide nothing either: a row's offset is left out, no channel is dead, and neither is a part that is
  /// far smaller than the rest lost, such as scores beside boxes.
  bool of_signal = false;

  [[nodiscard]] comparison apply(const tensor_view& expected, const tensor_view& actual,
                                 const kernel auto& measure) const {
    comparison out = measure(expected, actual, {.equal_nan = equal_nan});
    out = detail::judged_whole(out, out.nmse <= detail::checked_tolerance(max, "the largest NMSE"), max, [&] {
      return "the NMSE is " + detail::brief(out.nmse) + ", over the limit of " + detail::brief(max);
    });
    if (!of_signal || !out.passed || !out.worst || max == 0) return out;

    // For int8 that is a step or two of a tensor that reaches from zero to its offset.
    const double rounding = std::sqrt(max) / 32;
    if (detail::centred_rows rows(expected, actual, detail::reader_of(measure)); rows.has_offset(rounding)) {
      rows.add_row_through(out.worst->index);
      rows.judge_noise(out, max, rounding);
    }
    if (!out.passed) return out;

    // Single elements jump in a quantized value, so only a whole part counts.
    comparison apart = scaled{0.5}.by_elements(expected, actual, measure);
    if (64 * apart.typical < apart.expected.rms && apart.mismatches >= 8 && 100 * apart.mismatches >= apart.elements)
      return apart;
    detail::dead_channel_check(expected, actual, detail::reader_of(measure)).judge(out, apart.typical, rounding);
    return out;
  }
};

}  // namespace culprit::rules
