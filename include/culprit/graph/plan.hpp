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
  const indexed_graph<G> whole(g);
  std::vector<std::string> tags;
  std::vector<const std::string*> tag_of(whole.index().node_count());
  for (const auto& part : plan.parts) {
    tags.push_back(part.tag);
    for (const node_id n : part.ops) {
      if (to_index(n) >= tag_of.size()) throw bad_input("the plan is for a larger graph than this one");
      tag_of[to_index(n)] = &part.tag;
    }
  }
  return detail::split_into(whole, tags, [&](node_id n) {
    return tag_of[to_index(n)] == nullptr ? std::nullopt : std::optional(*tag_of[to_index(n)]);
  });
}

namespace detail {

inline void tag_parts(fallback_plan& plan) {
  for (std::size_t i = 0; i < plan.parts.size(); ++i)
    plan.parts[i].tag = std::string(to_string(plan.parts[i].backend)) + '_' + std::to_string(i);
}

/// Puts `healed` on the reference, with as few parts on the candidate as the edges allow. Each unit runs as
/// early as it can or, if `is_late`, as late, which leaves fewer values to cross between the parts.
inline fallback_plan plan_healing(const unit_graph& units, std::span<const unit> healed, bool is_late = false) {
  std::vector<bool> on_reference(units.size());
  for (const unit u : healed) on_reference[u] = true;
  // Even stages run on the reference and odd ones on the candidate. Late ones are counted from the end.
  std::vector<std::size_t> stage_of(units.size());
  std::vector<unit_list> stages;
  for (std::size_t i = 0; i < units.size(); ++i) {
    const auto u = static_cast<unit>(is_late ? units.size() - 1 - i : i);
    std::size_t stage = 0;
    for (const unit before : is_late ? units.readers(u) : units.sources(u)) stage = std::max(stage, stage_of[before]);
    if ((stage % 2 == 0) != on_reference[u]) ++stage;
    stage_of[u] = stage;
    if (stage >= stages.size()) stages.resize(stage + 1);
    stages[stage].push_back(u);
  }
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
