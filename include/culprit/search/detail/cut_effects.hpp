#pragma once

#include <culprit/search/detail/replayer.hpp>
#include <culprit/search/detail/symptom.hpp>

// A backend may fail on nodes only because their inputs no longer come from their producers, or because their
// results go to no reader. It then passes a wider region.
namespace culprit::detail {

/// Whether a run that held all of `fed` showed the group's unit to be wrong.
inline bool was_wrong_among(const symptom& followed, const failing_set& group, const unit_list& fed) {
  oracle& runs = followed.runs();
  const std::vector<node_id> ops = runs.units().ops(fed);
  const unit wrong = followed.first_wrong(group.probe->seen()).value_or(group.units.back());
  const auto was_pinned = [&](const logged_run& run) {
    return ranges::binary_search(run.pinned, wrong) && std::ranges::includes(run.region->ops, ops);
  };
  // With a culprit among them, the wrong value may have been inherited.
  const bool is_clear = std::ranges::all_of(fed, [&](unit u) { return followed.is_usable(u); });
  const auto was_first_wrong = [&](const auto& entry) {
    return !entry.second.endings.empty() && std::ranges::includes(entry.first.first, ops) &&
           followed.first_wrong(entry.second.seen()) == wrong;
  };
  return ranges::any_of(runs.log.runs(), was_pinned) ||
         (is_clear && std::ranges::any_of(runs.log.records(), was_first_wrong));
}

/// Whether the group gives the right results for the values that a wider region hands it, which an earlier
/// culprit may have spoilt.
inline bool is_right_among(const symptom& followed, const replayer& replay, const failing_set& group,
                           const unit_list& wider) {
  oracle& runs = followed.runs();
  const region_ids& own = *group.probe->region;
  auto [ops, exposed] = runs.key_of(wider);
  append(exposed, own.outputs);
  // Behind a coarse op, a pass would say little.
  const bool is_loosened =
      grades_among(runs.bound(), ops, own.outputs) != grades_among(runs.bound(), own.ops, own.outputs);
  for (const value_id v : own.inputs) {
    if (ranges::binary_search(ops, runs.graph().producer(v)) &&
        (is_loosened || !followed.is_usable(runs.units().of(runs.graph().producer(v)))))
      exposed.push_back(v);
  }
  sort_unique(exposed);
  const auto is_right = [&](const observation& seen) {
    const auto added = replay.added_error(own, seen.differing());
    return added && (added->passed || !followed.noise().is_exceeded_by_many(*added));
  };
  if (is_loosened && !runs.is_unsteady) {
    record with_values(cut(runs.graph(), std::move(ops), std::move(exposed)));
    runs.answer(with_values);
    return with_values.seen().ran() && is_right(with_values.seen());
  }
  const record& known =
      followed.probe(runs.units().touched_by(ops), runs.is_unsteady ? 3 * runs.passes_needed() : 1, std::move(exposed));
  if (!known.seen().ran() || known.result().passed()) return known.result().passed();
  // One run could be luck, and a NaN stays one whatever the group does to it.
  if (runs.is_unsteady || ranges::any_of(known.seen().judgements, &judgement::has_nonfinite)) return false;
  return is_right(known.seen());
}

inline bool fails_only_for_the_cut(const symptom& followed, const replayer& replay, const failing_set& group) {
  oracle& runs = followed.runs();
  unit_list fed = group.units, readers;
  for (const unit u : group.units) {
    append(fed, runs.units().sources(u));
    append(readers, runs.units().readers(u));
  }
  sort_unique(fed);
  unit_list cone = flagged(runs.units().upstream(group.units));
  std::erase_if(cone, [&](unit u) { return !followed.is_usable(u) && !ranges::binary_search(fed, u); });
  if (followed.follows_mismatch()) {
    return fed != group.units && !was_wrong_among(followed, group, fed) &&
           is_right_among(followed, replay, group, fed) && is_right_among(followed, replay, group, cone);
  }
  // A unit that a trace has shown wrong is guilty, even if it throws once it is cut out.
  if (followed.id() == runs.probe_whole().main().symptom || group.result().message == wrong_gradient_message ||
      is_pinned(runs, group.units))
    return false;
  const auto can_run = [&](const unit_list& wider) {
    return wider != group.units && followed.probe(wider, runs.is_unsteady ? 3 * runs.passes_needed() : 1).seen().ran();
  };
  const auto is_untried = [&](value_id v) { return followed.cuts().is_of_untried_type(v); };
  return can_run(followed.cuts().widened(
             group.units, [](unit) { return true; }, is_untried)) ||
         can_run(joined(fed, readers)) || can_run(cone);
}

}  // namespace culprit::detail
