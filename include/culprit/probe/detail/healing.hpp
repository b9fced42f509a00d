#pragma once

#include <culprit/probe/detail/oracle.hpp>
#include <map>
#include <utility>

namespace culprit::detail {

/// Runs the graph really split, with some units on the reference, and judges its outputs.
class healer {
 public:
  explicit healer(oracle& lab) : lab_(lab) {}

  /// As oracle::probe, it counts earlier runs towards `passes`.
  const outcome& heal(unit_list healed, std::size_t passes = 1) {
    sort_unique(healed);
    if (healed.empty()) return lab_.probe_whole().seen.result;
    lab_.enter("running the healed graph");
    auto& [result, passed] = memo_[healed];
    while (result.passed() && passed < passes) {
      result = run(lab_.plan(healed));
      lab_.log(result, (result.passed() ? "the graph passes with " : "the graph still fails with ") +
                           counted(lab_.units().ops(healed).size(), "op") + " on the reference");
      if (result.passed()) {
        ++passed;
      } else if (passed > 0) {
        lab_.intermittent = true;
      }
    }
    return result;
  }

 private:
  outcome run(const fallback_plan& plan) {
    const graph_index& graph = lab_.graph();
    const reference_run& reference = lab_.reference();
    value_map computed;
    for (const auto& part : plan.parts) {
      // A part of dead ops must still give something, or there is nothing to run.
      std::vector<value_id> exposed = region_outputs(graph, part.ops);
      if (exposed.empty()) exposed = sinks(graph, part.ops);
      const auto region = std::make_shared<const region_ids>(cut(graph, part.ops, std::move(exposed)));
      const std::vector<any_value> inputs = reference.gather(region->inputs, computed);
      observation seen;
      if (part.backend == side::candidate) {
        seen = lab_.candidate().run(region, inputs);
      } else if (inputs == reference.gather(region->inputs)) {
        continue;
      } else if (auto values = reference.rerun(*region, inputs, &seen.result.message)) {
        seen.values = std::move(*values);
      } else {
        seen.result.kind = status::mismatch;
        seen.result.region = region;
        seen.result.message = "the reference refuses the candidate's values: " + seen.result.message;
        seen.result.signature = to_string(status::mismatch);
      }
      if (!seen.result.passed()) return seen.result;
      for (std::size_t i = 0; i < seen.values.size(); ++i) computed[region->outputs[i]] = std::move(seen.values[i]);
    }
    observation whole;
    whole.result.region = lab_.probe_whole().seen.result.region;
    whole.values = reference.gather(whole.result.region->outputs, computed);
    lab_.assess(whole);
    return whole.result;
  }

  oracle& lab_;
  std::map<unit_list, std::pair<outcome, std::size_t>> memo_;
};

}  // namespace culprit::detail
