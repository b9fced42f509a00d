#pragma once

#include <array>
#include <culprit/graph/detail/units.hpp>
#include <span>
#include <vector>

namespace culprit::detail {

/// The positions of at most three stretches whose weights, less `price` for each position, add up to the most.
inline std::vector<std::size_t> richest_stretches(std::span<const double> weights, double price) {
  // A walk goes through the states in order. In the odd ones it is inside a stretch.
  constexpr std::size_t states = 7;
  std::array<double, states> best{};
  std::vector<std::array<std::uint8_t, states>> came_from(weights.size());
  for (std::size_t at = 0; at < weights.size(); ++at) {
    for (std::size_t state = states; state-- > 0;) {
      const std::size_t from = state > 0 && best[state - 1] >= best[state] ? state - 1 : state;
      came_from[at][state] = static_cast<std::uint8_t>(from);
      best[state] = best[from] + (state % 2 == 1 ? weights[at] - price : 0);
    }
  }
  std::vector<std::size_t> out;
  auto state = static_cast<std::size_t>(std::max_element(best.begin(), best.end()) - best.begin());
  for (std::size_t at = weights.size(); at-- > 0; state = came_from[at][state]) {
    if (state % 2 == 1) out.push_back(at);
  }
  std::reverse(out.begin(), out.end());
  return out;
}

/// Such stretches of at least `length` positions in all, and as few more as a price can bring about.
inline std::vector<std::size_t> stretches_of_length(std::span<const double> weights, std::size_t length) {
  double low = -1, high = 1;
  for (int round = 0; round < 40; ++round) {
    const double middle = (low + high) / 2;
    (richest_stretches(weights, middle).size() >= length ? low : high) = middle;
  }
  return richest_stretches(weights, low);
}

}  // namespace culprit::detail
