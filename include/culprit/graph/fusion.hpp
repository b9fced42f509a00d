#pragma once

#include <culprit/graph/indexed_graph.hpp>
#include <functional>
#include <queue>
#include <range/v3/algorithm/all_of.hpp>
#include <range/v3/algorithm/any_of.hpp>
#include <utility>
#include <vector>

namespace culprit {
namespace detail {

/// Grows one group at a time. A group that swallows another goes on from where it was, so that a
/// long run of overlapping groups is walked once.
class fusion_finder {
 public:
  explicit fusion_finder(const graph_index& graph)
      : graph_(graph), joined_(graph.node_count()), downstream_(graph.node_count()) {}

  std::vector<std::vector<node_id>> groups() && {
    for (const node_id n : graph_.ops()) {
      if ((!graph_.is_tensor(n) || graph_.tied_to(n) != n) && joined_[to_index(n)] == 0) grow_from(n);
    }
    std::erase_if(groups_, [](const auto& group) { return group.empty(); });
    for (auto& group : groups_) sort_unique(group);
    sort_by(groups_, [](const auto& group) { return to_index(group.front()); });
    return std::move(groups_);
  }

 private:
  void grow_from(node_id seed) {
    groups_.emplace_back();
    current_ = static_cast<std::uint32_t>(groups_.size());
    last_ = seed;
    frontier_ = {};
    pending_.push_back(seed);
    while (!pending_.empty() || (!frontier_.empty() && frontier_.top() < last_)) {
      if (pending_.empty()) {
        const node_id n = frontier_.top();
        frontier_.pop();
        walk_past(n);
      } else {
        const node_id n = pending_.back();
        pending_.pop_back();
        join(n);
      }
    }
  }

  void join(node_id n) {
    const std::uint32_t earlier = std::exchange(joined_[to_index(n)], current_);
    if (earlier == current_) return;
    if (earlier != 0) append(pending_, std::exchange(groups_[earlier - 1], {}));
    groups_.back().push_back(n);
    last_ = (std::max)(last_, n);
    pending_.push_back(graph_.tied_to(n));
    for_each_source(graph_, n, [&](node_id source) {
      if (!graph_.is_tensor(source) || downstream_[to_index(source)] == current_) pending_.push_back(source);
    });
    for_each_reader(graph_, n, [&](node_id reader) {
      if (!graph_.is_tensor(n)) pending_.push_back(reader);
      reach(reader);
    });
  }

  void walk_past(node_id n) {
    if (joined_[to_index(n)] == current_) return;
    for_each_reader(graph_, n, [&](node_id reader) {
      if (joined_[to_index(reader)] == current_) pending_.push_back(n);
      reach(reader);
    });
  }

  void reach(node_id n) {
    if (std::exchange(downstream_[to_index(n)], current_) != current_) frontier_.push(n);
  }

  const graph_index& graph_;
  std::vector<std::uint32_t> joined_, downstream_;  // the number of a group, from 1
  std::vector<std::vector<node_id>> groups_;
  std::uint32_t current_ = 0;
  node_id last_{};
  std::vector<node_id> pending_;
  std::priority_queue<node_id, std::vector<node_id>, std::greater<>> frontier_;
};

}  // namespace detail

/// The sets of ops that must stay together because values that are not tensors pass between
/// them, or one reads memory that another overwrote, with every op on a path between two members.
/// Groups are disjoint and sorted.
inline std::vector<std::vector<node_id>> fusion_groups(const graph_index& graph) {
  return detail::fusion_finder(graph).groups();
}

namespace fusion {

/// The default rule. It joins no ops beyond those that no cut can part.
struct required {
  template <graph G>
  bool operator()(const fusion_edge<G>&) const {
    return false;
  }
};

/// Joins each whole chain of these ops, by the `op` trait, in which the next op alone reads the one before.
struct chains {
  chains(std::initializer_list<std::vector<std::string>> listed) : patterns(listed) {}

  template <graph G>
  bool operator()(const fusion_edge<G>& edge) const {
    const auto holds_edge = [&](const std::vector<std::string>& ops) {
      for (std::size_t at = 1; at < ops.size(); ++at) {
        if (starts(edge.index, edge.reader_id, std::span(ops).subspan(at)) &&
            ends(edge.index, edge.source_id, std::span(ops).first(at)))
          return true;
      }
      return false;
    };
    return edge.is_only_reader && ranges::any_of(patterns, holds_edge);
  }

  std::vector<std::vector<std::string>> patterns;

 private:
  static bool starts(const graph_index& graph, std::optional<node_id> n, std::span<const std::string> ops) {
    for (const std::string& op : ops) {
      if (!n || graph.op(*n) != op) return false;
      n = detail::only_reader(graph, *n);
    }
    return true;
  }

  // It recurses no deeper than the pattern is long.
  static bool ends(const graph_index& graph, node_id n, std::span<const std::string> ops) {
    if (graph.op(n) != ops.back()) return false;
    bool holds = ops.size() == 1;
    detail::for_each_source(graph, n, [&](node_id source) {
      holds = holds || (detail::only_reader(graph, source) && ends(graph, source, ops.first(ops.size() - 1)));
    });
    return holds;
  }
};

}  // namespace fusion

template <class Node>
struct fusions {
  std::vector<std::vector<Node>> groups;  ///< those that the accelerator can take whole
  std::vector<Node> accelerated;          ///< its ops, less the members of the other groups
};

/// Fusion groups for an accelerator that supports the ops for which `supports(node)` holds.
template <graph G, std::predicate<const node_of<G>&> Supports, fusion_rule<G> Rule = fusion::required>
fusions<node_of<G>> fusion_groups(const G& g, const Supports& supports, const Rule& joins = {}) {
  const indexed_graph<G> indexed(g, joins);
  std::vector<bool> accelerated(indexed.index().node_count());
  for (const node_id n : indexed.index().ops()) accelerated[to_index(n)] = supports(indexed.handle(n));
  fusions<node_of<G>> out;
  for (const auto& group : fusion_groups(indexed.index())) {
    if (ranges::all_of(group, [&](node_id n) -> bool { return accelerated[to_index(n)]; })) {
      out.groups.push_back(indexed.handles(group));
    } else {
      for (const node_id n : group) accelerated[to_index(n)] = false;
    }
  }
  for (const node_id n : indexed.index().ops()) {
    if (accelerated[to_index(n)]) out.accelerated.push_back(indexed.handle(n));
  }
  return out;
}

template <graph G, class Rule = fusion::required>
  requires(!std::predicate<Rule, const node_of<G>&> && fusion_rule<Rule, G>)
fusions<node_of<G>> fusion_groups(const G& g, const Rule& joins = {}) {
  return fusion_groups(g, [](const node_of<G>&) { return true; }, joins);
}

}  // namespace culprit
