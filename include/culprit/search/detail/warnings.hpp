#pragma once

#include <culprit/probe/detail/oracle.hpp>
#include <culprit/search/report.hpp>
#include <string>
#include <vector>

namespace culprit::detail {

inline bool has_no_finite_output(oracle& o) {
  const std::shared_ptr<const region_ids>& whole = o.probe_whole().region;
  for (const value_id v : whole->outputs) {
    bool has_tensor = false, has_number = false;
    o.bound().for_each_view(o.bound().open(o.reference()[v]), [&](const tensor_view& view) {
      has_tensor = true;
      has_number = has_number || view.location != device::cpu || compare(view, view).finite_pairs > 0;
    });
    if (has_number || !has_tensor) return false;
  }
  return !whole->outputs.empty();
}

/// Reasons to doubt that the verdict means what it seems to.
inline std::vector<std::string> warnings_about(const report& r, oracle& o) {
  std::vector<std::string> out;
  if (r.verdict == verdict::clean && has_no_finite_output(o))
    out.emplace_back("the outputs hold no finite number, so this says little; try other inputs");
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
