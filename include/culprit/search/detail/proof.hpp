#pragma once

#include <culprit/search/detail/symptom.hpp>
#include <optional>
#include <range/v3/algorithm/all_of.hpp>

namespace culprit::detail {

/// How a group was come upon.
enum class origin : std::uint8_t { trace, hidden, other };

/// Drops each unit without which the rest still fails.
inline bool drop_needless(const symptom& w, failing_set& group, std::size_t passes) {
  bool dropped = false;
  const unit_list members = group.units;
  for (std::size_t at = 0; at < members.size(); ++at) {
    w.look_ahead(members.size() - at, [&](std::size_t i) { return without(group.units, members[at + i]); });
    auto rest = w.test(without(group.units, members[at]), passes);
    if (!rest) continue;
    group = std::move(*rest);
    dropped = true;
  }
  return dropped;
}

inline bool is_connected(const unit_graph& graph, const unit_list& units) {
  const auto inside = [&](unit u) { return ranges::binary_search(units, u); };
  return ranges::all_of(std::span(units).first(units.size() - 1),
                        [&](unit u) { return ranges::any_of(graph.readers(u), inside); });
}

/// Whether a fault of just this fusion would have given every earlier probe of its ops the outcome that it had.
inline bool fits_the_log(const oracle& lab, const region_ids& fusion) {
  const auto is_inner = [&](value_id v) {
    return ranges::binary_search(fusion.ops, lab.graph().producer(v)) && !ranges::binary_search(fusion.outputs, v);
  };
  return ranges::all_of(lab.steps, [&](const step& earlier) {
    const region_ids& region = *earlier.result.region;
    const auto is_inside = [&](node_id n) { return ranges::binary_search(region.ops, n); };
    if (!ranges::any_of(fusion.ops, is_inside)) return true;
    const bool was_fused = ranges::all_of(fusion.ops, is_inside) && !ranges::any_of(region.outputs, is_inner);
    return was_fused ? !earlier.result.passed() : earlier.result.kind != status::mismatch;
  });
}

/// A flaky node and an innocent neighbour look like a pair that fails only together, if the pair
/// happens to fail and the node happens to pass. Each run that agrees halves the odds of that.
/// Gives how often each drop must pass.
inline std::size_t rule_out_luck(const symptom& w, const failing_set& group, origin from) {
  oracle& lab = w.lab();
  const region_ids& region = *group.result().region;
  std::size_t failures = 2 * w.flaky_passes();
  std::size_t passes = 3;
  // The suspect of a trace has passed alone several times already.
  if (from == origin::trace && group.units.size() == 2) {
    failures = w.flaky_passes() - 1;
    passes = 1;
  }
  // A fusion passes with every value exposed, which tries all of its nodes in one probe.
  if (from == origin::hidden && !lab.intermittent && is_connected(lab.units(), group.units) &&
      lab.probe(region.ops, observable(lab.graph(), region.ops), 2).seen.result.passed()) {
    if (fits_the_log(lab, region)) failures = w.flaky_passes() - 1;
    passes = 1;
  }
  if (!lab.intermittent) lab.insist(region, failures);
  if (lab.intermittent) return 3 * w.passes_needed();
  return group.units.size() <= 8 ? passes : 1;  // luck makes only small groups
}

/// Shrinks a failing set until no unit can be dropped.
inline failing_set minimize(const symptom& w, failing_set group, origin from) {
  w.lab().enter("proving");
  if (group.units.size() > 4) w.doubt(group);
  while (group.units.size() > 1) {
    if (!drop_needless(w, group, 1) && !drop_needless(w, group, rule_out_luck(w, group, from))) break;
  }
  return group;
}

/// Nodes that give wrong numbers in the graph may throw when they are cut from a neighbour. The
/// neighbour is then needed only to keep the symptom, and is not to blame.
inline failing_set prove(const symptom& w, failing_set group, origin from) {
  group = minimize(w, std::move(group), from);
  const std::optional<unit> anchor = w.first_wrong(group.probe->seen);
  if (!anchor || group.units.size() == 1) return group;
  for (const unit u : without(group.units, *anchor)) {
    const unit_list rest = without(group.units, u);
    const record& known = w.probe(rest);
    if (!known.seen.result.failed() || known.seen.ran()) continue;
    failing_set smaller = minimize(w.following(known.seen.result), {rest, &known}, origin::trace);
    if (ranges::binary_search(smaller.units, *anchor)) return smaller;
  }
  return group;
}

/// Whether the group's wrong unit only scales up, as the reference would too, the rounding of the rest.
inline bool is_amplified_rounding(const symptom& w, const replayer& tracing, const failing_set& group) {
  const std::optional<unit> anchor = w.first_wrong(group.probe->seen);
  if (!anchor || group.units.size() == 1) return false;
  const observation& rest = w.probe(without(group.units, *anchor)).seen;
  const auto is_rounding = [&](const judgement& j) { return !w.noise().is_exceeded_by_many(j); };
  if (ranges::all_of(rest.judgements, &judgement::identical) || !ranges::all_of(rest.judgements, is_rounding))
    return false;
  value_map held = replayer::differing(w.lab().observe(*rest.result.region));
  held.merge(replayer::differing(group.probe->seen));
  const auto added = tracing.added_error(tracing.alone(*anchor), held);
  return added && (added->passed || is_rounding(*added));
}

}  // namespace culprit::detail
