#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <culprit/compare/comparison.hpp>
#include <culprit/compare/detail/sample.hpp>
#include <span>
#include <vector>

// How large the elements of a tensor are, and which slices of it are much smaller than the rest.
namespace culprit::detail {

struct sampled_element {
  double size;
  std::int64_t index;
};

using sample_storage = std::array<sampled_element, sample_size>;

/// The finite elements of a sample that are not zero, from the smallest up.
std::span<sampled_element> sorted_sample(const tensor_view& view, const auto& measure, sample_storage& storage) {
  std::size_t count = 0;
  sample_magnitudes(view, measure, [&](std::int64_t index, double size) {
    if (is_finite({size}) && size > 0) storage[count++] = {size, index};
  });
  const std::span<sampled_element> out(storage.data(), count);
  std::sort(out.begin(), out.end(), [](const auto& x, const auto& y) { return x.size < y.size; });
  return out;
}

inline double root_mean_square(std::span<const sampled_element> some) {
  scaled_sum squares;
  for (const sampled_element& one : some) squares.add_product(one.size, one.size);
  return ratio(square_root(squares), {std::sqrt(static_cast<double>(some.size()))});
}

/// How many of a sorted sample are no mask. A mask, such as -9999 or -1e9, is large, and either nearly one
/// value or further from the rest than chance would put it.
inline std::size_t count_unmasked(std::span<const sampled_element> sorted) {
  constexpr double least_mask = 64, least_gap = 8;
  for (std::size_t below = 0; below < sorted.size(); ++below) {
    const double size = sorted[below].size;
    if (size < least_mask) continue;
    const std::size_t middle = (below + sorted.size()) / 2;
    const bool is_one_value = middle > below && sorted[middle].size < 1.01 * size;
    if (below == 0 && is_one_value) return 0;
    const double gap = below == 0 ? 1 : size / sorted[below - 1].size;
    if (gap >= least_gap && (is_one_value || std::pow(gap, static_cast<double>(below)) >= 1e4)) return below;
  }
  return sorted.size();
}

inline double typical_magnitude(std::span<const sampled_element> sorted, bool is_whole_tensor) {
  require(!sorted.empty(), "a sample");
  const std::span<const sampled_element> ordinary = sorted.first(count_unmasked(sorted));
  if (ordinary.empty()) return 1;
  // So few, between masks, say little about those that the sample missed.
  const bool is_guess = !is_whole_tensor && ordinary.size() < 8 && ordinary.size() < sorted.size();
  return (std::max)(root_mean_square(ordinary), is_guess ? 1.0 : 0.0);
}

/// The largest power of two of which each is a multiple. Small results of a subtraction lie on the grid of
/// its terms, as do those of a sigmoid that is computed as a half plus something.
inline double grid_of(std::span<const sampled_element> some) {
  double finest = infinity;
  for (const sampled_element& one : some) {
    int exponent = 0;
    const auto digits = static_cast<std::uint64_t>(std::ldexp(std::frexp(one.size, &exponent), 53));
    finest = (std::min)(finest, std::ldexp(1.0, exponent - 53 + std::countr_zero(digits)));
  }
  return finest;
}

struct quiet_slice : axis_range {
  double typical;
};

/// The ranges in which all of the sample is far below `typical`, and for more elements than chance explains.
inline std::vector<quiet_slice> quiet_slices(std::span<sampled_element> sample, const dims& shape, double typical) {
  if (sample.empty()) return {};
  const auto is_quiet = [&](const sampled_element& one) { return one.size < typical / 8; };
  const auto count = static_cast<double>(sample.size());
  const double quiet_share = static_cast<double>(std::count_if(sample.begin(), sample.end(), is_quiet)) / count;
  std::vector<quiet_slice> out;
  std::int64_t step = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; step *= shape[axis]) {
    const auto place = [&](const sampled_element& one) { return one.index / step % shape[axis]; };
    std::sort(sample.begin(), sample.end(), [&](const auto& x, const auto& y) { return place(x) < place(y); });
    const auto consider = [&](std::span<const sampled_element> run) {
      if (run.empty()) return;
      const double own = root_mean_square(run), chance = count < 64 ? 2 * own / typical : quiet_share;
      if (count * std::pow(chance, static_cast<double>(run.size())) < 0.01)
        out.push_back({{axis, place(run.front()), place(run.back()) + 1}, own});
    };
    auto start = sample.begin();
    for (auto from = sample.begin(); from != sample.end();) {
      const auto to = std::find_if(from, sample.end(), [&](const auto& one) { return place(one) != place(*from); });
      if (!std::all_of(from, to, is_quiet)) consider({std::exchange(start, to), from});
      from = to;
    }
    consider({start, sample.end()});
  }
  return out;
}

inline tensor_view slice_of(const tensor_view& whole, const axis_range& range) {
  tensor_view out = whole;
  out.strides = strides_of(whole);
  out.data = element_at(whole, range.begin * out.strides[range.axis]);
  out.shape[range.axis] = range.end - range.begin;
  return out;
}

}  // namespace culprit::detail
