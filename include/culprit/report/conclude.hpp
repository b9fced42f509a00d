#pragma once

#include <culprit/report/report.hpp>
#include <culprit/search/passes.hpp>
#include <functional>
#include <range/v3/algorithm/stable_sort.hpp>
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

/// The whole graph first, then the policy, and the healed graph last.
inline report conclude(prober& p, const std::function<void(prober&, findings&)>& policy) {
  laboratory& lab = prober_access::lab(p);
  report r;
  findings found;
  unit_list healed;
  try {
    r.whole = lab.probe_whole().seen.result;
    if (r.whole->passed()) r.verdict = verdict::clean;
    if (r.whole->failed()) policy(p, found);
    std::vector<node_id> ops = found.also_healed;
    for (const finding& f : found.culprits) {
      check_evidence(lab.graph(), f);
      append(ops, f.nodes);
    }
    if (!ops.empty()) {
      healed = lab.units().touched_by(ops);
      r.healed = prober_access::healing(p).heal(healed, found.passes_needed);
    }
    if (r.healed && r.healed->passed()) {
      if (!found.unproved && !found.drift.empty()) r.verdict = verdict::drift;
      if (!found.unproved && !found.culprits.empty()) r.verdict = verdict::found;
      pass_search passes(lab, found.passes_needed, r.pass_runs);
      for (finding& f : found.culprits) passes.find_cure(f);
    }
  } catch (const out_of_budget& stop) {
    r.stopped = stop.reason;
  }

  r.graph = lab.bound().graph;
  r.culprits = std::move(found.culprits);
  ranges::stable_sort(r.culprits, std::less<>(), [](const finding& f) -> const auto& { return f.nodes; });
  r.harmless = std::move(found.harmless);
  r.drift = std::move(found.drift);
  r.other_failures = std::move(found.other_failures);
  if (r.verdict != verdict::clean && !(r.healed && r.healed->passed()))
    healed = lab.units().touched_by(lab.graph().ops());
  r.plan = plan_healing(lab.units(), healed);
  r.intermittent = lab.intermittent;
  r.policy = lab.policy;
  r.probes = lab.probes;
  r.ops_compiled = lab.ops_compiled;
  r.steps = lab.steps;
  if (r.verdict == verdict::unexplained) r.smallest_failing = found.unproved ? found.unproved : smallest_failing(r);
  return r;
}

}  // namespace culprit::detail
