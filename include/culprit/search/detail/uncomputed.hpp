#pragma once

#include <culprit/probe/detail/oracle.hpp>
#include <memory>

namespace culprit::detail {

/// Runs a graph that returns only inputs and constants. There is nothing to search in it, but it is not
/// clean unless the candidate can run it.
inline outcome run_uncomputed(oracle& o) {
  const auto region = std::make_shared<const region_ids>(whole_region(o.graph()));
  std::string why;
  const auto expected = o.reference().rerun(*region, o.bound().inputs, &why);
  if (!expected) throw reference_error("the reference cannot run the graph: " + why);
  outcome out;
  for (std::size_t run = 0; run < clean_runs && out.passed(); ++run) {
    const observation seen = o.candidate().run(region, o.bound().inputs);
    out = seen.result;
    for (std::size_t i = 0; i < seen.values.size(); ++i) {
      comparison figures;
      if (!o.bound().judge(region->outputs[i], 0, (*expected)[i], seen.values[i], figures).passed)
        add_mismatch(out, region->outputs[i], std::move(figures));
    }
    o.add_step(out);
  }
  return out;
}

}  // namespace culprit::detail
