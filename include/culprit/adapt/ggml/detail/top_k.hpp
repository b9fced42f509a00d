#pragma once

#include <ggml.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

namespace culprit::detail {

/// TOP_K may give a row's indices in any order, and any of several that tie. This rewrites its result so that all
/// right answers are the same: ascending, with the first of those that tie. A row that is no set of indices stays.
inline void settle_ggml_top_k(const ggml_tensor* op, const std::uint8_t* operand, std::span<std::uint8_t> result) {
  const ggml_tensor* source = op->src[0];
  std::vector<std::int32_t> chosen(static_cast<std::size_t>(op->ne[0]));
  const auto extent = [&](std::size_t axis) { return static_cast<std::size_t>(op->ne[axis]); };
  for (std::size_t row = 0; row < extent(1) * extent(2) * extent(3); ++row) {
    const auto start_in = [&](const ggml_tensor* t) {
      return row % extent(1) * t->nb[1] + row / extent(1) % extent(2) * t->nb[2] +
             row / extent(1) / extent(2) * t->nb[3];
    };
    const auto score = [&](std::int32_t index) {
      float out = 0;
      std::memcpy(&out, operand + start_in(source) + static_cast<std::size_t>(index) * source->nb[0], sizeof out);
      return out;
    };
    std::memcpy(chosen.data(), result.data() + start_in(op), op->nb[1]);
    std::ranges::sort(chosen);
    if (chosen.empty() || chosen.front() < 0 || chosen.back() >= source->ne[0] ||
        std::ranges::adjacent_find(chosen) != chosen.end())
      continue;
    if (source->type == GGML_TYPE_F32) {
      const float least = score((std::ranges::min)(chosen, {}, score));
      std::size_t ties = std::erase_if(chosen, [&](std::int32_t index) { return score(index) == least; });
      for (std::int32_t index = 0; ties > 0; ++index) {
        if (score(index) != least) continue;
        chosen.insert(std::ranges::lower_bound(chosen, index), index);
        --ties;
      }
    }
    std::memcpy(result.data() + start_in(op), chosen.data(), op->nb[1]);
  }
}

}  // namespace culprit::detail
