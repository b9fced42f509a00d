#pragma once

#include <culprit/search/detail/narrowing.hpp>
#include <culprit/search/detail/replayer.hpp>
#include <range/v3/algorithm/stable_partition.hpp>

namespace culprit::detail {

/// One probe of `units`. The suspect is judged on the inputs that it really got, so other faults do not count.
inline bool goes_wrong_once(const symptom& w, const replayer& replay, const unit_list& units, unit suspect) {
  oracle& o = w.runs();
  const region_ids own = replay.alone(suspect);
  std::vector<node_id> ops = o.units().ops(units);
  std::vector<value_id> exposed = sinks(o.graph(), ops);
  append(exposed, own.outputs);
  for (const value_id v : own.inputs) {
    if (ranges::binary_search(ops, o.graph().producer(v))) exposed.push_back(v);
  }
  sort_unique(exposed);
  record once(cut(o.graph(), std::move(ops), std::move(exposed)));
  o.answer(once);
  w.check_revision();
  const auto added = once.seen().ran() ? replay.added_error(own, once.seen().differing()) : std::nullopt;
  return added && !added->passed && w.noise().is_exceeded_by_one(*added);
}

/// For two units that go wrong only with the value between them exposed. If the second overwrites that value,
/// another reader of it shows so.
inline std::optional<failing_set> with_later_reader(const symptom& w, const unit_list& pair) {
  constexpr std::size_t most_tries = 4;
  const auto readers = w.runs().units().readers(pair.front());
  if (std::ranges::count(readers, pair.back()) == 0) return std::nullopt;
  std::size_t tries = 0;
  for (const unit reader : readers | std::views::reverse) {
    if (reader == pair.back() || !w.is_usable(reader) || ++tries > most_tries) continue;
    if (auto group = w.test(joined(pair, {&reader, 1}))) return group;
  }
  return std::nullopt;
}

/// Guesses what a unit needs beside it to go wrong.
/// Requires: it was wrong in a trace of `scope`, and is right alone.
inline std::optional<failing_set> locate_partners(const symptom& w, const replayer& replay, const unit_list& scope,
                                                  unit suspect) {
  oracle& o = w.runs();
  const graph_index& graph = o.graph();
  const region_ids own = replay.alone(suspect);
  const auto goes_wrong_among = [&](const unit_list& units) {
    for (std::size_t run = 0, patience = o.passes_needed(); run < patience; ++run) {
      if (goes_wrong_once(w, replay, units, suspect)) return true;
    }
    return false;
  };

  unit_list pool = walk_back(o.units(), scope, suspect, true);
  const std::vector<bool> upstream = o.units().upstream({&suspect, 1});
  unit_list sharing;
  for (const node_id constant : own.constants) {
    for_each_reader(graph, constant, [&](node_id reader) { sharing.push_back(o.units().of(reader)); });
  }
  sort_unique(sharing);
  const auto likely_end =
      ranges::stable_partition(pool, [&](unit u) { return upstream[u] || ranges::binary_search(sharing, u); });
  const auto likely = static_cast<std::size_t>(likely_end - pool.begin());

  unit_list together;  // the suspect, and the partner that it needed last
  const auto reach = [&](const unit_list& required, const unit_list& left) -> std::optional<std::size_t> {
    if (left.empty()) return std::nullopt;
    const auto fails = [&](std::size_t length) {
      const bool does = goes_wrong_among(joined(required, std::span(left).first(length)));
      if (does && required.size() == 1) together = joined(required, std::span(left).subspan(length - 1, 1));
      return does;
    };
    const std::size_t bound = std::min(likely, left.size());
    const std::size_t length = bound == 0 ? 0 : first_where(1, bound, fails);
    if (length > 0 && (length < bound || fails(bound))) return length;
    if (bound == left.size() || !fails(left.size())) return std::nullopt;
    return first_where(bound + 1, left.size(), fails);
  };
  if (auto group = gather_partners(w, {suspect}, pool, reach)) return group;
  return together.empty() ? std::nullopt : with_later_reader(w, together);
}

}  // namespace culprit::detail
