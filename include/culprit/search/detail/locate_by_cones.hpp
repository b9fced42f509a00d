#pragma once

#include <culprit/search/detail/narrowing.hpp>
#include <optional>

namespace culprit::detail {

/// A unit and those of `scope` that it depends on. Only its results leave, and nothing enters but what enters `scope`.
inline unit_list cone_of(const unit_graph& graph, std::span<const unit> tips, const unit_list& scope) {
  const std::vector<bool> upstream = graph.upstream(tips);
  unit_list out = scope;
  std::erase_if(out, [&](unit u) { return !upstream[u]; });
  return out;
}

/// Of a sample of `tips`, the one whose cone holds nearest to half of the suspects. Nothing if none parts them.
inline std::optional<unit> most_even_tip(const unit_graph& graph, const unit_list& tips, const unit_list& suspects) {
  constexpr std::size_t sample = 24;
  unit_list among_suspects;
  std::ranges::set_intersection(tips, suspects, std::back_inserter(among_suspects));
  std::optional<unit> best;
  std::size_t best_share = 0;
  for (const unit_list* pool : {&std::as_const(among_suspects), &tips}) {
    for (std::size_t i = 0, count = (std::min)(sample, pool->size()); i < count; ++i) {
      const unit tip = (*pool)[(2 * i + 1) * pool->size() / (2 * count)];
      const std::size_t held = cone_of(graph, {&tip, 1}, suspects).size();
      if ((std::min)(held, suspects.size() - held) <= best_share) continue;
      best_share = (std::min)(held, suspects.size() - held);
      best = tip;
    }
  }
  return best;
}

/// Guesses the failing units on a candidate that refuses many cuts. It bisects with ancestor cones, which
/// have the fewest values on their boundary.
inline std::optional<failing_set> locate_by_cones(const symptom& followed, const unit_list& scope) {
  oracle& runs = followed.runs();
  runs.enter("cutting round refusals");
  std::optional<failing_set> smallest = followed.test(scope);
  if (!smallest) return std::nullopt;
  unit_list suspects = scope, tips = scope;
  for (std::size_t step = 0; step < thrift::cone_probes && suspects.size() > 1; ++step) {
    std::erase_if(tips, [&](unit u) {
      return ranges::any_of(observable(runs.graph(), runs.units().members(u)),
                            [&](value_id v) { return followed.cuts().is_to_avoid(v); });
    });
    const std::optional<unit> tip = most_even_tip(runs.units(), tips, suspects);
    if (!tip) break;
    std::erase(tips, *tip);
    const unit_list cone = cone_of(runs.units(), {&*tip, 1}, scope);
    const auto is_inside = [&](unit u) { return ranges::binary_search(cone, u); };
    const record& known = followed.probe(cone);
    if (followed.answer_of(known) == answer::fails) {
      smallest = {cone, &known};
      std::erase_if(suspects, std::not_fn(is_inside));
      std::erase_if(tips, std::not_fn(is_inside));
    } else if (known.seen().ran()) {
      std::erase_if(suspects, is_inside);
    }
    runs.narrow_to(suspects.size());
  }
  for (const unit u : suspects | std::views::reverse | std::views::take(thrift::singles)) {
    if (const record& alone = followed.probe({u}); followed.answer_of(alone) == answer::fails)
      return failing_set{{u}, &alone};
  }
  return narrow_back(followed, *smallest);
}

}  // namespace culprit::detail
