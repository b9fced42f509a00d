#pragma once

#include <culprit/graph/detail/units.hpp>
#include <culprit/graph/split.hpp>

namespace culprit {

enum class placement : std::uint8_t { accelerator, fallback };

namespace detail {

struct placed_ops {
  std::vector<std::pair<placement, std::vector<node_id>>> parts;
  std::size_t fallen_back = 0;
};

/// The parts of one schedule. An accelerator's part that is too small joins its neighbours.
inline placed_ops place(const unit_graph& units, const std::vector<bool>& is_even, placement even, bool is_late,
                        std::size_t least_ops) {
  const std::vector<unit_list> stages = alternating_stages(units, is_even, is_late);
  placed_ops out;
  for (std::size_t i = 0; i < stages.size(); ++i) {
    const std::size_t stage = is_late ? stages.size() - 1 - i : i;
    std::size_t count = 0;
    for (const unit u : stages[stage]) count += units.members(u).size();
    const bool is_accelerated = (stage % 2 == 0) == (even == placement::accelerator) && count >= least_ops;
    const placement where = is_accelerated ? placement::accelerator : placement::fallback;
    if (count > 0 && (out.parts.empty() || out.parts.back().first != where)) out.parts.push_back({where, {}});
    for (const unit u : stages[stage]) append(out.parts.back().second, units.members(u));
    out.fallen_back += is_accelerated ? 0 : count;
  }
  return out;
}

inline placed_ops best_placement(const graph_index& graph, const std::function<bool(node_id)>& supports,
                                 std::size_t least_ops) {
  const unit_graph units(graph);
  std::vector<bool> is_even(units.size());
  for (unit u = 0; u < units.size(); ++u) is_even[u] = ranges::all_of(units.members(u), supports);
  std::optional<placed_ops> best;
  for (const placement even : {placement::accelerator, placement::fallback}) {
    for (const bool is_late : {false, true}) {
      placed_ops next = place(units, is_even, even, is_late, least_ops);
      if (!best || std::pair(next.fallen_back, next.parts.size()) < std::pair(best->fallen_back, best->parts.size()))
        best = std::move(next);
    }
    is_even.flip();
  }
  for (auto& part : best->parts) sort_unique(part.second);
  return std::move(*best);
}

}  // namespace detail

/// Cuts a graph into parts that run in turn on an accelerator and on its fallback. The accelerator gets each fusion
/// group or other op that it `supports` whole, in the fewest parts. Its parts of under `least_ops` ops then fall back
/// too.
template <graph G, std::predicate<const node_of<G>&> Supports, fusion_rule<G> Rule = fusion::required>
split<G, placement> partition(const G& g, const Supports& supports, std::size_t least_ops = 1, const Rule& joins = {}) {
  split<G, placement> out{indexed_graph<G>(g, joins)};
  const auto is_supported = [&](node_id n) -> bool { return supports(out.whole.handle(n)); };
  detail::placed_ops best = detail::best_placement(out.whole.index(), is_supported, least_ops);
  for (auto& [where, ops] : best.parts) out.add(where, std::move(ops));
  return out;
}

/// A part for each fusion group and each other op, under the name of its last op.
template <graph G, fusion_rule<G> Rule = fusion::required>
split<G> split_by_ops(const G& g, const Rule& joins = {}) {
  split<G> out{indexed_graph<G>(g, joins)};
  const detail::unit_graph units(out.whole.index());
  for (detail::unit u = 0; u < units.size(); ++u)
    out.add(out.whole.index().name(units.members(u).back()), units.ops({&u, 1}));
  return out;
}

}  // namespace culprit
