#pragma once

#include <culprit/probe/detail/pieces.hpp>

namespace culprit::detail {

runner sparing_ops(std::shared_ptr<const graph_index> graph, std::vector<node_id> spared, runner reference,
                   runner candidate) {
  if (spared.empty()) return candidate;
  return [graph = std::move(graph), spared = std::move(spared), reference = std::move(reference),
          candidate = std::move(candidate)](const region_ids& region, std::span<const any_value> inputs) {
    const auto is_spared = [&](node_id n) { return ranges::binary_search(spared, n); };
    if (!ranges::any_of(region.ops, is_spared)) return candidate(region, inputs);
    std::vector<std::vector<node_id>> pieces;
    for (const node_id n : region.ops) {
      if (pieces.empty() || is_spared(pieces.back().back()) != is_spared(n)) pieces.emplace_back();
      pieces.back().push_back(n);
    }
    return *run_in_pieces(*graph, region, inputs, pieces, [&](const region_ids& piece, std::span<const any_value> fed) {
      return std::optional((is_spared(piece.ops.front()) ? reference : candidate)(piece, fed));
    });
  };
}

}  // namespace culprit::detail
