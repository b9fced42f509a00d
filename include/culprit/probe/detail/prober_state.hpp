#pragma once

#include <culprit/probe/detail/healing.hpp>
#include <culprit/probe/detail/oracle.hpp>
#include <range/v3/algorithm/lower_bound.hpp>

namespace culprit {
class prober;
}

namespace culprit::detail {

inline std::vector<node_id> ops_between(const graph_index& graph, const std::optional<std::string>& start,
                                        const std::optional<std::string>& end) {
  const auto ops = graph.ops();
  const auto first = start ? ranges::lower_bound(ops, graph.find_op(*start)) : ops.begin();
  const auto last = end ? ranges::lower_bound(ops, graph.find_op(*end)) + 1 : ops.end();
  if (start && end && first >= last) {
    throw bad_input("the start " + quote(*start) + " comes after the end " + quote(*end) + "; expected graph order");
  }
  return {first, last};
}

/// All that lies behind a prober.
struct prober_state {
  explicit prober_state(problem bound)
      : range(ops_between(*bound.graph, bound.start, bound.end)),
        runs(std::move(bound)),
        cuts(runs),
        healing(runs, cuts) {}

  template <std::same_as<prober> Prober>
  static prober_state& of(const Prober& p) {
    return *p.state_;
  }

  /// A probe of the classic policies, which take only regions that can be cut out in one piece.
  outcome probe(std::span<const node_id> ops, std::span<const node_id> targets, bool all_outputs) {
    auto [members, exposed] = key_of(ops, targets, all_outputs);
    if (members.empty()) throw bad_region("a region is empty; expected at least one op");
    outcome result;
    if (is_reentered(runs.graph(), members)) {
      result.kind = status::invalid;
      result.message = "a path leaves and re-enters the region, so it cannot be cut out";
      result.region = std::make_shared<const region_ids>(cut(runs.graph(), std::move(members), std::move(exposed)));
      return result;
    }
    if (runs.bound().settings.accumulate_error) {
      record once(cut(runs.graph(), std::move(members), std::move(exposed)), accumulated_);
      runs.answer(once);
      const observation& seen = once.seen();
      for (std::size_t i = 0; i < seen.values.size(); ++i)
        accumulated_[seen.result.region->outputs[i]] = seen.values[i];
      result = seen.result;
    } else {
      result = runs.probe({std::move(members), std::move(exposed)}).result();
    }
    if (result.unwanted) result.kind = status::invalid;
    return result;
  }

  [[nodiscard]] region_key key_of(std::span<const node_id> ops, std::span<const node_id> targets,
                                  bool all_outputs) const {
    const graph_index& graph = runs.graph();
    std::vector<node_id> members(ops.begin(), ops.end());
    sort_unique(members);
    for (const node_id n : members) {
      if (to_index(n) >= graph.node_count() || graph.kind(n) != node_kind::op)
        throw bad_region("a region holds a node that is not an op");
    }
    for (const node_id n : targets) {
      if (!ranges::binary_search(members, n)) throw bad_region("a target is outside its region");
    }
    std::vector<value_id> exposed =
        targets.empty() || all_outputs ? region_outputs(graph, members) : observable(graph, targets);
    return {std::move(members), std::move(exposed)};
  }

  std::vector<node_id> widen(std::span<const node_id> ops) {
    if (group_of_.empty()) index_groups();
    std::vector<std::uint32_t> touched;
    for (const node_id n : ops) touched.push_back(group_of_[to_index(n)]);
    sort_unique(touched);
    std::vector<node_id> out(ops.begin(), ops.end());
    for (const std::uint32_t group : touched) {
      if (group != 0) append(out, groups_[group - 1]);
    }
    sort_unique(out);
    return out;
  }

  std::vector<node_id> range;
  oracle runs;
  cut_planner cuts;
  healer healing;

 private:
  void index_groups() {
    groups_ = fusion_groups(runs.graph());
    group_of_.resize(runs.graph().node_count());
    for (std::size_t group = 0; group < groups_.size(); ++group) {
      for (const node_id n : groups_[group]) group_of_[to_index(n)] = static_cast<std::uint32_t>(group + 1);
    }
  }

  value_map accumulated_;
  std::vector<std::vector<node_id>> groups_;
  std::vector<std::uint32_t> group_of_;  // from 1; 0 for none
};

}  // namespace culprit::detail
