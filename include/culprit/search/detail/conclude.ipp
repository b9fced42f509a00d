#pragma once

#include <culprit/probe/detail/prober_state.hpp>
#include <culprit/search/detail/conclude.hpp>
#include <culprit/search/detail/culprit_summary.hpp>
#include <culprit/search/detail/passes.hpp>
#include <functional>
#include <utility>

namespace culprit::detail {

inline std::optional<outcome> smallest_failing(const report& r) {
  const outcome* followed = r.healed && r.healed->failed() ? &*r.healed : r.whole ? &*r.whole : nullptr;
  if (followed == nullptr || !followed->failed()) return std::nullopt;
  std::vector<bool> explained(r.graph->node_count());
  for (const error_source& source : r.harmless) explained[to_index(source.node)] = true;
  for (const finding& found : r.culprits) {
    for (const node_id n : found.nodes) explained[to_index(n)] = r.healed.has_value();
  }
  const outcome* smallest = followed;
  for (const step& s : r.steps) {
    const std::vector<node_id>& ops = s.result.region->ops;
    if (s.result.signature != followed->signature || ops.size() >= smallest->region->ops.size()) continue;
    if (!ranges::any_of(ops, [&](node_id n) -> bool { return explained[to_index(n)]; })) smallest = &s.result;
  }
  return *smallest;
}

/// A policy, whoever wrote it, may name only nodes that were in a probe that failed.
inline void check_evidence(const graph_index& graph, const finding& found) {
  for (const node_id n : found.nodes) {
    if (found.evidence.failed() && found.evidence.region && ranges::binary_search(found.evidence.region->ops, n))
      continue;
    throw error("the search blamed " + quote(graph.name(n)) + " without a failing probe that holds it");
  }
}

/// The plan still needs their nodes on the reference.
inline void set_aside_unwanted(findings& found) {
  for (const finding& f : found.culprits) {
    if (!f.evidence.unwanted) continue;
    found.other_failures.push_back(f.evidence);
    append(found.also_healed, f.nodes);
  }
  std::erase_if(found.culprits, [](const finding& f) { return f.evidence.unwanted; });
}

inline bool has_no_finite_output(oracle& lab) {
  const std::shared_ptr<const region_ids>& whole = lab.probe_whole().seen.result.region;
  if (!whole) return false;
  for (const value_id v : whole->outputs) {
    bool has_tensor = false, has_number = false;
    lab.bound().for_each_view(lab.bound().open(lab.reference()[v]), [&](const tensor_view& view) {
      has_tensor = true;
      has_number = has_number || view.location != device::cpu || compare(view, view).finite_pairs > 0;
    });
    if (has_number || !has_tensor) return false;
  }
  return !whole->outputs.empty();
}

inline std::vector<std::string> doubts_about(const report& r, oracle& lab) {
  if (r.verdict == verdict::clean && has_no_finite_output(lab))
    return {"the outputs hold no finite number, so this says little; try other inputs"};
  const auto gave_nothing = [](const finding& f) { return f.evidence.kind != status::mismatch; };
  if (r.verdict == verdict::found && r.culprits.size() > 1 && r.plan.ops_on(side::candidate).empty() &&
      ranges::all_of(r.culprits, gave_nothing))
    return {"the candidate fails on every op, so its setup may be at fault, and not these nodes"};
  return {};
}

report conclude(prober& p, const named_policy& policy) {
  oracle& lab = prober_state::of(p).lab;
  lab.policy = policy.name;
  report r;
  findings found;
  unit_list healed;
  try {
    r.whole = lab.probe_whole().seen.result;
    if (r.whole->passed()) r.verdict = verdict::clean;
    lab.enter("searching");
    if (!r.whole->passed()) policy.run(p, found);
    set_aside_unwanted(found);
    std::vector<node_id> ops = found.also_healed;
    for (const finding& f : found.culprits) {
      check_evidence(lab.graph(), f);
      append(ops, f.nodes);
    }
    if (!ops.empty()) {
      healed = lab.units().touched_by(ops);
      r.healed = prober_state::of(p).healing.heal(healed, found.passes_needed);
    }
    if (r.healed && r.healed->passed()) {
      if (!found.unproved && !found.drift.empty()) r.verdict = verdict::drift;
      if (!found.unproved && !found.culprits.empty()) r.verdict = verdict::found;
      pass_search passes(lab, found.passes_needed, r.pass_runs);
      for (finding& f : found.culprits) passes.find_cure(f);
    }
  } catch (const out_of_budget& stop) {
    r.stopped = stop.what();
    set_aside_unwanted(found);
  }

  r.graph = lab.bound().graph;
  r.culprits = std::move(found.culprits);
  sort_by(r.culprits, [](const finding& f) { return f.nodes.empty() ? 0 : to_index(f.nodes.front()); });
  for (const finding& f : first_few(r.culprits, most_summaries)) r.summaries.push_back(summarize(lab, f));
  r.error_path = std::move(found.error_path);
  r.harmless = std::move(found.harmless);
  r.drift = std::move(found.drift);
  r.other_failures = std::move(found.other_failures);
  if (r.verdict != verdict::clean && !(r.healed && r.healed->passed()))
    healed = lab.units().touched_by(lab.graph().ops());
  r.plan = lab.plan(healed);
  r.intermittent = lab.intermittent;
  r.policy = lab.policy;
  r.probes = lab.probes();
  r.ops_compiled = lab.candidate().ops_compiled;
  r.steps = lab.steps;
  r.warnings = doubts_about(r, lab);
  if (r.verdict == verdict::unexplained) r.smallest_failing = found.unproved ? found.unproved : smallest_failing(r);
  return r;
}

findings search_without_proof(prober& p, const named_policy& policy) {
  prober_state::of(p).lab.policy = policy.name;
  findings out;
  try {
    policy.run(p, out);
  } catch (const out_of_budget&) {
    return out;
  }
  return out;
}

outcome run_nodes(prober& p, const std::optional<std::string>& start, const std::optional<std::string>& end) {
  prober_state& bench = prober_state::of(p);
  bench.lab.policy = "run_nodes";
  const std::vector<node_id> ops = p.widen(ops_between(p.graph(), start, end));
  try {
    return p.settings().return_intermediate ? bench.probe(ops, ops, false) : p.probe(ops);
  } catch (const out_of_budget& stop) {
    outcome out;
    out.kind = status::invalid;
    out.message = stop.what();
    return out;
  }
}

std::size_t probes_of(const prober& p) { return prober_state::of(p).lab.probes(); }
const std::vector<step>& steps_of(const prober& p) { return prober_state::of(p).lab.steps; }

}  // namespace culprit::detail
