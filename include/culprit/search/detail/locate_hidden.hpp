#pragma once

#include <array>
#include <culprit/search/detail/lead.hpp>
#include <culprit/search/detail/locate_by_cones.hpp>
#include <range/v3/algorithm/reverse.hpp>

// Faults that vanish when every value is exposed: fusion, or the reuse of memory.
namespace culprit::detail {

/// One unit in about every `period`. A value with several readers is seldom fused away.
inline unit_list checkpoints(const unit_graph& graph, const unit_list& scope, std::size_t period, std::size_t first,
                             std::size_t leeway) {
  unit_list out;
  for (std::size_t at = first; at < scope.size(); at += period) {
    std::size_t chosen = at;
    for (std::size_t back = leeway + 1; back-- > 0;) {
      if (back <= at && graph.readers(scope[at - back]).size() > 1) chosen = at - back;
    }
    out.push_back(scope[chosen]);
  }
  return out;
}

/// `wrong` is the first unit that was seen wrong; `right` are units that were seen right.
inline std::optional<failing_set> narrow_window(const symptom& followed, const unit_list& scope, unit wrong,
                                                const unit_list& right) {
  unit_list line = walk_back(followed.runs().units(), scope, wrong, false);
  ranges::reverse(line);
  // What feeds a right value is likely right too, but a branch beside it is not.
  const std::vector<bool> cleared = followed.runs().units().upstream(right);
  const auto known_right = static_cast<std::size_t>(
      std::stable_partition(line.begin(), line.end(), [&](unit u) -> bool { return cleared[u]; }) - line.begin());
  line.push_back(wrong);

  for (std::size_t lookback = 12;; lookback *= 8) {
    const std::size_t start = known_right - (std::min)(known_right, lookback);
    const unit_list window(line.begin() + static_cast<std::ptrdiff_t>(start), line.end());
    if (lookback == 12 || followed.test(window)) {
      if (const auto prefix = shortest_prefix(followed, window, known_right - start))
        return narrow_back(followed, *prefix);
      // The window should have failed: see whether it does so only now and then.
      followed.test(window, followed.runs().flaky_passes);
    }
    if (start == 0) break;
  }
  if (!followed.test(scope)) return std::nullopt;
  const auto prefix = shortest_prefix(followed, scope, 0);
  return prefix ? narrow_back(followed, *prefix) : std::nullopt;
}

/// The smallest set of `scope` that the log shows to fail, if it is small: another search may have left one.
inline std::optional<failing_set> small_failing_set(const symptom& followed, const unit_list& scope) {
  std::optional<failing_set> best;
  for (const auto& [key, known] : followed.runs().log.records()) {
    if (known.endings.empty() || key.first.size() > thrift::small_set || !followed.shows(known.main())) continue;
    unit_list units = followed.runs().units().touched_by(key.first);
    if (units.size() < (best ? best->units.size() : scope.size()) && std::ranges::includes(scope, units) &&
        followed.runs().key_of(units) == key)
      best = {std::move(units), &known};
  }
  return best;
}

/// Guesses the units behind a wrong value that a trace does not show. It exposes only a few values, so that most
/// fusions survive and the first wrong one gives a window.
inline std::optional<failing_set> locate_hidden(const lead& given) {
  const symptom& followed = given.followed;
  const unit_list& scope = given.scope;
  struct spacing {
    std::size_t period, first, leeway;
  };
  oracle& runs = followed.runs();
  if (const auto known = small_failing_set(followed, scope)) return known;
  const std::vector<node_id> ops = runs.units().ops(scope);
  const auto or_by_cones = [&](const std::optional<failing_set>& found) {
    return found || !followed.cuts().has_met_refusal() ? found : locate_by_cones(followed, scope);
  };
  for (const auto [period, first, leeway] : std::array<spacing, 3>{{{8, 7, 2}, {12, 5, 0}, {60, 38, 0}}}) {
    if (scope.size() < 2 * period) break;
    unit_list points = checkpoints(runs.units(), scope, period, first, leeway);
    std::erase_if(points, [&](unit u) {
      return ranges::any_of(given.replay.alone(u).outputs, [&](value_id v) { return followed.cuts().is_to_avoid(v); });
    });
    std::vector<value_id> exposed = sinks(runs.graph(), ops);
    for (const unit u : points) given.replay.add_results(u, exposed);
    sort_unique(exposed);
    const record& known = followed.probe(scope, 1, std::move(exposed));
    if (followed.answer_of(known) == answer::refused) return locate_by_cones(followed, scope);
    const std::optional<unit> wrong = followed.first_wrong(known.seen());
    if (!wrong) continue;
    std::erase_if(points, [&](unit u) { return u >= *wrong; });
    return or_by_cones(narrow_window(followed, scope, *wrong, points));
  }
  const auto whole = followed.test(scope);
  if (!whole) return std::nullopt;
  followed.recheck(*whole);
  if (followed.cuts().has_met_refusal()) return locate_by_cones(followed, scope);
  return narrow_window(followed, scope, followed.first_wrong(whole->probe->seen()).value_or(scope.back()), {});
}

}  // namespace culprit::detail
