#pragma once

#include <culprit/graph/fusion.hpp>
#include <culprit/graph/index.hpp>
#include <limits>
#include <numeric>
#include <ranges>
#include <span>
#include <vector>

namespace culprit::detail {

using unit = std::uint32_t;
using unit_list = std::vector<unit>;

inline unit_list flagged(const std::vector<bool>& flags) {
  unit_list out;
  for (unit u = 0; u < flags.size(); ++u) {
    if (flags[u]) out.push_back(u);
  }
  return out;
}

/// The graph cut into the smallest pieces that can run apart: single ops and fusion groups,
/// numbered in topological order. Groups that feed each other become one unit.
class unit_graph {
 public:
  explicit unit_graph(const graph_index& graph) : unit_of_(graph.node_count()) {
    const auto groups = fusion_groups(graph);
    std::iota(unit_of_.begin(), unit_of_.end(), 0U);
    for (const auto& group : groups) {
      for (const node_id n : group) unit_of_[to_index(n)] = static_cast<unit>(group.front());
    }
    link(graph, graph.node_count());
    const std::size_t count = number_components(graph);
    link(graph, count);
    members_ = list_table<node_id>::grouped(count, [&](const auto& emit) {
      for (const node_id n : graph.ops()) emit(of(n), n);
    });
  }

  [[nodiscard]] std::size_t size() const { return members_.size(); }
  [[nodiscard]] unit of(node_id op) const { return unit_of_[to_index(op)]; }
  [[nodiscard]] std::span<const node_id> members(unit u) const { return members_[u]; }
  [[nodiscard]] std::span<const unit> sources(unit u) const { return sources_[u]; }
  [[nodiscard]] std::span<const unit> readers(unit u) const { return readers_[u]; }

  [[nodiscard]] std::vector<node_id> ops(std::span<const unit> units) const {
    std::vector<node_id> out;
    for (const unit u : units) append(out, members(u));
    sort_unique(out);
    return out;
  }

  [[nodiscard]] unit_list touched_by(std::span<const node_id> ops) const {
    unit_list out;
    for (const node_id n : ops) out.push_back(of(n));
    sort_unique(out);
    return out;
  }

  /// `from` and all that it depends on, as a flag for each unit.
  [[nodiscard]] std::vector<bool> upstream(std::span<const unit> from) const { return reach(from, sources_); }
  [[nodiscard]] std::vector<bool> downstream(std::span<const unit> from) const { return reach(from, readers_); }

 private:
  [[nodiscard]] std::vector<bool> reach(std::span<const unit> from, const list_table<unit>& edges) const {
    std::vector<bool> reached(size());
    unit_list pending(from.begin(), from.end());
    while (!pending.empty()) {
      const unit u = pending.back();
      pending.pop_back();
      if (reached[u]) continue;
      reached[u] = true;
      for (const unit next : edges[u]) {
        if (!reached[next]) pending.push_back(next);
      }
    }
    return reached;
  }

  void link(const graph_index& graph, std::size_t count) {
    const auto for_each_edge = [&](const auto& emit) {
      for (const node_id n : graph.ops()) {
        for_each_source(graph, n, [&](node_id source) {
          if (of(source) != of(n)) emit(of(n), of(source));
        });
      }
    };
    sources_ = list_table<unit>::grouped(count, for_each_edge);
    readers_ = list_table<unit>::grouped(
        count, [&](const auto& emit) { for_each_edge([&](unit to, unit from) { emit(from, to); }); });
  }

  /// Each unit after its sources, as far as cycles allow, and otherwise in graph order.
  [[nodiscard]] unit_list finishing_order(const graph_index& graph) const {
    unit_list order;
    std::vector<bool> seen(unit_of_.size());
    std::vector<std::pair<unit, std::size_t>> path;
    const auto enter = [&](unit u) {
      if (!seen[u]) path.emplace_back(u, 0);
      seen[u] = true;
    };
    for (const node_id n : graph.ops()) {
      enter(of(n));
      while (!path.empty()) {
        auto& [u, next] = path.back();
        if (next < sources(u).size()) {
          enter(sources(u)[next++]);
        } else {
          order.push_back(u);
          path.pop_back();
        }
      }
    }
    return order;
  }

  /// Kosaraju's algorithm, which meets the components last first.
  std::size_t number_components(const graph_index& graph) {
    constexpr unit none = (std::numeric_limits<unit>::max)();
    const unit_list order = finishing_order(graph);
    unit_list component(unit_of_.size(), none);
    unit_list pending;
    unit count = 0;
    for (const unit root : order | std::views::reverse) {
      if (component[root] != none) continue;
      pending.push_back(root);
      while (!pending.empty()) {
        const unit u = pending.back();
        pending.pop_back();
        if (component[u] != none) continue;
        component[u] = count;
        append(pending, readers(u));
      }
      ++count;
    }
    for (const node_id n : graph.ops()) unit_of_[to_index(n)] = count - 1 - component[of(n)];
    return count;
  }

  unit_list unit_of_;
  list_table<node_id> members_;
  list_table<unit> sources_, readers_;
};

/// The fewest stages in which the units can run, if the flagged ones run in the even stages and the others in the odd.
/// Each unit runs as early as it can or, if `is_late`, as late, which leaves fewer values to cross between the stages.
/// Late stages are counted from the end.
inline std::vector<unit_list> alternating_stages(const unit_graph& units, const std::vector<bool>& is_even,
                                                 bool is_late) {
  std::vector<std::size_t> stage_of(units.size());
  std::vector<unit_list> stages;
  for (std::size_t i = 0; i < units.size(); ++i) {
    const auto u = static_cast<unit>(is_late ? units.size() - 1 - i : i);
    std::size_t stage = 0;
    for (const unit before : is_late ? units.readers(u) : units.sources(u)) stage = (std::max)(stage, stage_of[before]);
    if ((stage % 2 == 0) != is_even[u]) ++stage;
    stage_of[u] = stage;
    if (stage >= stages.size()) stages.resize(stage + 1);
    stages[stage].push_back(u);
  }
  return stages;
}

}  // namespace culprit::detail
