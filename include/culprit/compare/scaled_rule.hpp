#pragma once

#include <algorithm>
#include <culprit/compare/cpu_kernel.hpp>
#include <culprit/compare/detail/dead_channel.hpp>
#include <culprit/compare/detail/offset.hpp>
#include <culprit/compare/detail/typical.hpp>
#include <culprit/compare/rules.hpp>

namespace culprit::rules {

/// The rule for whole models, and the default of `find`. An element near zero is a sum of terms that are not,
/// so its error is judged against the size of the elements like it:
/// |actual - expected| <= rtol * (|expected| + typical |expected|). An offset that a row shares is no part of that
/// size, and no channel may be dead. NaN matches NaN.
struct scaled {
  std::optional<double> rtol{};  ///< by default 1e-3, and more for dtypes below float32

  [[nodiscard]] CULPRIT_LINKAGE comparison apply(const tensor_view& expected, const tensor_view& actual,
                                                 const cpu_kernel& measure) const;

  template <kernel Kernel>
  [[nodiscard]] comparison apply(const tensor_view& expected, const tensor_view& actual, const Kernel& measure) const {
    comparison out = by_elements(expected, actual, measure);
    const dtype type = detail::coarser(expected.type, actual.type);
    const double tolerance = rtol.value_or(usual(type));
    if (!out.passed || out.max_abs_error <= (std::min)(detail::least_signal, tolerance / 64) * out.typical) return out;

    // A loose tolerance stands for a narrow type, in which the offset has fewer digits to spare.
    const double rounding =
        (std::max)(tolerance * std::clamp(tolerance, 0x1p-6, 1.0), std::ldexp(4.0, -detail::facts(type).digits));
    if (detail::centred_rows rows(expected, actual, detail::reader_of(measure)); rows.has_offset(rounding)) {
      if (const auto worst = measure(expected, actual, {.equal_nan = true}).worst) rows.add_row_through(worst->index);
      rows.judge_elements(out, tolerance, rounding, (std::max)(rounding, tolerance * (std::min)(8 * tolerance, 1.0)));
    }
    if (out.passed)
      detail::dead_channel_check(expected, actual, detail::reader_of(measure)).judge(out, out.typical, rounding);
    return out;
  }

  /// The `rtol` of a dtype.
  static double usual(dtype type) {
    const int digits = detail::facts(type).digits;
    if (digits < 8) return 0.3;
    if (digits == 8) return 0.15;
    if (digits == 11) return 0.03;
    return digits == 24 ? 1e-3 : 1e-6;
  }

 private:
  friend struct nmse;

  [[nodiscard]] comparison by_elements(const tensor_view& expected, const tensor_view& actual,
                                       const kernel auto& measure) const {
    const dtype type = detail::coarser(expected.type, actual.type);
    if (!is_floating(type)) return measure(expected, actual, {});
    const double tolerance = detail::checked_tolerance(rtol.value_or(usual(type)), "rtol");
    detail::sample_storage storage;
    const std::span<detail::sampled_element> sample = detail::sorted_sample(expected, measure, storage);
    // On a coarse grid, and below its normal range, a tensor has too few digits for the tolerance.
    const double by_grid = sample.empty() || tolerance == 0 ? 0 : 16 * detail::grid_of(sample) / tolerance;
    const double smallest = (std::max)((std::min)(1e-3, by_grid), std::ldexp(1.0, detail::facts(type).min_exponent));
    const auto judge = [&](const tensor_view& e, const tensor_view& a, double typical) {
      typical = (std::max)(typical, smallest);
      comparison out =
          detail::measured(e, a, {.rtol = tolerance, .atol = tolerance * typical, .equal_nan = true}, measure);
      out.typical = typical;
      return out;
    };
    if (sample.empty()) return judge(expected, actual, size_of_sparse(expected, measure));

    const double typical = detail::typical_magnitude(sample, element_count(expected.shape) <= detail::sample_size);
    // A slice may be small only because large terms cancel in it.
    const double least = typical / 64 / (std::max)(1.0, 100 * tolerance);
    comparison out = judge(expected, actual, typical);
    if (!out.passed || out.max_abs_error <= tolerance * least) return out;
    std::vector<detail::quiet_slice> ranges = detail::quiet_slices(sample, expected.shape, typical);
    while (!ranges.empty()) {
      const detail::quiet_slice range = ranges.back();
      ranges.pop_back();
      const tensor_view e = detail::slice_of(expected, range);
      const comparison part = judge(e, detail::slice_of(actual, range), (std::max)(range.typical, least));
      if (!part.passed) return with_mismatches_of(std::move(out), part, range);
      if (range.typical <= least) continue;
      // Scores may lie beside class numbers, and both beside boxes.
      for (const auto& inner :
           detail::quiet_slices(detail::sorted_sample(e, measure, storage), e.shape, range.typical)) {
        if (inner.axis == range.axis)
          ranges.push_back({{range.axis, range.begin + inner.begin, range.begin + inner.end}, inner.typical});
      }
    }
    return out;
  }

  /// For a tensor whose sample is all zeros. Zeros alone have no size, so a small one stands in.
  static double size_of_sparse(const tensor_view& view, const kernel auto& measure) {
    const double rms = measure(view, view, element_test{}).expected.rms;
    return rms > 0 ? (std::min)(1e-3, rms * std::sqrt(static_cast<double>(detail::sample_size))) : 1e-3;
  }

  static comparison with_mismatches_of(comparison whole, const comparison& part, const detail::quiet_slice& range) {
    const dims strides = row_major_strides(whole.expected.shape);
    const auto placed = [&](std::optional<element> one) {
      if (!one) return one;
      one->coordinates[range.axis] += range.begin;
      one->index = 0;
      for (std::size_t axis = 0; axis < strides.size(); ++axis) one->index += one->coordinates[axis] * strides[axis];
      return one;
    };
    whole.passed = false;
    whole.mismatches = part.mismatches;
    whole.first = placed(part.first);
    whole.worst = placed(part.worst);
    whole.typical = part.typical;
    whole.limit = part.limit;
    whole.limit.part = range;
    return whole;
  }
};

}  // namespace culprit::rules

#ifndef CULPRIT_COMPILED
#include <culprit/compare/detail/scaled_rule.ipp>
#endif
