#pragma once

#include <culprit/probe/detail/oracle.hpp>
#include <culprit/search/report.hpp>
#include <string>
#include <vector>

namespace culprit::detail {

/// Whether each output is made of tensors on the host, of which all meet the test.
inline bool all_outputs(oracle& o, const auto& test) {
  const std::vector<value_id> outputs = o.reference().whole().second;
  for (const value_id v : outputs) {
    bool has_tensor = false, holds = true;
    o.bound().for_each_view(o.bound().open(o.reference()[v]), [&](const tensor_view& view) {
      has_tensor = true;
      holds = holds && view.location == device::cpu && test(view);
    });
    if (!holds || !has_tensor) return false;
  }
  return !outputs.empty();
}

inline bool has_no_finite_number(const tensor_view& view) { return compare(view, view).finite_pairs == 0; }

inline bool is_constant(const tensor_view& view) {
  tensor_view first = view;
  first.strides = {};
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) first.strides.push_back(0);
  return element_count(view.shape) > 1 && compare(view, first, rules::exact{}).passed;
}

/// Reasons to doubt that the verdict means what it seems to.
inline std::vector<std::string> warnings_about(const report& r, oracle& o) {
  std::vector<std::string> out = o.bound().ignored_traits;
  if (r.verdict == verdict::clean && all_outputs(o, has_no_finite_number)) {
    out.emplace_back("the outputs hold no finite number, so this says little; try other inputs");
  } else if (r.verdict == verdict::clean && all_outputs(o, is_constant)) {
    out.emplace_back("each output holds one value throughout, so this says little; try other inputs");
  }
  if (r.obstacle.starts_with("the candidate fails on every op"))
    out.emplace_back("the candidate fails on every op, so its setup may be at fault, and not the graph");
  std::size_t outages = 0;
  symptom_id latest = no_symptom;
  for (const logged_run& run : o.log.runs()) {
    if (o.log.nature_of(run.symptom) != nature::outage) continue;
    ++outages;
    latest = run.symptom;
  }
  if (outages > 0 && r.obstacle.empty()) {
    out.push_back(counted(outages, "run") + " failed with an error that went away, and that was taken for an outage: " +
                  printable(o.log.first_with(latest).message.substr(0, 200)));
  }
  if (r.verdict != verdict::clean && o.reference().depends_on_exposure())
    out.emplace_back(
        "the reference gives other outputs when its inner values are exposed, so the fault may be its own");
  return out;
}

}  // namespace culprit::detail
