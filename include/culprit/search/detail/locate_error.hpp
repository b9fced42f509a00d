#pragma once

#include <culprit/search/detail/cost_model.hpp>
#include <culprit/search/detail/lead.hpp>
#include <culprit/search/detail/locate_by_cones.hpp>
#include <culprit/search/detail/size_limit.hpp>

// For an error, a crash or a hang, where a probe tells one bit.
namespace culprit::detail {

/// Units that the message names, if one of the first few fails alone.
inline std::optional<failing_set> locate_by_message(const lead& given) {
  const symptom& followed = given.followed;
  std::size_t left = thrift::misses;
  for (const unit u : given.scope) {
    if (!ranges::any_of(followed.runs().units().members(u),
                        [&](node_id n) { return mentions(given.message, followed.runs().graph(), n); }))
      continue;
    if (auto alone = followed.test({u})) return alone;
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

/// Bisects the scope.
inline std::optional<failing_set> locate_error(const lead& given) {
  const symptom& followed = given.followed;
  const unit_list& scope = given.scope;
  oracle& runs = followed.runs();
  const cost_model cost(followed.kind());
  const auto first_of = [&](std::span<const unit> suspects) { return suspects.first(cost.share_of(suspects.size())); };
  const auto window_of = [&](std::span<const unit> chosen) {
    const unit_list cleared(scope.begin(), std::lower_bound(scope.begin(), scope.end(), chosen.front()));
    return with_near_sources(runs.units(), chosen, cleared);
  };

  // Bet on a few nodes near each other: when the first share passes, the rest is not tried.
  unit_list failing = scope;
  std::span<const unit> suspects = scope;
  while (suspects.size() > 1) {
    std::vector<std::span<const unit>> next{suspects};
    for (std::size_t i = 0; next.size() < runs.bound().settings.jobs && i < next.size(); ++i) {
      for (const auto part : {first_of(next[i]), next[i].subspan(first_of(next[i]).size())}) {
        if (part.size() > 1) next.push_back(part);
      }
    }
    followed.look_ahead(next.size(), [&](std::size_t i) { return window_of(first_of(next[i])); });
    runs.narrow_to(suspects.size());
    unit_list window = window_of(first_of(suspects));
    const record& known = followed.probe(window);
    const answer said = followed.answer_of(known);
    if (said == answer::refused) return locate_by_cones(followed, failing);
    if (said == answer::other_failure && given.turns_to(known)) return failing_set{std::move(window), &known};
    if (said == answer::fails) failing = std::move(window);
    suspects = said == answer::fails ? first_of(suspects) : suspects.subspan(first_of(suspects).size());
  }
  if (auto alone = followed.test({suspects.front()})) return alone;
  if (const auto nearby = followed.test(window_of(suspects))) return narrow_back(followed, *nearby);

  const auto whole = followed.test(failing, runs.flaky_passes);
  if (!whole) return std::nullopt;
  followed.recheck(*whole);
  auto prefix = shortest_prefix(followed, failing, 0);
  if (!prefix ||
      (prefix->units.size() > sound::largest_group && fails_for_its_size(followed, *prefix, prefix->units.back())))
    return prefix;
  return narrow_back(followed, *prefix);
}

}  // namespace culprit::detail
