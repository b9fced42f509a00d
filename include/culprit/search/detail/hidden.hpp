#pragma once

#include <array>
#include <culprit/search/detail/narrowing.hpp>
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
inline std::optional<failing_set> narrow_window(const symptom& w, const unit_list& scope, unit wrong,
                                                const unit_list& right) {
  unit_list line = walk_back(w.lab().units(), scope, wrong, false);
  ranges::reverse(line);
  // What feeds a right value is likely right too, but a branch beside it is not.
  const std::vector<bool> cleared = w.lab().units().upstream(right);
  const auto known_right = static_cast<std::size_t>(
      ranges::stable_partition(line, [&](unit u) -> bool { return cleared[u]; }) - line.begin());
  line.push_back(wrong);

  for (std::size_t lookback = 12;; lookback *= 8) {
    const std::size_t start = known_right - std::min(known_right, lookback);
    const unit_list window(line.begin() + static_cast<std::ptrdiff_t>(start), line.end());
    if (lookback == 12 || w.test(window)) {
      if (const auto prefix = shortest_prefix(w, window, known_right - start)) return narrow_back(w, *prefix);
      // The window should have failed: see whether it does so only now and then.
      w.test(window, w.flaky_passes());
    }
    if (start == 0) break;
  }
  if (!w.test(scope)) return std::nullopt;
  const auto prefix = shortest_prefix(w, scope, 0);
  return prefix ? narrow_back(w, *prefix) : std::nullopt;
}

/// Exposes only a few values, so that most fusions survive and the first wrong one gives a window.
inline std::optional<failing_set> narrow_hidden(const symptom& w, const replayer& tracing, const unit_list& scope) {
  struct spacing {
    std::size_t period, first, leeway;
  };
  oracle& lab = w.lab();
  const std::vector<node_id> ops = lab.units().ops(scope);
  for (const auto [period, first, leeway] : std::array<spacing, 3>{{{8, 7, 2}, {12, 5, 0}, {60, 38, 0}}}) {
    if (scope.size() < 2 * period) break;
    unit_list points = checkpoints(lab.units(), scope, period, first, leeway);
    std::vector<value_id> exposed = sinks(lab.graph(), ops);
    for (const unit u : points) tracing.add_results(u, exposed);
    sort_unique(exposed);
    const observation& seen = lab.probe(ops, std::move(exposed), w.passes_needed()).seen;
    const std::optional<unit> wrong = w.first_wrong(seen);
    if (!wrong) continue;
    std::erase_if(points, [&](unit u) { return u >= *wrong; });
    return narrow_window(w, scope, *wrong, points);
  }
  const auto whole = w.test(scope);
  if (!whole) return std::nullopt;
  w.doubt(*whole);
  const auto wrong = w.first_wrong(whole->probe->seen);
  return wrong ? narrow_window(w, scope, *wrong, {}) : std::nullopt;
}

}  // namespace culprit::detail
