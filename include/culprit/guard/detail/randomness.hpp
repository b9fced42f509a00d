#pragma once

#include <culprit/graph/detail/units.hpp>
#include <culprit/guard/state.hpp>
#include <culprit/probe/detail/pieces.hpp>
#include <culprit/problem.hpp>
#include <memory>
#include <vector>

// Every run starts from the same random state, but the second random op of a graph is the first of some
// region. So no run may hold two: each random op then draws the same numbers wherever the cuts fall.
namespace culprit::detail {

/// The units that change the state, or give two results. `reference` must not put the state back.
inline std::vector<bool> random_units(const problem& bound, const unit_graph& units, const runner& reference,
                                      const std::vector<guarded_state>& state) {
  const graph_index& graph = *bound.graph;
  std::vector<bool> is_random(units.size());
  value_map values;
  for (std::size_t i = 0; i < bound.inputs.size(); ++i) values[graph.inputs()[i]] = bound.inputs[i];
  for (unit u = 0; u < units.size(); ++u) {
    const auto ops = units.members(u);
    const region_ids region = cut(graph, {ops.begin(), ops.end()}, observable(graph, ops));
    std::vector<any_value> inputs;
    for (const value_id v : region.inputs) inputs.push_back(values.at(v));
    const saved_state before(state);
    const std::vector<any_value> first = reference(region, inputs), second = reference(region, inputs);
    is_random[u] = before.has_changed();
    for (std::size_t i = 0; i < first.size(); ++i) {
      comparison figures;
      if (!bound.judge(region.outputs[i], 0, first[i], second[i], figures).identical) is_random[u] = true;
      values[region.outputs[i]] = first[i];
    }
  }
  return is_random;
}

/// Makes both backends run a region in pieces, with a random unit in each. False if the graph has none.
inline bool split_at_random_ops(problem& bound, const runner& plain_reference,
                                const std::vector<guarded_state>& state) {
  if (state.empty()) return false;
  const auto units = std::make_shared<const unit_graph>(*bound.graph);
  const auto is_random = preserving(state, [&] { return random_units(bound, *units, plain_reference, state); });
  for (runner* backend : {&bound.reference, &bound.candidate}) {
    *backend = [=, graph = bound.graph, whole = *backend](const region_ids& region, std::span<const any_value> inputs) {
      const node_set members(region.ops);
      std::vector<std::vector<node_id>> pieces(1);
      bool draws = false;
      for (const unit u : units->touched_by(region.ops)) {
        if (is_random[u] && std::exchange(draws, true)) pieces.emplace_back();
        std::ranges::copy_if(units->members(u), std::back_inserter(pieces.back()),
                             [&](node_id n) { return members.contains(n); });
      }
      if (pieces.size() == 1) return whole(region, inputs);
      for (auto& ops : pieces) sort_unique(ops);
      return *run_in_pieces(
          *graph, region, inputs, pieces,
          [&](const region_ids& piece, std::span<const any_value> fed) { return std::optional(whole(piece, fed)); });
    };
  }
  return !flagged(is_random).empty();
}

}  // namespace culprit::detail
