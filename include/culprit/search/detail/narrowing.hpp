#pragma once

#include <culprit/search/detail/generalize.hpp>
#include <culprit/search/detail/symptom.hpp>
#include <optional>
#include <range/v3/algorithm/stable_partition.hpp>
#include <ranges>

// From a large failing set to a small one. Each function ends on a set that it has seen fail.
namespace culprit::detail {

/// Those of `units` that `last` depends on, nearest first; and then, if asked, the others.
inline unit_list walk_back(const unit_graph& graph, const unit_list& units, unit last, bool others) {
  const std::vector<bool> needed = graph.upstream({&last, 1});
  unit_list out;
  for (const unit u : units | std::views::reverse) {
    if (u != last && needed[u]) out.push_back(u);
  }
  for (const unit u : units | std::views::reverse) {
    if (others && !needed[u]) out.push_back(u);
  }
  return out;
}

/// The others of `units`, in the order in which they may have been fused into `last`. In a graph with
/// branches, that is not the order of the list.
inline unit_list likeliest_partners(const unit_graph& graph, const unit_list& units, unit last) {
  constexpr std::size_t past_a_fork = 4;  // a value with several readers is seldom fused away
  std::vector<std::size_t> distance(graph.size(), SIZE_MAX);
  distance[last] = 0;
  for (unit u = last + 1; u-- > units.front();) {
    if (distance[u] == SIZE_MAX) continue;
    for (const unit source : graph.sources(u))
      distance[source] = std::min(distance[source], distance[u] + (graph.readers(source).size() > 1 ? past_a_fork : 1));
  }
  unit_list out = without({units.rbegin(), units.rend()}, last);
  sort_by(out, [&](unit u) { return distance[u]; });
  return out;
}

/// Finds what `required` needs from `pool`, which is in order of likelihood. `reach(required, pool)`
/// gives the length of the shortest prefix of the pool that makes them fail.
template <class Reach>
std::optional<failing_set> gather_partners(const symptom& w, unit_list required, unit_list pool, const Reach& reach) {
  constexpr std::size_t few = 8;
  for (bool first = true;; first = false) {
    const std::optional<std::size_t> length = reach(required, pool);
    if (!length) return std::nullopt;
    // When nearly all of them are needed, dropping them one by one is quicker than bisecting.
    const bool dense = !first && *length + 2 >= pool.size();
    pool.resize(*length);
    if (pool.size() <= few || dense) {
      if (auto all = w.test(joined(required, pool))) return all;
    }
    if (pool.empty()) return std::nullopt;
    required = joined(std::move(required), std::span(pool).last(1));
    pool.pop_back();
    if (auto group = w.test(required)) return group;
    // Three or more nodes apart are rarer than a flaky one.
    if (const auto all = w.test(joined(required, pool), w.flaky_passes())) w.doubt(*all);
  }
}

/// For a set whose last unit is needed. Fused nodes are neighbours, so the steps start small.
inline std::optional<failing_set> narrow_back(const symptom& w, const failing_set& known) {
  const unit last = w.first_wrong(known.probe->seen).value_or(known.units.back());
  const auto reach = [&](const unit_list& required, const unit_list& pool) -> std::optional<std::size_t> {
    const auto fails = [&](std::size_t length) {
      return w.test(joined(required, std::span(pool).first(length))).has_value();
    };
    std::size_t low = 0;
    for (std::size_t length = 1; length < pool.size(); length *= length < 4 ? 2 : 4) {
      if (fails(length)) return first_where(low + 1, length, fails);
      low = length;
      if (length == 4) w.doubt(known);
    }
    return first_where(std::min(low + 1, pool.size()), pool.size(), fails);
  };
  auto group = gather_partners(w, {last}, likeliest_partners(w.lab().units(), known.units, last), reach);
  constexpr std::size_t affordable = 64;
  if (!group && known.units.size() <= affordable) return known;
  return group;
}

/// The shortest failing prefix of `line`, which is thought to be longer than `hint`.
inline std::optional<failing_set> shortest_prefix(const symptom& w, std::span<const unit> line, std::size_t hint) {
  const auto prefix = [&](std::size_t length) {
    return w.test({line.begin(), line.begin() + static_cast<std::ptrdiff_t>(length)});
  };
  const auto fails = [&](std::size_t length) { return prefix(length).has_value(); };
  std::size_t length = first_where(hint + 1, line.size(), fails);
  if (length == hint + 1 && hint > 0 && fails(hint)) length = first_where(1, hint, fails);
  return prefix(length);
}

/// The first `count` halves that a bisection may ask about, level by level.
inline std::vector<unit_list> first_halves(std::span<const unit> suspects, std::size_t count) {
  std::vector<unit_list> out;
  std::vector<std::span<const unit>> ranges{suspects};
  for (std::size_t i = 0; i < ranges.size() && out.size() < count; ++i) {
    const std::span<const unit> whole = ranges[i];
    if (whole.size() < 2) continue;
    const std::span<const unit> half = whole.first(whole.size() / 2);
    out.emplace_back(half.begin(), half.end());
    ranges.insert(ranges.end(), {half, whole.subspan(half.size())});
  }
  return out;
}

/// For an error, a crash or a hang, where a probe tells one bit.
inline std::optional<failing_set> narrow_error(const symptom& w, unit_list suspects, const std::string& message,
                                               const generalizer& earlier) {
  oracle& lab = w.lab();
  const unit_graph& graph = lab.units();
  unit_list named = suspects;
  std::erase_if(named, [&](unit u) {
    return !ranges::any_of(graph.members(u), [&](node_id n) { return mentions(message, lab.graph(), n); });
  });
  for (const unit u : std::span(named).first(std::min<std::size_t>(named.size(), 3))) {
    if (auto alone = w.test({u})) return alone;
  }
  if (auto like = earlier.find_like(w, suspects, named)) return like;

  // Bet on one node: when a half passes, the other half is not tried.
  unit_list failing = suspects;
  while (suspects.size() > 1) {
    const std::vector<unit_list> next = first_halves(suspects, lab.bound().settings.jobs);
    w.look_ahead(next.size(), [&](std::size_t i) { return next[i]; });
    lab.narrow_to(suspects.size());
    const auto middle = suspects.begin() + static_cast<std::ptrdiff_t>(suspects.size() / 2);
    unit_list half(suspects.begin(), middle);
    if (w.test(half)) {
      suspects = failing = std::move(half);
    } else {
      suspects.erase(suspects.begin(), middle);
    }
  }
  if (auto alone = w.test(suspects)) return alone;

  const auto whole = w.test(failing, w.flaky_passes());
  if (!whole) return std::nullopt;
  w.doubt(*whole);
  const auto prefix = shortest_prefix(w, failing, 0);
  return prefix ? narrow_back(w, *prefix) : std::nullopt;
}

/// For a unit that was wrong in a trace, and is right alone.
inline std::optional<failing_set> narrow_partners(const symptom& w, const replayer& tracing, const unit_list& scope,
                                                  unit suspect) {
  oracle& lab = w.lab();
  const graph_index& graph = lab.graph();
  const region_ids own = tracing.alone(suspect);
  // Judged on the inputs that it really got, so that other faults in the region do not count.
  const auto goes_wrong_among = [&](const unit_list& units) {
    std::vector<node_id> ops = lab.units().ops(units);
    std::vector<value_id> exposed = sinks(graph, ops);
    append(exposed, own.outputs);
    for (const value_id v : own.inputs) {
      if (ranges::binary_search(ops, graph.producer(v))) exposed.push_back(v);
    }
    sort_unique(exposed);
    const region_ids region = cut(graph, std::move(ops), std::move(exposed));
    for (std::size_t run = 0; run < w.passes_needed(); ++run) {
      const observation seen = lab.observe(region);
      if (!seen.ran()) return false;
      const auto added = tracing.added_error(own, replayer::differing(seen));
      if (added && !added->passed && w.noise().is_exceeded_by_one(*added)) return true;
    }
    return false;
  };

  unit_list pool = walk_back(lab.units(), scope, suspect, true);
  const std::vector<bool> upstream = lab.units().upstream({&suspect, 1});
  unit_list sharing;
  for (const node_id constant : own.constants) {
    for_each_reader(graph, constant, [&](node_id reader) { sharing.push_back(lab.units().of(reader)); });
  }
  sort_unique(sharing);
  const auto likely_end =
      ranges::stable_partition(pool, [&](unit u) { return upstream[u] || ranges::binary_search(sharing, u); });
  const auto likely = static_cast<std::size_t>(likely_end - pool.begin());

  return gather_partners(w, {suspect}, pool,
                         [&](const unit_list& required, const unit_list& left) -> std::optional<std::size_t> {
                           if (left.empty()) return std::nullopt;
                           const auto fails = [&](std::size_t length) {
                             return goes_wrong_among(joined(required, std::span(left).first(length)));
                           };
                           const std::size_t bound = std::min(likely, left.size());
                           const std::size_t length = bound == 0 ? 0 : first_where(1, bound, fails);
                           if (length > 0 && (length < bound || fails(bound))) return length;
                           if (bound == left.size() || !fails(left.size())) return std::nullopt;
                           return first_where(bound + 1, left.size(), fails);
                         });
}

}  // namespace culprit::detail
