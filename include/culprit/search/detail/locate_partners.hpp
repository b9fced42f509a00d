#pragma once

#include <culprit/search/detail/lead.hpp>
#include <culprit/search/detail/narrowing.hpp>

namespace culprit::detail {

/// One probe of `units`. The suspect is judged on the inputs that it really got, so other faults do not count.
inline bool goes_wrong_once(const symptom& followed, const replayer& replay, const unit_list& units, unit suspect) {
  oracle& runs = followed.runs();
  const region_ids own = replay.alone(suspect);
  std::vector<node_id> ops = runs.units().ops(units);
  std::vector<value_id> exposed = sinks(runs.graph(), ops);
  append(exposed, own.outputs);
  for (const value_id v : own.inputs) {
    if (ranges::binary_search(ops, runs.graph().producer(v))) exposed.push_back(v);
  }
  sort_unique(exposed);
  record once(cut(runs.graph(), std::move(ops), std::move(exposed)));
  runs.answer(once);
  followed.check_revision();
  const auto added = once.seen().ran() ? replay.added_error(own, once.seen().differing()) : std::nullopt;
  return added && !added->passed && followed.noise().is_exceeded_by_one(*added);
}

/// For two units that go wrong only with the value between them exposed. If the second overwrites that value,
/// another reader of it shows so.
inline std::optional<failing_set> with_later_reader(const symptom& followed, const unit_list& pair) {
  const auto readers = followed.runs().units().readers(pair.front());
  if (std::ranges::count(readers, pair.back()) == 0) return std::nullopt;
  std::size_t tries = 0;
  for (const unit reader : readers | std::views::reverse) {
    if (reader == pair.back() || !followed.is_usable(reader) || ++tries > thrift::tries) continue;
    if (auto group = followed.test(joined(pair, {&reader, 1}))) return group;
  }
  return std::nullopt;
}

/// Guesses what a unit needs beside it to go wrong.
inline std::optional<failing_set> locate_partners(const lead& given) {
  const symptom& followed = given.followed;
  const unit suspect = given.suspect;
  oracle& runs = followed.runs();

  const auto goes_wrong_among = [&](const unit_list& units) {
    for (std::size_t run = 0, patience = runs.passes_needed(); run < patience; ++run) {
      if (goes_wrong_once(followed, given.replay, units, suspect)) return true;
    }
    return false;
  };

  unit_list pool = walk_back(runs.units(), given.scope, suspect, true);
  const std::vector<bool> upstream = runs.units().upstream({&suspect, 1});
  const region_ids own = given.replay.alone(suspect);
  unit_list sharing;
  for (const node_id constant : own.constants) {
    for_each_reader(runs.graph(), constant, [&](node_id reader) { sharing.push_back(runs.units().of(reader)); });
  }
  sort_unique(sharing);
  const auto likely_end = std::stable_partition(
      pool.begin(), pool.end(), [&](unit u) { return upstream[u] || ranges::binary_search(sharing, u); });
  const auto likely = static_cast<std::size_t>(likely_end - pool.begin());

  unit_list together;  // the suspect, and the partner that it needed last
  const auto reach = [&](const unit_list& required, const unit_list& left) -> std::optional<std::size_t> {
    if (left.empty()) return std::nullopt;
    const auto fails = [&](std::size_t length) {
      const bool does = goes_wrong_among(joined(required, std::span(left).first(length)));
      if (does && required.size() == 1) together = joined(required, std::span(left).subspan(length - 1, 1));
      return does;
    };
    const std::size_t bound = (std::min)(likely, left.size());
    const std::size_t length = bound == 0 ? 0 : first_where(1, bound, fails);
    if (length > 0 && (length < bound || fails(bound))) return length;
    if (bound == left.size() || !fails(left.size())) return std::nullopt;
    return first_where(bound + 1, left.size(), fails);
  };
  if (auto group = gather_partners(followed, {suspect}, pool, reach)) return group;
  return together.empty() ? std::nullopt : with_later_reader(followed, together);
}

/// Guesses the nodes that scale the suspect's small error up.
inline std::optional<failing_set> locate_amplified(const lead& given) {
  const std::vector<bool> reached = given.followed.runs().units().downstream({&given.suspect, 1});
  unit_list path = given.scope;
  std::erase_if(path, [&](unit u) { return !reached[u]; });
  const auto prefix = path.empty() ? std::nullopt : shortest_prefix(given.followed, path, 0);
  return prefix ? narrow_back(given.followed, *prefix) : std::nullopt;
}

}  // namespace culprit::detail
