#pragma once

#include <algorithm>
#include <cmath>
#include <culprit/compare/comparison.hpp>
#include <culprit/compare/detail/sample.hpp>
#include <utility>
#include <vector>

namespace culprit::detail {

// A channel that is dead is wrong, however small its share of the whole.

/// Less than this share of a tensor's size is float32's own noise.
inline constexpr double least_signal = 0x1p-16;

/// Looks along each axis for a slice that holds one value throughout, where the expected one varies.
class dead_channel_check {
 public:
  dead_channel_check(const tensor_view& expected, const tensor_view& actual, element_reader read)
      : expected_(expected), actual_(actual), read_(std::move(read)), count_(element_count(expected.shape)) {}

  /// Rounding can flatten a channel that varies by less than `rounding` of its value, or is next to nothing beside
  /// `typical`.
  void judge(comparison& out, double typical, double rounding) {
    least_ = typical * (std::max)(least_signal, rounding / 16);
    rounding_ = rounding;
    if (is_complex(expected_.type) || count_ == 0) return;
    const dims steps = row_major_strides(expected_.shape);
    for (std::size_t axis = 0; axis < steps.size(); ++axis) {
      const std::int64_t extent = expected_.shape[axis];
      if (extent < 2 || extent == count_) continue;
      std::vector<std::int64_t> flat(static_cast<std::size_t>(extent));
      for (std::size_t i = 0; i < flat.size(); ++i) flat[i] = static_cast<std::int64_t>(i);
      // Two elements rule out nearly every live channel.
      for (const std::int64_t depth : {2, 8, 64})
        keep_flat(flat, extent, steps[axis], (std::min)(depth, count_ / extent));
      for (const std::int64_t channel : flat) {
        if (is_dead(out, {axis, channel, channel + 1}, steps[axis])) return;
      }
    }
  }

 private:
  [[nodiscard]] std::vector<std::int64_t> indices_in(const std::vector<std::int64_t>& channels, std::int64_t extent,
                                                     std::int64_t step, std::int64_t depth) const {
    std::vector<std::int64_t> out;
    for (const std::int64_t channel : channels) {
      for (std::int64_t i = 0; i < depth; ++i) {
        const std::int64_t place = spread_place(i, depth, count_ / extent);
        out.push_back((place / step * extent + channel) * step + place % step);
      }
    }
    return out;
  }

  void keep_flat(std::vector<std::int64_t>& channels, std::int64_t extent, std::int64_t step,
                 std::int64_t depth) const {
    const std::vector<double> values = read_(actual_, indices_in(channels, extent, step, depth));
    auto first = values.begin();
    std::erase_if(channels, [&](std::int64_t) {
      const auto own = std::exchange(first, first + depth);
      return std::count(own, first, *own) < depth;
    });
  }

  /// What lies within one step of a quantized tensor is lost to rounding.
  double step_of_actual() {
    if (step_) return *step_;
    const std::int64_t samples = (std::min)(count_, sample_size);
    std::vector<std::int64_t> indices;
    for (std::int64_t i = 0; i < samples; ++i) indices.push_back(spread_place(i, samples, count_));
    std::vector<double> values = read_(actual_, indices);
    std::erase_if(values, [](double x) { return !is_finite({x}); });
    std::sort(values.begin(), values.end());
    values.erase(std::unique(values.begin(), values.end()), values.end());
    double step = infinity;
    for (std::size_t i = 1; i < values.size(); ++i) step = (std::min)(step, values[i] - values[i - 1]);
    return step_.emplace(step);
  }

  bool is_dead(comparison& out, const axis_range& channel, std::int64_t step) {
    const std::int64_t extent = expected_.shape[channel.axis], depth = std::min<std::int64_t>(64, count_ / extent);
    const std::vector<std::int64_t> indices = indices_in({channel.begin}, extent, step, depth);
    const std::vector<double> wanted = read_(expected_, indices);
    const double held = read_(actual_, {indices.front()}).front();
    const auto [low, high] = std::minmax_element(wanted.begin(), wanted.end());
    const double range = *high - *low;
    // Noise can put out the few live elements of a Relu, and all those of a short channel.
    const bool is_sparse = 2 * std::count(wanted.begin(), wanted.end(), held) > depth;
    if (!is_finite({range, held}) ||
        range <= (std::max)({least_, 4 * rounding_ * std::fabs(held), depth < 8 ? 8 * out.rmse : 0}) || is_sparse ||
        range <= 2 * step_of_actual())
      return false;
    const auto worst = std::fabs(*low - held) > std::fabs(*high - held) ? low : high;
    const std::int64_t index = indices[static_cast<std::size_t>(worst - wanted.begin())];
    out.passed = false;
    out.mismatches = (std::max)(out.mismatches, count_ / extent);
    out.first = out.worst = element{index, coordinates_of(index, expected_.shape), *worst, held};
    out.signal_error = 1;
    out.reason = "channel " + std::to_string(channel.begin) + " of axis " + std::to_string(channel.axis) + " is dead";
    out.limit = {.atol = 0.9 * std::fabs(*worst - held), .part = channel};
    return true;
  }

  const tensor_view &expected_, &actual_;
  element_reader read_;
  std::int64_t count_;
  double least_ = 0, rounding_ = 0;
  std::optional<double> step_;
};

}  // namespace culprit::detail
