#pragma once

#include <culprit/search/detail/symptom.hpp>
#include <optional>
#include <ranges>

// The moves that the locators share. Each ends on a set that it has seen fail, and proves nothing.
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
      distance[source] =
          (std::min)(distance[source], distance[u] + (graph.readers(source).size() > 1 ? past_a_fork : 1));
  }
  unit_list out = without({units.rbegin(), units.rend()}, last);
  sort_by(out, [&](unit u) { return distance[u]; });
  return out;
}

/// Finds what `required` needs from `pool`, which is in order of likelihood. `reach(required, pool)`
/// gives the length of the shortest prefix of the pool that makes them fail.
template <class Reach>
std::optional<failing_set> gather_partners(const symptom& followed, unit_list required, unit_list pool,
                                           const Reach& reach) {
  for (bool first = true;; first = false) {
    const std::optional<std::size_t> length = reach(required, pool);
    if (!length) return std::nullopt;
    // When nearly all of them are needed, dropping them one by one is quicker than bisecting.
    const bool dense = !first && *length + 2 >= pool.size();
    pool.resize(*length);
    if (pool.size() <= thrift::few_partners || dense) {
      if (auto all = followed.test(joined(required, pool))) return all;
    }
    if (pool.empty()) return std::nullopt;
    required = joined(std::move(required), std::span(pool).last(1));
    pool.pop_back();
    if (auto group = followed.test(required)) return group;
    // Three or more nodes apart are rarer than a flaky one.
    if (const auto all = followed.test(joined(required, pool), followed.runs().flaky_passes)) followed.recheck(*all);
  }
}

/// For a set whose last unit is needed. Fused nodes are neighbours, so the steps start small.
inline std::optional<failing_set> narrow_back(const symptom& followed, const failing_set& known) {
  const unit last = followed.first_wrong(known.probe->seen()).value_or(known.units.back());
  // Each failing try would cost a time-out, so the steps are shorter.
  const std::size_t doubling_ends = followed.kind() == status::timeout ? SIZE_MAX : 4;
  const auto reach = [&](const unit_list& required, const unit_list& pool) -> std::optional<std::size_t> {
    const auto fails = [&](std::size_t length) {
      return followed.test(joined(required, std::span(pool).first(length))).has_value();
    };
    std::size_t low = 0;
    for (std::size_t length = 1; length < pool.size(); length *= length < doubling_ends ? 2 : 4) {
      if (fails(length)) return first_where(low + 1, length, fails);
      low = length;
      if (length == 4) followed.recheck(known);
    }
    return first_where((std::min)(low + 1, pool.size()), pool.size(), fails);
  };
  auto group = gather_partners(followed, {last}, likeliest_partners(followed.runs().units(), known.units, last), reach);
  if (!group && known.units.size() <= thrift::affordable) return known;
  return group;
}

/// The shortest failing prefix of `line`, which is thought to be longer than `hint`.
inline std::optional<failing_set> shortest_prefix(const symptom& followed, std::span<const unit> line,
                                                  std::size_t hint) {
  const auto prefix = [&](std::size_t length) {
    return followed.test({line.begin(), line.begin() + static_cast<std::ptrdiff_t>(length)});
  };
  const auto fails = [&](std::size_t length) { return prefix(length).has_value(); };
  std::size_t length = first_where(hint + 1, line.size(), fails);
  if (length == hint + 1 && hint > 0 && fails(hint)) length = first_where(1, hint, fails);
  return prefix(length);
}

}  // namespace culprit::detail
