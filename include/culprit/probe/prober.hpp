#pragma once

#include <culprit/probe/healing.hpp>
#include <culprit/probe/laboratory.hpp>
#include <optional>
#include <range/v3/algorithm/lower_bound.hpp>
#include <span>
#include <string>
#include <vector>

namespace culprit {
namespace detail {
struct prober_access;
}

/// What a search policy works with. It sees ids, never the user's graph or tensors.
class prober {
 public:
  prober(detail::binding bound, std::vector<node_id> range)
      : lab_(std::move(bound)), healer_(lab_), range_(std::move(range)) {}

  [[nodiscard]] const graph_index& graph() const { return lab_.graph(); }
  [[nodiscard]] const search_settings& settings() const { return lab_.bound().settings; }
  /// The ops from `start` to `end`.
  [[nodiscard]] std::span<const node_id> range() const { return range_; }

  /// Runs `ops` on the candidate and compares the results of `targets`; with none, or with
  /// `all_outputs`, the region's outputs. A known outcome costs no run. Throws bad_region if the
  /// list is empty, or a path leaves it and comes back.
  outcome probe(std::span<const node_id> ops, std::span<const node_id> targets = {}) {
    return probe(ops, targets, settings().all_outputs);
  }

  /// `ops` and every fusion group that they touch.
  std::vector<node_id> widen(std::span<const node_id> ops) {
    if (group_of_.empty()) index_groups();
    std::vector<std::uint32_t> touched;
    for (const node_id n : ops) touched.push_back(group_of_[to_index(n)]);
    detail::sort_unique(touched);
    std::vector<node_id> out(ops.begin(), ops.end());
    for (const std::uint32_t group : touched) {
      if (group != 0) detail::append(out, groups_[group - 1]);
    }
    detail::sort_unique(out);
    return out;
  }

  [[nodiscard]] bool has_exclusion() const { return bool(lab_.bound().exclude); }

  /// What the exclusion function leaves of `ops`.
  [[nodiscard]] std::vector<node_id> remaining(std::span<const node_id> ops, std::ptrdiff_t begin = -1,
                                               std::ptrdiff_t end = -1) const {
    std::vector<node_id> out(ops.begin(), ops.end());
    if (has_exclusion()) lab_.bound().exclude(out, begin, end);
    return out;
  }

 private:
  friend struct detail::prober_access;

  outcome probe(std::span<const node_id> ops, std::span<const node_id> targets, bool all_outputs) {
    std::vector<node_id> members(ops.begin(), ops.end());
    detail::sort_unique(members);
    check_region(members, targets);
    std::vector<value_id> exposed = targets.empty() || all_outputs ? detail::region_outputs(graph(), members)
                                                                   : detail::observable(graph(), targets);
    if (!settings().accumulate_error) return lab_.probe(std::move(members), std::move(exposed)).seen.result;
    const detail::observation seen =
        lab_.observe(detail::cut(graph(), std::move(members), std::move(exposed)), accumulated_);
    for (std::size_t i = 0; i < seen.values.size(); ++i) accumulated_[seen.result.region->outputs[i]] = seen.values[i];
    return seen.result;
  }

  void check_region(std::span<const node_id> ops, std::span<const node_id> targets) const {
    if (ops.empty()) throw bad_region("a region is empty; expected at least one op");
    for (const node_id n : ops) {
      if (to_index(n) >= graph().node_count() || graph().kind(n) != node_kind::op)
        throw bad_region("a region holds a node that is not an op");
    }
    for (const node_id n : targets) {
      if (!ranges::binary_search(ops, n)) throw bad_region("a target is outside its region");
    }
    if (detail::is_reentered(graph(), ops)) {
      throw bad_region("a path leaves and re-enters the region from " + detail::quote(graph().name(ops.front())) +
                       " to " + detail::quote(graph().name(ops.back())) + ", so it cannot be cut out");
    }
  }

  void index_groups() {
    groups_ = fusion_groups(graph());
    group_of_.resize(graph().node_count());
    for (std::size_t group = 0; group < groups_.size(); ++group) {
      for (const node_id n : groups_[group]) group_of_[to_index(n)] = static_cast<std::uint32_t>(group + 1);
    }
  }

  detail::laboratory lab_;
  detail::healer healer_;
  std::vector<node_id> range_;
  detail::value_map accumulated_;
  std::vector<std::vector<node_id>> groups_;
  std::vector<std::uint32_t> group_of_;  // from 1; 0 for none
};

namespace detail {

struct prober_access {
  static laboratory& lab(prober& p) { return p.lab_; }
  static healer& healing(prober& p) { return p.healer_; }
  static outcome probe_every_op(prober& p, std::span<const node_id> ops) { return p.probe(ops, ops, false); }
};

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

}  // namespace detail
}  // namespace culprit
