#pragma once

#include <culprit/search/detail/examine.hpp>
#include <variant>
#include <vector>

namespace culprit::detail {

/// Runs that convict a set of units. Only `prove` can make one, and a report's culprits come from nothing else.
class proof {
 public:
  [[nodiscard]] const std::vector<proof_run>& runs() const { return runs_; }

 private:
  friend std::variant<proof, std::string> prove(oracle&, const examined_set&, const unit_list&);

  explicit proof(std::vector<proof_run> runs) : runs_(std::move(runs)) {}

  std::vector<proof_run> runs_;
};

/// The passing runs without the set since it first failed alone, with the latest one's region.
inline proof_run controls_of(const oracle& runs, const failing_set& set) {
  proof_run out{"control", nullptr};
  for (run_id id = set.probe->main().runs.front(); id < runs.log.runs().size(); ++id) {
    const logged_run& run = runs.log.runs()[id];
    if (run.symptom != no_symptom || ranges::any_of(set.probe->region->ops, [&](node_id n) { return run.holds(n); }))
      continue;
    out.region = run.region;
    ++out.passes;
  }
  return out;
}

/// A backend that stays up can be broken by what it ran earlier.
inline bool fails_afresh(oracle& runs, const examined_set& examined) {
  const std::size_t tries = runs.is_unsteady ? passes_to_rule_out(examined.set.probe->counts()) : 1;
  for (std::size_t run = 0; run < tries; ++run) {
    runs.bound().worker.restart();
    if (runs.again(*examined.set.probe).symptom == examined.symptom) return true;
  }
  return false;
}

/// Adds the control to an examined set, or says why it cannot. The parts of a healed graph are controls, so
/// after that has passed this seldom needs a run. `blamed` are the units of all such sets.
inline std::variant<proof, std::string> prove(oracle& runs, const examined_set& examined, const unit_list& blamed) {
  const failing_set& set = examined.set;
  proof_run traced{"in a trace", nullptr};
  double luck_of_traces = 1;  // that a stray error would fall on this unit
  for (const logged_run& run : runs.log.runs()) {
    if (set.units.size() > 1 || !ranges::binary_search(run.pinned, set.units.front())) continue;
    traced.region = run.region;
    ++traced.failures;
    luck_of_traces *=
        (std::min)(1.0, static_cast<double>(run.pinned.size()) / static_cast<double>(run.region->ops.size()));
  }

  unit_list others;
  for (unit u = 0; u < runs.units().size() && controls_of(runs, set).passes == 0 && others.size() < 6; ++u) {
    if (ranges::binary_search(blamed, u) || !runs.candidate().is_supported(runs.units().members(u))) continue;
    others.push_back(u);
    const record::ending& end = runs.again(runs.log.record_of(runs.graph(), runs.key_of({u})));
    // A rule may be tighter than the candidate's rounding.
    const auto is_wrong = [&](const judgement& j) { return !j.passed && examined.noise.is_exceeded_by_one(j); };
    if (end.seen.ran() && !ranges::any_of(end.seen.judgements, is_wrong)) runs.log.excuse(end.runs.back());
  }
  proof_run control = controls_of(runs, set);
  if (control.passes == 0) {
    // Wrong values show that the candidate runs. Errors everywhere show nothing about a node.
    if (examined.symptom != wrong_value && set.units.size() < runs.units().size()) runs.check_alive();
    if (!others.empty()) return "nothing passed after it, so the candidate may fail whatever it runs";
    control.role = "no control, since no other op is left";
  } else if (runs.is_unsteady) {
    record& passing = runs.log.record_of(runs.graph(), {control.region->ops, control.region->outputs});
    const run_counts holding = runs.log.counts_holding(set.probe->region->ops, examined.symptom);
    // A group shows its fault in only some of the regions that hold it.
    // Where other regions have had the same error, their passes alone would flatter the control.
    const bool is_shared =
        examined.symptom != wrong_value && runs.log.has_struck_without(examined.symptom, set.probe->region->ops);
    const contrast_result result = contrast(
        set.units.size() == 1 ? holding : set.probe->counts(), is_shared ? 0 : control.passes,
        sound::luck / luck_of_traces, [&] { return runs.again(*set.probe).symptom == examined.symptom; },
        [&] { return runs.again(passing).symptom == examined.symptom; });
    if (result == contrast_result::both_fail) return "a region without it fails now and then too";
    if (result == contrast_result::undecided) return "it fails too seldom to be told from luck";
    control.passes = controls_of(runs, set).passes;
  }

  const run_counts alone = set.probe->counts();
  std::vector<proof_run> made{
      {set.units.size() == 1 ? "alone" : "together", set.probe->region, alone.failures, alone.passes}};
  if (traced.failures > 0) made.push_back(traced);
  if (examined.is_inherited && traced.failures == 0) made.push_back({"like an earlier culprit", nullptr});
  append(made, examined.runs);
  made.push_back(std::move(control));
  return proof(std::move(made));
}

}  // namespace culprit::detail
