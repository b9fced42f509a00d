#pragma once

#include <culprit/search/detail/symptom.hpp>

namespace culprit::detail {

/// Up to `count` units that have no edge to the group, those that were seen to pass first.
inline unit_list unrelated_units(const symptom& followed, const unit_list& group, std::size_t count) {
  oracle& runs = followed.runs();
  const auto is_member = [&](unit u) { return ranges::binary_search(group, u); };
  unit_list out;
  const auto offer = [&](unit u) {
    if (out.size() < count && followed.is_usable(u) && !is_member(u) &&
        std::find(out.begin(), out.end(), u) == out.end() && !ranges::any_of(runs.units().sources(u), is_member) &&
        !ranges::any_of(runs.units().readers(u), is_member) && runs.candidate().is_supported(runs.units().members(u)))
      out.push_back(u);
  };
  for (const logged_run& run : runs.log.runs()) {
    for (std::size_t i = 0; run.symptom == no_symptom && out.size() < count && i < run.region->ops.size(); ++i)
      offer(runs.units().of(run.region->ops[i]));
  }
  for (unit u = 0; out.size() < count && u < runs.units().size(); ++u) offer(u);
  return out;
}

/// What came of putting unrelated ops in a member's place.
struct swap_trial {
  const record* passing = nullptr;  // with one of them the failure went away, so size is not its cause
  bool survived = false;            // it stayed with each that could be tried
};

inline swap_trial swap_member(const symptom& followed, const unit_list& group, unit member) {
  // Several, since one may have a fault of its own, or be refused.
  std::size_t failures = 0;
  for (const unit other : unrelated_units(followed, group, thrift::singles)) {
    const record& known = followed.probe(joined(without(group, member), {&other, 1}));
    if (followed.answer_of(known) == answer::passes) return {.passing = &known};
    if (followed.answer_of(known) == answer::fails && ++failures == sound::failing_swaps) break;
  }
  return {.survived = failures > 0};
}

/// Whether the set passes without a member, and fails again with any other op in its place.
inline bool fails_for_its_size(const symptom& followed, const failing_set& set, unit member) {
  return followed.answer_of(followed.probe(without(set.units, member))) == answer::passes &&
         swap_member(followed, set.units, member).survived;
}

}  // namespace culprit::detail
