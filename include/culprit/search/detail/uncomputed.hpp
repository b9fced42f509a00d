#pragma once

#include <culprit/probe/detail/oracle.hpp>
#include <memory>

namespace culprit::detail {

/// Runs a graph that returns only inputs and constants. There is nothing to search in it, but it is not
/// clean unless the candidate can run it.
inline outcome run_uncomputed(oracle& runs) {
  const auto region = std::make_shared<const region_ids>(whole_region(runs.graph()));
  std::string why;
  const auto expected = runs.reference().rerun(*region, runs.bound().inputs, &why);
  if (!expected) throw reference_error("the reference cannot run the graph: " + why);
  outcome out;
  for (std::size_t run = 0; run < sound::clean_runs && out.passed(); ++run) {
    const observation seen = runs.candidate().run(region, runs.bound().inputs);
    out = seen.result;
    for (std::size_t i = 0; i < seen.values.size(); ++i) {
      comparison figures;
      if (!runs.bound().judge(region->outputs[i], 0, (*expected)[i], seen.values[i], figures).passed)
        add_mismatch(out, region->outputs[i], std::move(figures));
    }
    runs.add_step(out);
  }
  return out;
}

}  // namespace culprit::detail
