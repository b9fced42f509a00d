#pragma once

#include <culprit/probe/detail/oracle.hpp>
#include <culprit/search/report.hpp>
#include <string>
#include <vector>

namespace culprit::detail {

/// How many of a value's tensors meet a test, and how many it has. One on a device meets none.
inline std::pair<std::size_t, std::size_t> tensors_that(const oracle& runs, value_id v,
                                                        bool (*test)(const tensor_view&)) {
  std::pair<std::size_t, std::size_t> out;
  runs.bound().for_each_view(runs.bound().open(runs.reference()[v]), [&](const tensor_view& view) {
    out.first += view.location == device::cpu && test(view) ? 1U : 0U;
    ++out.second;
  });
  return out;
}

inline bool all_outputs(const oracle& runs, bool (*test)(const tensor_view&)) {
  const std::vector<value_id> outputs = runs.reference().whole().second;
  return !outputs.empty() && std::ranges::all_of(outputs, [&](value_id v) {
    const auto [meeting, all] = tensors_that(runs, v, test);
    return all > 0 && meeting == all;
  });
}

inline bool has_no_finite_number(const tensor_view& view) { return compare(view, view).finite_pairs == 0; }

inline bool is_constant(const tensor_view& view) {
  tensor_view first = view;
  first.strides = {};
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) first.strides.push_back(0);
  return element_count(view.shape) > 1 && compare(view, first, rules::exact{}).passed;
}

/// What a clean verdict rests on.
inline std::string coverage_of(oracle& runs) {
  const bool is_loosened = !runs.reference().whole().second.empty() && runs.probe_whole().seen().unless_loosened;
  return counted(runs.graph().outputs().size(), "output") + " of " + counted(runs.graph().ops().size(), "op") +
         ", in " + counted(sound::clean_runs, "run") +
         (is_loosened ? "; the ops between the coarse ones also at their own precision" : "");
}

/// Reasons to doubt that the verdict means what it seems to.
inline std::vector<std::string> warnings_about(const report& r, oracle& runs) {
  std::vector<std::string> out;
  if (const std::vector<node_id>& random = runs.bound().random_ops; !random.empty()) {
    out.push_back("nodes that draw random numbers ran on the reference, and were not checked: " +
                  printable(runs.graph().name(random.front())) +
                  (random.size() > 1 ? " and " + std::to_string(random.size() - 1) + " more" : ""));
  }
  for (const value_id v : r.whole&& r.whole->passed() ? runs.reference().whole().second : std::vector<value_id>()) {
    const auto [blank, all] = tensors_that(runs, v, has_no_finite_number);
    if (blank == 0) continue;
    out.push_back("the output " + quote(runs.graph().name(v)) + " is empty or holds no finite number" +
                  (blank < all ? " in " + std::to_string(blank) + " of its " + counted(all, "tensor") : "") +
                  ", so there was nothing to compare");
  }
  if (r.verdict == verdict::clean && all_outputs(runs, is_constant))
    out.emplace_back("each output holds one value throughout, so this says little; try other inputs");
  if (runs.reference().exposes_all())
    out.emplace_back(
        "the reference makes the same mistake unless its inner values are exposed, so it was run with all of them "
        "exposed");
  if (r.obstacle.starts_with("the candidate fails on every op"))
    out.emplace_back("the candidate fails on every op, so its setup may be at fault, and not the graph");
  std::size_t outages = 0;
  symptom_id latest = no_symptom;
  for (const logged_run& run : runs.log.runs()) {
    if (runs.log.nature_of(run.symptom) != nature::outage) continue;
    ++outages;
    latest = run.symptom;
  }
  if (outages > 0 && r.obstacle.empty()) {
    out.push_back(counted(outages, "run") + " failed with an error that went away, and that was taken for an outage: " +
                  printable(runs.log.first_with(latest).message.substr(0, 200)));
  }
  if (r.verdict != verdict::clean && runs.reference().depends_on_exposure())
    out.emplace_back(
        "the reference gives other outputs when its inner values are exposed, so the fault may be its own");
  return out;
}

}  // namespace culprit::detail
