#pragma once

#include <culprit/graph/indexed_graph.hpp>
#include <range/v3/algorithm/any_of.hpp>
#include <span>
#include <unordered_set>
#include <utility>
#include <vector>

namespace culprit {

/// A region on dense ids.
struct region_ids {
  std::vector<node_id> ops;        ///< in topological order
  std::vector<node_id> constants;  ///< those that the ops need, in topological order
  std::vector<value_id> inputs;    ///< what enters, once each, by first use
  std::vector<value_id> outputs;   ///< what is exposed

  bool operator==(const region_ids&) const = default;
};

namespace detail {

inline void add_constants_behind(const graph_index& graph, std::vector<node_id>& constants) {
  for (std::size_t i = 0; i < constants.size(); ++i) {
    for (const value_id v : graph.inputs(constants[i])) constants.push_back(graph.producer(v));
  }
  sort_unique(constants);
}

/// Cuts out `ops`, which must be sorted and need not be contiguous.
inline region_ids cut(const graph_index& graph, std::vector<node_id> ops, std::vector<value_id> exposed) {
  region_ids out{.ops = std::move(ops), .constants = {}, .inputs = {}, .outputs = std::move(exposed)};
  const node_set members(out.ops);
  std::unordered_set<value_id> entering;
  for (const node_id n : out.ops) {
    for (const value_id v : graph.inputs(n)) {
      const node_id source = graph.producer(v);
      if (graph.kind(source) == node_kind::constant) {
        out.constants.push_back(source);
      } else if (!members.contains(source) && entering.insert(v).second) {
        out.inputs.push_back(v);
      }
    }
  }
  add_constants_behind(graph, out.constants);
  return out;
}

/// As `cut`, where what is exposed may also be a constant.
inline region_ids cut_with_constants(const graph_index& graph, std::vector<node_id> ops,
                                     std::vector<value_id> exposed) {
  region_ids out = cut(graph, std::move(ops), std::move(exposed));
  for (const value_id v : out.outputs) {
    if (graph.kind(graph.producer(v)) == node_kind::constant) out.constants.push_back(graph.producer(v));
  }
  add_constants_behind(graph, out.constants);
  return out;
}

/// The whole graph, with its inputs and outputs in their own order.
inline region_ids whole_region(const graph_index& graph) {
  region_ids all = cut_with_constants(graph, {graph.ops().begin(), graph.ops().end()},
                                      {graph.outputs().begin(), graph.outputs().end()});
  all.inputs.assign(graph.inputs().begin(), graph.inputs().end());
  return all;
}

/// The results of `ops` that the graph returns or that an outside op reads.
inline std::vector<value_id> region_outputs(const graph_index& graph, std::span<const node_id> ops) {
  const node_set members(ops);
  const auto outside = [&](node_id reader) { return !members.contains(reader); };
  std::vector<value_id> out;
  for (const node_id n : ops) {
    for (const value_id v : graph.outputs(n)) {
      if (graph.is_returned(v) || ranges::any_of(graph.readers(v), outside)) out.push_back(v);
    }
  }
  return out;
}

/// The results worth looking at. An optional result that nobody uses is left out, because asking
/// for it changes what a backend runs; a dead op keeps all of its own.
inline void add_observable(const graph_index& graph, node_id n, std::vector<value_id>& out) {
  const std::size_t before = out.size();
  for (const value_id v : graph.outputs(n)) {
    if (graph.is_returned(v) || !graph.readers(v).empty()) out.push_back(v);
  }
  if (out.size() == before) append(out, graph.outputs(n));
}

inline std::vector<value_id> observable(const graph_index& graph, std::span<const node_id> ops) {
  std::vector<value_id> out;
  for (const node_id n : ops) add_observable(graph, n, out);
  return out;
}

/// The same region, with its other results exposed after its own outputs.
inline region_ids fully_exposed(const graph_index& graph, region_ids region) {
  const std::unordered_set<value_id> exposed(region.outputs.begin(), region.outputs.end());
  for (const value_id v : observable(graph, region.ops)) {
    if (!exposed.contains(v)) region.outputs.push_back(v);
  }
  return region;
}

/// The least that keeps every op alive, and so leaves a compiler free to fuse.
inline std::vector<value_id> sinks(const graph_index& graph, std::span<const node_id> ops) {
  const node_set members(ops);
  const auto inside = [&](node_id reader) { return members.contains(reader); };
  std::vector<value_id> out = observable(graph, ops);
  std::erase_if(out, [&](value_id v) { return !graph.is_returned(v) && ranges::any_of(graph.readers(v), inside); });
  return out;
}

inline std::vector<bool> overwritten_outputs(const graph_index& graph, const region_ids& ids) {
  std::unordered_map<std::size_t, node_id> last_write;
  for (const node_id n : ids.ops) {
    for (const value_id v : graph.overwrites(n)) last_write[graph.storage(v)] = n;
  }
  std::vector<bool> out;
  for (const value_id v : ids.outputs) {
    const auto write = last_write.find(graph.storage(v));
    out.push_back(write != last_write.end() && write->second > graph.producer(v) && !graph.is_returned(v));
  }
  return out;
}

/// Whether a path leaves the sorted `ops` and comes back.
inline bool is_reentered(const graph_index& graph, std::span<const node_id> ops) {
  const node_set members(ops);
  std::unordered_set<node_id> seen;
  std::vector<node_id> pending(ops.begin(), ops.end());
  bool reentered = false;
  while (!pending.empty() && !reentered) {
    const node_id n = pending.back();
    pending.pop_back();
    for_each_reader(graph, n, [&](node_id reader) {
      if (members.contains(reader)) {
        reentered = reentered || !members.contains(n);
      } else if (reader < ops.back() && seen.insert(reader).second) {
        pending.push_back(reader);
      }
    });
  }
  return reentered;
}

}  // namespace detail

/// What a backend compiles: some ops of a graph, in the user's own handles.
template <graph G>
class region {
 public:
  region(indexed_graph<G> whole, region_ids ids)
      : whole_(std::move(whole)),
        ids_(std::move(ids)),
        ops_(whole_.handles(ids_.ops)),
        constants_(whole_.handles(ids_.constants)),
        inputs_(whole_.handles(ids_.inputs)),
        outputs_(whole_.handles(ids_.outputs)) {}

