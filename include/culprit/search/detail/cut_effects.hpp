#pragma once

#include <culprit/search/detail/replayer.hpp>
#include <culprit/search/detail/symptom.hpp>

// A backend may fail on nodes only because their inputs no longer come from their producers, or because their
// results go to no reader. It then passes a wider region.
namespace culprit::detail {

/// Whether a run that held all of `fed` showed the group's unit to be wrong.
inline bool was_wrong_among(const symptom& w, const failing_set& group, const unit_list& fed) {
  oracle& o = w.runs();
  const std::vector<node_id> ops = o.units().ops(fed);
  const unit wrong = w.first_wrong(group.probe->seen()).value_or(group.units.back());
  const auto was_pinned = [&](const logged_run& run) {
    return ranges::binary_search(run.pinned, wrong) && std::ranges::includes(run.region->ops, ops);
  };
  // With a culprit among them, the wrong value may have been inherited.
  const bool is_clear = std::ranges::all_of(fed, [&](unit u) { return w.is_usable(u); });
  const auto was_first_wrong = [&](const auto& entry) {
    return !entry.second.endings.empty() && std::ranges::includes(entry.first.first, ops) &&
           w.first_wrong(entry.second.seen()) == wrong;
  };
  return ranges::any_of(o.log.runs(), was_pinned) ||
         (is_clear && std::ranges::any_of(o.log.records(), was_first_wrong));
}

/// Whether the group gives the right results for the values that a wider region hands it, which an earlier
/// culprit may have spoilt.
inline bool is_right_among(const symptom& w, const replayer& replay, const failing_set& group, const unit_list& wider) {
  oracle& o = w.runs();
  const region_ids& own = *group.probe->region;
  auto [ops, exposed] = o.key_of(wider);
  append(exposed, own.outputs);
  // Behind a coarse op, a pass would say little.
  const bool is_loosened = grades_among(o.bound(), ops, own.outputs) != grades_among(o.bound(), own.ops, own.outputs);
  for (const value_id v : own.inputs) {
    if (ranges::binary_search(ops, o.graph().producer(v)) &&
        (is_loosened || !w.is_usable(o.units().of(o.graph().producer(v)))))
      exposed.push_back(v);
  }
  sort_unique(exposed);
  const auto is_right = [&](const observation& seen) {
    const auto added = replay.added_error(own, seen.differing());
    return added && (added->passed || !w.noise().is_exceeded_by_many(*added));
  };
  if (is_loosened && !o.is_unsteady) {
    record with_values(cut(o.graph(), std::move(ops), std::move(exposed)));
    o.answer(with_values);
    return with_values.seen().ran() && is_right(with_values.seen());
  }
  const record& known =
      w.probe_exposing({std::move(ops), std::move(exposed)}, o.is_unsteady ? 3 * o.passes_needed() : 1);
  if (!known.seen().ran() || known.result().passed()) return known.result().passed();
  // One run could be luck, and a NaN stays one whatever the group does to it.
  if (o.is_unsteady || ranges::any_of(known.seen().judgements, &judgement::has_nonfinite)) return false;
  return is_right(known.seen());
}

inline bool fails_only_for_the_cut(const symptom& w, const replayer& replay, const failing_set& group) {
  oracle& o = w.runs();
  unit_list fed = group.units, readers;
  for (const unit u : group.units) {
    append(fed, o.units().sources(u));
    append(readers, o.units().readers(u));
  }
  sort_unique(fed);
  unit_list cone = flagged(o.units().upstream(group.units));
  std::erase_if(cone, [&](unit u) { return !w.is_usable(u) && !ranges::binary_search(fed, u); });
  if (w.follows_mismatch()) {
    return fed != group.units && !was_wrong_among(w, group, fed) && is_right_among(w, replay, group, fed) &&
           is_right_among(w, replay, group, cone);
  }
  // A unit that a trace has shown wrong is guilty, even if it throws once it is cut out.
  if (w.id() == o.probe_whole().main().symptom || group.result().message == wrong_gradient_message ||
      is_pinned(o, group.units))
    return false;
  const auto runs = [&](const unit_list& wider) {
    return wider != group.units && w.probe(wider, o.is_unsteady ? 3 * o.passes_needed() : 1).seen().ran();
  };
  const auto is_untried = [&](value_id v) { return w.cuts().is_of_untried_type(v); };
  return runs(w.cuts().widened(
             group.units, [](unit) { return true; }, is_untried)) ||
         runs(joined(fed, readers)) || runs(cone);
}

}  // namespace culprit::detail
