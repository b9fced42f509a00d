#pragma once

#include <algorithm>
#include <cmath>
#include <culprit/compare/comparison.hpp>
#include <culprit/compare/detail/sample.hpp>
#include <vector>

namespace culprit::detail {

// An offset that a row shares is no signal: logits near -65 with a spread of 3 are as good as their spread.

/// A sample of the rows of two tensors, each with its mean taken off. Rows lie along the last axis that is long enough.
class centred_rows {
 public:
  centred_rows(const tensor_view& expected, const tensor_view& actual, element_reader read)
      : expected_(expected), actual_(actual), read_(std::move(read)), axis_(expected.shape.size()) {
    constexpr std::int64_t shortest_row = 4, fewest_elements = 16, most_rows = 16;
    const std::int64_t count = element_count(expected.shape);
    while (axis_ > 0 && expected.shape[axis_ - 1] < shortest_row) step_ *= expected.shape[--axis_];
    if (axis_ == 0 || count < fewest_elements || is_complex(expected.type)) return;
    length_ = expected.shape[--axis_];
    const std::int64_t rows = count / length_, samples = (std::min)(rows, most_rows);
    for (std::int64_t i = 0; i < samples; ++i) {
      const std::int64_t number = spread_place(i, samples, rows);
      add_row_through(number / step_ * step_ * length_ + number % step_);
    }
    for (const row& one : rows_) {
      offset_ += one.offset * one.offset / static_cast<double>(rows_.size());
      spread_ += one.spread * one.spread / static_cast<double>(rows_.size());
    }
    offset_ = std::sqrt(offset_);
    spread_ = std::sqrt(spread_);
  }

  /// Whether an offset dwarfs the rest. If the rest is under `rounding` times that, the offset is all there is to
  /// judge.
  [[nodiscard]] bool has_offset(double rounding) const {
    return offset_ > dwarfing * spread_ && 4 * spread_ > rounding * offset_;
  }

  /// The row of that element, with the element itself.
  void add_row_through(std::int64_t index) {
    constexpr std::int64_t most_columns = 128;
    const std::int64_t first = index - index / step_ % length_ * step_, samples = (std::min)(length_, most_columns);
    std::vector<std::int64_t> indices;
    for (std::int64_t i = 0; i < samples; ++i) indices.push_back(first + spread_place(i, samples, length_) * step_);
    if (std::find(indices.begin(), indices.end(), index) == indices.end()) indices.push_back(index);
    const std::vector<double> e = read_(expected_, indices), a = read_(actual_, indices);
    row added;
    for (std::size_t i = 0; i < indices.size(); ++i) {
      if (is_finite({e[i] - a[i]})) added.items.push_back({indices[i], e[i], a[i]});
    }
    const auto count = static_cast<double>(added.items.size());
    for (const item& one : added.items) {
      added.offset += one.expected / count;
      added.shift += (one.actual - one.expected) / count;
    }
    for (const item& one : added.items) {
      added.spread += std::pow(one.expected - added.offset, 2) / count;
      added.noise += std::pow(one.actual - one.expected - added.shift, 2) / count;
    }
    added.spread = std::sqrt(added.spread);
    if (!added.items.empty()) rows_.push_back(std::move(added));
  }

  /// Holds each element to `rtol` of its distance from the offset. The offset excuses `rounding` of itself in an
  /// element, and `drift` of itself where a whole row moves alike.
  void judge_elements(comparison& out, double rtol, double rounding, double drift) const {
    double worst = 0;
    for (const row& one : rows_) {
      const double spread = (std::max)(spread_, one.spread), offset = std::fabs(one.offset);
      for (const item& at : one.items) {
        const double error = at.actual - at.expected,
                     own = rtol * (std::fabs(at.expected - one.offset) + dwarfing * spread);
        const bool is_centred = std::fabs(error - one.shift) > own + rounding * offset;
        const double measured = std::fabs(is_centred ? error - one.shift : error),
                     allowed = own + (is_centred ? rounding : drift) * offset;
        if (measured <= allowed || measured <= worst) continue;
        worst = measured;
        fail(out, at, std::sqrt(one.noise) / spread,
             "an error is " + brief(measured) + ", over the limit of " + brief(allowed));
        out.limit = {.atol = allowed};
        if (is_centred) out.limit.centred_axis = axis_;
      }
    }
  }

  /// Holds the squared error to `most` times the squared spread; that of a single row to four times as much.
  void judge_noise(comparison& out, double most, double rounding) const {
    const double signal = spread_ + rounding * offset_ / std::sqrt(most);
    double pooled = 0, loudest = 0;
    for (const row& one : rows_) {
      pooled += one.noise / static_cast<double>(rows_.size());
      loudest = (std::max)(loudest, one.noise / std::pow((std::max)(signal, one.spread), 2));
    }
    pooled /= signal * signal;
    if (pooled <= most && loudest <= 4 * most) return;
    const bool is_one_row = pooled <= most;
    out.passed = false;
    out.signal_error = std::sqrt(is_one_row ? loudest : pooled);
    out.reason =
        beside_offset(is_one_row ? "the NMSE of a row is " + brief(loudest) + ", over the limit of " + brief(4 * most)
                                 : "the NMSE is " + brief(pooled) + ", over the limit of " + brief(most));
    out.limit = {.atol = HUGE_VAL, .rmse = signal * std::sqrt(most), .centred_axis = axis_};
    if (is_one_row) out.limit = {.atol = out.max_abs_error / 2};
  }

 private:
  // An offset of up to this many spreads counts as signal, so that a larger one brings no step in the tolerance.
  static constexpr double dwarfing = 4;

  struct item {
    std::int64_t index;
    double expected, actual;
  };
  struct row {
    std::vector<item> items;
    double offset = 0, spread = 0;
    double shift = 0;  // the error that all its elements share
    double noise = 0;  // the mean square of the rest
  };

  [[nodiscard]] std::string beside_offset(const std::string& finding) const {
    return "the values spread by " + brief(spread_) + " round an offset of " + brief(offset_) + ", and " + finding;
  }

  void fail(comparison& out, const item& at, double error, const std::string& finding) const {
    out.passed = false;
    out.mismatches = 1;
    out.first = out.worst = element{at.index, coordinates_of(at.index, expected_.shape), at.expected, at.actual};
    out.signal_error = error;
    out.reason = beside_offset(finding);
  }

  const tensor_view &expected_, &actual_;
  element_reader read_;
  std::size_t axis_;
  std::int64_t length_ = 0, step_ = 1;
  std::vector<row> rows_;
  double offset_ = 0, spread_ = 0;
};

}  // namespace culprit::detail