  /// Some ops, in graph order, with the results or constants to expose.
  region(const indexed_graph<G>& whole, std::vector<node_id> ops, std::vector<value_id> exposed)
      : region(whole, detail::cut_with_constants(whole.index(), std::move(ops), std::move(exposed))) {}

  /// The whole graph, with its inputs and outputs in their own order.
  explicit region(const indexed_graph<G>& whole) : region(whole, detail::whole_region(whole.index())) {}

  [[nodiscard]] const G& graph() const { return whole_.graph(); }
  /// In an order in which they can run.
  [[nodiscard]] const std::vector<node_of<G>>& ops() const { return ops_; }
  /// They are not among the inputs: the backend takes their values from the graph.
  [[nodiscard]] const std::vector<node_of<G>>& constants() const { return constants_; }
  /// The executable's arguments.
  [[nodiscard]] const std::vector<value_of<G>>& inputs() const { return inputs_; }
  /// The executable's results.
  [[nodiscard]] const std::vector<value_of<G>>& outputs() const { return outputs_; }

  /// For each output, whether a later op here writes to its memory, so that the backend must copy it
  /// when it is made. A value that the graph returns is wanted as it is at the end.
  [[nodiscard]] std::vector<bool> overwritten_outputs() const {
    return detail::overwritten_outputs(whole_.index(), ids_);
  }

  [[nodiscard]] const indexed_graph<G>& whole() const { return whole_; }
  [[nodiscard]] const region_ids& ids() const { return ids_; }

 private:
  indexed_graph<G> whole_;
  region_ids ids_;
  std::vector<node_of<G>> ops_, constants_;
  std::vector<value_of<G>> inputs_, outputs_;
};

}  // namespace culprit
