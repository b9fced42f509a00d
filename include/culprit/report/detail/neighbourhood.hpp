#pragma once

#include <culprit/search/report.hpp>
#include <set>
#include <vector>

namespace culprit::detail {

enum class role : std::uint8_t { bystander, source, harmless, healed, blamed };

inline std::vector<role> plain_roles(const graph_index& graph) {
  std::vector<role> out(graph.node_count(), role::source);
  for (const node_id n : graph.ops()) out[to_index(n)] = role::bystander;
  return out;
}

/// By node.
inline std::vector<role> roles_in(const report& r) {
  std::vector<role> out = plain_roles(*r.graph);
  for (const error_source& source : r.harmless) out[to_index(source.node)] = role::harmless;
  if (r.healed && r.healed->passed()) {
    for (const node_id n : r.plan.ops_on(side::reference)) out[to_index(n)] = role::healed;
  }
  for (const finding& found : r.culprits) {
    for (const node_id n : found.nodes) out[to_index(n)] = role::blamed;
  }
  return out;
}

/// The nodes nearest to `centre`, in graph order. Of constants, only its own.
inline std::vector<node_id> neighbourhood(const graph_index& graph, std::span<const node_id> centre, std::size_t steps,
                                          std::size_t most) {
  std::set<node_id> chosen;
  std::vector<node_id> rim;
  const auto add = [&](node_id n) {
    if (chosen.size() < most && chosen.insert(n).second) rim.push_back(n);
  };
  for (const node_id n : centre) add(n);
  for (std::size_t step = 0; step < steps && !rim.empty(); ++step) {
    for (const node_id n : std::exchange(rim, {})) {
      for (const value_id v : graph.inputs(n)) {
        if (step == 0 || graph.kind(graph.producer(v)) != node_kind::constant) add(graph.producer(v));
      }
      if (graph.kind(n) != node_kind::constant) for_each_reader(graph, n, add);
    }
  }
  return {chosen.begin(), chosen.end()};
}

/// The nodes that a report is about, if it has no culprit.
inline std::vector<node_id> suspects_of(const report& r) {
  std::vector<node_id> out;
  for (const error_source& source : first_few(r.drift, 3)) out.push_back(source.node);
  if (r.smallest_failing) append(out, first_few(r.smallest_failing->region->ops, 12));
  return out;
}

}  // namespace culprit::detail
