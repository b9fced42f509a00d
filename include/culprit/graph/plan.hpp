#pragma once

#include <culprit/graph/detail/units.hpp>
#include <culprit/graph/split.hpp>
#include <optional>
#include <string>
#include <vector>

namespace culprit {

enum class side : std::uint8_t { reference, candidate };

constexpr std::string_view to_string(side s) { return s == side::reference ? "reference" : "candidate"; }

/// Says which backend runs which ops.
struct fallback_plan {
  struct part {
    std::string tag;
    side backend;
    std::vector<node_id> ops;
  };

  std::vector<part> parts;  ///< in the order in which they run

  [[nodiscard]] std::vector<node_id> ops_on(side backend) const {
    std::vector<node_id> out;
    for (const part& p : parts) {
      if (p.backend == backend) detail::append(out, p.ops);
    }
    detail::sort_unique(out);
    return out;
  }
};

/// Cuts the graph that the plan was made for into the plan's parts.
template <graph G>
split<G> split_by_tags(const G& g, const fallback_plan& plan) {
  split<G> out{indexed_graph<G>(g)};
  const graph_index& index = out.whole.index();
  std::vector<std::size_t> numbers(index.node_count(), SIZE_MAX);
  for (std::size_t i = 0; i < plan.parts.size(); ++i) {
    for (const node_id n : plan.parts[i].ops) {
      if (to_index(n) >= numbers.size()) throw bad_input("the plan is for a larger graph than this one");
      numbers[to_index(n)] = i;
    }
  }
  auto members = detail::members_of_parts(index, plan.parts.size(), [&](node_id n) {
    if (numbers[to_index(n)] != SIZE_MAX) return numbers[to_index(n)];
    throw split_error(split_error::cause::untagged,
                      "op " + detail::quote(index.name(n)) + " is in no part of the plan");
  });
  for (std::size_t i = 0; i < members.size(); ++i) out.add(plan.parts[i].tag, std::move(members[i]));
  return out;
}

namespace detail {

inline void tag_parts(fallback_plan& plan) {
  for (std::size_t i = 0; i < plan.parts.size(); ++i)
    plan.parts[i].tag = std::string(to_string(plan.parts[i].backend)) + '_' + std::to_string(i);
}

/// Puts `healed` on the reference, with as few parts on the candidate as the edges allow.
inline fallback_plan plan_healing(const unit_graph& units, std::span<const unit> healed, bool is_late = false) {
  std::vector<bool> on_reference(units.size());
  for (const unit u : healed) on_reference[u] = true;
  const std::vector<unit_list> stages = alternating_stages(units, on_reference, is_late);
  fallback_plan plan;
  for (std::size_t stage = 0; stage < stages.size(); ++stage) {
    if (stages[stage].empty()) continue;
    const side backend = stage % 2 == 0 ? side::reference : side::candidate;
    plan.parts.push_back({{}, backend, units.ops(stages[stage])});
  }
  if (is_late) std::reverse(plan.parts.begin(), plan.parts.end());
  tag_parts(plan);
  return plan;
}

}  // namespace detail
}  // namespace culprit
