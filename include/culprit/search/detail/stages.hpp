#pragma once

#include <culprit/search/detail/symptom.hpp>

namespace culprit::detail {

// The tolerance of coarse ops must be earned. Left out of a region, they hand it the reference's own values, so that
// their rounding excuses nothing there.

/// Runs the units of `scope` that have the same grade together, for each grade but the coarsest. Gives the first such
/// stage that does not pass.
inline std::optional<failing_set> failing_stage(const symptom& followed, const unit_list& scope) {
  oracle& runs = followed.runs();
  runs.enter("checking the ops between the coarse ones");
  const grade last = (std::ranges::max)(runs.bound().grades);
  std::map<grade, unit_list> stages;
  for (const unit u : scope) {
    grade coarsest = 0;
    for (const node_id n : runs.units().members(u)) coarsest = (std::max)(coarsest, own_grade(runs.bound(), n));
    if (coarsest < last) stages[coarsest].push_back(u);
  }
  for (auto& [level, units] : stages) {
    if (!runs.candidate().is_supported(runs.units().ops(units))) continue;
    if (const record& known = followed.probe(units); followed.answer_of(known) != answer::passes)
      return failing_set{std::move(units), &known};
  }
  return std::nullopt;
}

}  // namespace culprit::detail
