#pragma once

#include <culprit/search/detail/cost_model.hpp>
#include <culprit/search/detail/locate_by_cones.hpp>
#include <culprit/search/detail/size_limit.hpp>
#include <functional>

// For an error, a crash or a hang, where a probe tells one bit.
namespace culprit::detail {

/// Units that the message names, if one of the first few fails alone.
inline std::optional<failing_set> locate_by_message(const symptom& w, const unit_list& suspects,
                                                    const std::string& message) {
  std::size_t left = 3;
  for (const unit u : suspects) {
    if (!ranges::any_of(w.runs().units().members(u), [&](node_id n) { return mentions(message, w.runs().graph(), n); }))
      continue;
    if (auto alone = w.test({u})) return alone;
    if (--left == 0) break;
  }
  return std::nullopt;
}

/// Some suspects, and the two steps of `cleared` units before them, with which they may have been fused.
inline unit_list with_near_sources(const unit_graph& graph, std::span<const unit> chosen, const unit_list& cleared) {
  unit_list out(chosen.begin(), chosen.end());
  for (std::size_t step = 0, from = 0; step < 2; ++step) {
    for (const std::size_t end = out.size(); from < end; ++from) {
      for (const unit source : graph.sources(out[from])) {
        if (ranges::binary_search(cleared, source)) out.push_back(source);
      }
    }
  }
  sort_unique(out);
  return out;
}

/// Guesses the units behind the failure. A failure of another kind that it meets is offered to `turns_to`,
/// and if that takes it, the result is that one: it may be the cause, and the error only its victim's.
/// Requires: `scope` fails.
inline std::optional<failing_set> locate_error(const symptom& w, const unit_list& scope,
                                               const std::function<bool(const record&)>& turns_to) {
  oracle& o = w.runs();
  const cost_model cost(w.kind());
  const auto first_of = [&](std::span<const unit> suspects) { return suspects.first(cost.share_of(suspects.size())); };
  const auto window_of = [&](std::span<const unit> chosen) {
    const unit_list cleared(scope.begin(), std::lower_bound(scope.begin(), scope.end(), chosen.front()));
    return with_near_sources(o.units(), chosen, cleared);
  };

  // Bet on a few nodes near each other: when the first share passes, the rest is not tried.
  unit_list failing = scope;
  std::span<const unit> suspects = scope;
  while (suspects.size() > 1) {
    std::vector<std::span<const unit>> next{suspects};
    for (std::size_t i = 0; next.size() < o.bound().settings.jobs && i < next.size(); ++i) {
      for (const auto part : {first_of(next[i]), next[i].subspan(first_of(next[i]).size())}) {
        if (part.size() > 1) next.push_back(part);
      }
    }
    w.look_ahead(next.size(), [&](std::size_t i) { return window_of(first_of(next[i])); });
    o.narrow_to(suspects.size());
    unit_list window = window_of(first_of(suspects));
    const record& known = w.probe(window);
    const answer given = w.answer_of(known);
    if (given == answer::refused) return locate_by_cones(w, failing);
    if (given == answer::other_failure && turns_to(known)) return failing_set{std::move(window), &known};
    if (given == answer::fails) failing = std::move(window);
    suspects = given == answer::fails ? first_of(suspects) : suspects.subspan(first_of(suspects).size());
  }
  if (auto alone = w.test({suspects.front()})) return alone;
  if (const auto near = w.test(window_of(suspects))) return narrow_back(w, *near);

  const auto whole = w.test(failing, o.flaky_passes);
  if (!whole) return std::nullopt;
  w.recheck(*whole);
  auto prefix = shortest_prefix(w, failing, 0);
  if (!prefix || (prefix->units.size() > largest_group && fails_for_its_size(w, *prefix, prefix->units.back())))
    return prefix;
  return narrow_back(w, *prefix);
}

}  // namespace culprit::detail
