#pragma once

#include <culprit/backend/runner.hpp>
#include <optional>
#include <vector>

namespace culprit::detail {

/// Runs a region as several, each fed the results of those before it. `run(piece, inputs)` gives a
/// piece's results, or nothing to stop there.
template <class Run>
std::optional<std::vector<any_value>> run_in_pieces(const graph_index& graph, const region_ids& whole,
                                                    std::span<const any_value> inputs,
                                                    const std::vector<std::vector<node_id>>& pieces, const Run& run) {
  value_map held;
  for (std::size_t i = 0; i < inputs.size(); ++i) held[whole.inputs[i]] = inputs[i];
  const auto gather = [&](std::span<const value_id> ids) {
    std::vector<any_value> out;
    for (const value_id v : ids) out.push_back(held.at(v));
    return out;
  };
  std::vector<value_id> wanted = whole.outputs;
  sort_unique(wanted);
  const node_set in_whole(whole.ops);
  for (const std::vector<node_id>& ops : pieces) {
    const node_set in_piece(ops);
    const auto runs_later = [&](node_id reader) { return in_whole.contains(reader) && !in_piece.contains(reader); };
    std::vector<value_id> exposed;
    for (const node_id n : ops) {
      for (const value_id v : graph.outputs(n)) {
        if (ranges::binary_search(wanted, v) || ranges::any_of(graph.readers(v), runs_later)) exposed.push_back(v);
      }
    }
    if (exposed.empty()) continue;
    const region_ids piece = cut(graph, ops, std::move(exposed));
    std::optional<std::vector<any_value>> results = run(piece, gather(piece.inputs));
    if (!results) return std::nullopt;
    for (std::size_t i = 0; i < results->size(); ++i) held[piece.outputs[i]] = std::move((*results)[i]);
  }
  return gather(whole.outputs);
}

/// A candidate that leaves the sorted `spared` ops to the reference.
CULPRIT_LINKAGE runner sparing_ops(std::shared_ptr<const graph_index> graph, std::vector<node_id> spared,
                                   runner reference, runner candidate);

}  // namespace culprit::detail

#ifndef CULPRIT_COMPILED
#include <culprit/probe/detail/pieces.ipp>
#endif
