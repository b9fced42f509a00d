#pragma once

#include <culprit/probe/detail/prober_state.hpp>
#include <culprit/search/detail/conclude.hpp>
#include <culprit/search/detail/culprit_summary.hpp>
#include <culprit/search/detail/passes.hpp>
#include <culprit/search/detail/prove.hpp>
#include <culprit/search/detail/review.hpp>
#include <culprit/search/detail/stages.hpp>
#include <culprit/search/detail/uncomputed.hpp>
#include <culprit/search/detail/warnings.hpp>
#include <utility>

namespace culprit::detail {

/// More than rounding could add up to: an error that is no number, or half the size of an output that no coarse op
/// feeds.
inline bool is_gross(const judgement& j) {
  return !j.passed && (j.score == infinity || (j.floating && j.error > 0.5 && j.coarse_rounding == 0));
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

/// One call of `find`: the whole graph, the policy, its suspects' examination, the healed graph, and the proofs.
class conclusion {
 public:
  conclusion(prober& p, const named_policy& policy)
      : prober_(p), state_(prober_state::of(p)), oracle_(state_.runs), policy_(policy) {}

  /// Nothing if the answer rests on stored runs that no longer hold.
  std::optional<report> reach() && {
    oracle_.policy = policy_.name;
    oracle_.takes_runs_as_they_come = false;
    until_stopped([&] {
      if (oracle_.reference().whole().second.empty() && !oracle_.graph().outputs().empty()) {
        report_.whole = run_uncomputed(oracle_);
      } else if (!run_whole() || unearned({})) {
        // It throws if the reference fails as the candidate did, and runs only with its values exposed.
        static_cast<void>(oracle_.reference().expected_of(*report_.whole->region));
        search_and_heal();
      }
    });
    set_aside_unwanted(found_);
    for (const finding& suspect : suspects_) doubt_of(suspect, "the search ended before it was examined");
    for (const finding& f : found_.culprits) append(blamed_, f.examined->set.units);
    sort_unique(blamed_);
    for (finding& examined : found_.culprits) convict_if_proved(std::move(examined));
    if (oracle_.bound().worker.restart) {
      for (finding& proved : std::exchange(report_.culprits, {})) convict_if_it_fails_afresh(std::move(proved));
    }
    // The runs of a proof may be the ones that show an error to be an outage.
    std::erase_if(report_.culprits,
                  [&](const finding& f) { return oracle_.log.nature_of(f.examined->symptom) == nature::outage; });
    if (is_going_on()) until_stopped([&] { is_stale_ = !stored_failures_hold(); });
    if (is_stale_) return std::nullopt;
    decide_verdict();
    find_cures();
    fill_in();
    return std::move(report_);
  }

 private:
  [[nodiscard]] bool has_passed_healed() const { return report_.healed && report_.healed->passed(); }
  [[nodiscard]] bool is_going_on() const { return report_.stopped.empty() && !is_lost_; }

  /// False if a budget or a lost candidate ended the step.
  bool until_stopped(const auto& step) {
    try {
      step();
      return true;
    } catch (const out_of_budget& stop) {
      if (is_going_on()) report_.stopped = stop.what();
    } catch (const candidate_lost& loss) {
      if (is_going_on()) found_.obstacle = loss.what();
      is_lost_ = true;
    }
    return false;
  }

  /// True if it passes. An error of it may later prove to have been an outage.
  bool run_whole() {
    report_.whole = oracle_.probe_whole().result();
    if (report_.whole->passed() && !oracle_.graph().ops().empty())
      report_.whole = oracle_.probe(oracle_.reference().whole(), sound::clean_runs).result();
    return report_.whole->passed();
  }

  /// If the graph passes with `healed` on the reference, but only by the tolerance of its coarse ops: the run of the
  /// other ops that stands against that.
  std::optional<outcome> unearned(const unit_list& healed) {
    if (healed.empty() ? !oracle_.probe_whole().seen().unless_loosened : !state_.healing.heal(healed).is_loosened)
      return std::nullopt;
    unit_list rest = oracle_.units().touched_by(oracle_.graph().ops());
    std::erase_if(rest, [&](unit u) { return ranges::binary_search(healed, u); });
    for (const error_source& source : found_.harmless) std::erase(rest, oracle_.units().of(source.node));
    search_context context(state_, rest, {}, found_);
    std::optional<failing_set> stage;
    context.until_settled([&] { stage = failing_stage(context.mismatch, rest); });
    return stage ? std::optional(stage->result()) : std::nullopt;
  }

  /// The candidate may have been mended in ways that a work folder cannot see.
  bool stored_failures_hold() {
    const stored_runs& stored = oracle_.bound().stored;
    if (!stored.were_used || !stored.were_used()) return true;
    const auto fails_again = [&](const outcome& failure) {
      for (std::size_t run = 0; run < (std::max)(found_.passes_needed, oracle_.passes_needed()); ++run) {
        observation seen = oracle_.candidate().run_uncounted(stored.candidate, failure.region);
        if (seen.ran()) oracle_.assess(seen);
        if (seen.result.kind == failure.kind) return true;
      }
      return false;
    };
    if (report_.culprits.empty()) return fails_again(found_.unproved.value_or(*report_.whole));
    return std::ranges::all_of(report_.culprits, fails_again, &finding::evidence);
  }

  void search_and_heal() {
    oracle_.enter("searching");
    try {
      policy_.run(prober_, found_);
    } catch (...) {
      take_unexamined();
      throw;
    }
    set_aside_unwanted(found_);
    for (const finding& f : found_.culprits) check_evidence(oracle_.graph(), f);
    take_unexamined();
    if (!suspects_.empty()) suspect_review(state_, found_).run(suspects_);
    set_aside_unwanted(found_);
    if (run_whole() && !oracle_.probe_whole().seen().unless_loosened) {
      found_ = {};
    } else if (found_.obstacle.empty()) {
      heal();
    }
  }

  /// A policy of the user's may pass on what `adaptive` found, but not change it.
  void take_unexamined() {
    const auto is_examined = [&](const finding& f) {
      return f.examined && f.evidence.region == f.examined->set.probe->region &&
             oracle_.units().touched_by(f.nodes) == f.examined->blamed() &&
             !(f.examined->is_inherited && oracle_.is_unsteady);
    };
    std::vector<finding> kept;
    for (finding& f : found_.culprits) {
      if (!f.nodes.empty()) (is_examined(f) ? kept : suspects_).push_back(std::move(f));
    }
    found_.culprits = std::move(kept);
  }

  void heal() {
    std::vector<node_id> ops = found_.also_healed;
    std::vector<std::shared_ptr<const examined_set>> convicted;
    for (const finding& f : found_.culprits) {
      append(ops, f.nodes);
      convicted.push_back(f.examined);
    }
    if (ops.empty()) {
      if (report_.whole->passed() && !found_.unproved) found_.unproved = unearned({});
      return;
    }
    const unit_list healed = oracle_.units().touched_by(ops);
    found_.passes_needed = (std::max)(found_.passes_needed, healed_passes_needed(oracle_, convicted));
    const healing& result = state_.healing.heal(healed, found_.passes_needed);
    if (result.result.passed() && !result.refusals.empty()) check_widened_plan(result, healed);
    report_.healed = result.result;
    report_.plan = result.plan;
    if (result.result.passed() && found_.drift.empty() && !found_.unproved) found_.unproved = unearned(healed);
  }

  /// A plan that was widened round refused cuts may hide another fault among the ops that it took in.
  void check_widened_plan(const healing& widened, const unit_list& healed) {
    const outcome& refused = widened.refusals.front();
    if (!ranges::any_of(found_.other_failures, [&](const outcome& known) { return is_same_failure(known, refused); }))
      found_.other_failures.push_back(refused);
    unit_list rest = oracle_.units().touched_by(oracle_.graph().ops());
    std::erase_if(rest, [&](unit u) { return ranges::binary_search(healed, u); });
    for (const error_source& source : found_.harmless) std::erase(rest, oracle_.units().of(source.node));
    const std::size_t taken_in =
        oracle_.units().touched_by(widened.plan.ops_on(side::reference)).size() - healed.size();
    if (taken_in == 0 || rest.empty() || !found_.drift.empty()) return;
    const record& known = oracle_.probe(oracle_.key_of(rest), found_.passes_needed);
    const bool is_cleared =
        known.result().passed() || (oracle_.is_refusal(known.main()) && taken_in <= sound::largest_group);
    if (!is_cleared && !found_.unproved) found_.unproved = known.result().failed() ? known.result() : *report_.whole;
  }

  void doubt_of(const finding& suspect, std::string reason) {
    found_.doubts.push_back({suspect.nodes, suspect.evidence, std::move(reason)});
  }

  void convict_if_proved(finding examined) {
    std::variant<proof, std::string> result("the search ended before a control was run");
    if (!examined.untested.empty() && !has_passed_healed()) {
      result = "the rest could not be run without " + quote(oracle_.graph().name(examined.untested.front())) +
               ", and the graph was not seen to pass without them all";
    } else if (!is_lost_ || controls_of(oracle_, examined.examined->set).passes > 0) {
      until_stopped([&] { result = prove(oracle_, *examined.examined, blamed_); });
    }
    if (const auto* reason = std::get_if<std::string>(&result)) {
      if (!found_.unproved) found_.unproved = examined.evidence;
      return doubt_of(examined, *reason);
    }
    examined.proof = std::get<proof>(result).runs();
    report_.culprits.push_back(std::move(examined));
  }

  void convict_if_it_fails_afresh(finding proved) {
    bool fails = false;
    const bool was_tried = !is_lost_ && until_stopped([&] { fails = fails_afresh(oracle_, *proved.examined); });
    if (!fails) {
      if (!found_.unproved) found_.unproved = proved.evidence;
      return doubt_of(proved, was_tried ? "it fails only in a process that has run other regions"
                                        : "the search ended before it was run in a fresh process");
    }
    proved.proof.push_back({"in a fresh process", proved.evidence.region, 1});
    report_.culprits.push_back(std::move(proved));
  }

  /// A budget that ends here takes nothing from the verdict.
  void find_cures() try {
    if (!is_going_on() || report_.verdict == verdict::clean) return;
    const std::size_t passes = (std::max)(found_.passes_needed, oracle_.passes_needed());
    const outcome& whole = oracle_.probe_whole().result();
    if (!whole.passed()) report_.cure = passes_.find_cure(whole, passes);
    for (finding& f : report_.culprits) {
      if (has_passed_healed()) f.cure = passes_.find_cure(f.evidence, passes);
    }
  } catch (const out_of_budget& stop) {
    report_.warnings.push_back(std::string("the search for a cure was cut short: ") + stop.what());
  }

  void decide_verdict() {
    report_.reason = reason_for_no_verdict();
    const bool passes = report_.whole && report_.whole->passed();
    if (passes && !report_.culprits.empty())
      report_.whole = oracle_.probe_whole().seen().unless_loosened.value_or(*report_.whole);
    if (report_.reason == reason::none)
      report_.verdict = !report_.culprits.empty() ? verdict::found : passes ? verdict::clean : verdict::drift;
  }

  reason reason_for_no_verdict() {
    if (!report_.stopped.empty()) return reason::budget;
    if (is_lost_) return reason::candidate_lost;
    if (!found_.obstacle.empty()) return reason::size_limit;
    const outcome& whole = *report_.whole;
    const bool is_loosened =
        whole.passed() && !oracle_.reference().whole().second.empty() && oracle_.probe_whole().seen().unless_loosened;
    if (found_.unproved && (is_loosened || !whole.passed()))
      return is_loosened && found_.unproved->kind != status::mismatch ? reason::unsupported : reason::unproved;
    if (whole.passed() && report_.culprits.empty()) {
      const std::size_t spared = oracle_.bound().random_ops.size();
      if (spared > 0 && spared == oracle_.graph().ops().size())
        found_.obstacle = "every node draws random numbers, so nothing ran on the candidate";
      const bool is_blank = !found_.obstacle.empty() || all_outputs(oracle_, has_no_finite_number);
      return is_blank ? reason::nothing_compared : reason::none;
    }
    if (has_passed_healed() && (!report_.culprits.empty() || is_drift())) return reason::none;
    if (!report_.culprits.empty()) return reason::not_located;
    return whole.kind == status::invalid ? reason::unsupported
           : whole.unwanted              ? reason::other_failure
                                         : reason::not_located;
  }

  /// A gross error is drift only if an op was seen to amplify it.
  bool is_drift() {
    const observation& whole = oracle_.probe_whole().seen();
    if (found_.drift.empty() || !whole.ran()) return false;
    return found_.amplifier || std::ranges::none_of(whole.judgements, is_gross);
  }

  void fill_in() {
    report& r = report_;
    r.graph = oracle_.bound().graph;
    sort_by(r.culprits, [](const finding& f) { return to_index(f.nodes.front()); });
    mark_look_alikes(oracle_, r.culprits);
    for (const finding& f : first_few(r.culprits, most_summaries)) r.summaries.push_back(summarize(oracle_, f));
    // It refers to the hunt, which the report may outlive.
    for (finding& f : r.culprits) f.examined.reset();
    r.error_path = std::move(found_.error_path);
    r.harmless = std::move(found_.harmless);
    r.drift = std::move(found_.drift);
    r.other_failures = std::move(found_.other_failures);
    r.doubts = std::move(found_.doubts);
    r.unsupported = std::move(found_.unsupported);
    r.obstacle = std::move(found_.obstacle);
    if (const healing* best = r.stopped.empty() ? nullptr : state_.healing.best_passing()) {
      r.healed = best->result;
      r.plan = best->plan;
    }
    if (r.verdict == verdict::clean) {
      r.whole->difference = oracle_.probe_whole().seen().nearest_miss;
      r.covered = coverage_of(oracle_);
    }
    if (!r.drift.empty()) r.amplifier = found_.amplifier;
    r.reference_exposed = oracle_.reference().exposes_all();
    r.pass_runs = oracle_.candidate().pass_runs - earlier_pass_runs_;
    r.rule = rule_names[oracle_.bound().rule.index()];
    if (!has_passed_healed())
      r.plan = state_.healing.plan(
          r.verdict == verdict::clean ? unit_list() : oracle_.units().touched_by(r.graph->ops()), false);
    r.intermittent = oracle_.is_unsteady;
    r.policy = policy_.name;
    r.probes = oracle_.probes();
    r.ops_compiled = oracle_.candidate().ops_compiled;
    r.steps = oracle_.steps;
    append(r.warnings, warnings_about(r, oracle_));
    if (r.verdict == verdict::unexplained && !is_lost_)
      r.smallest_failing = found_.unproved ? found_.unproved : smallest_failing(r);
  }

  prober& prober_;
  prober_state& state_;
  oracle& oracle_;
  const named_policy& policy_;
  report report_;
  pass_search passes_{oracle_};
  std::size_t earlier_pass_runs_ = oracle_.candidate().pass_runs;
  findings found_;
  std::vector<finding> suspects_;  // named by the policy, and not yet examined
  unit_list blamed_;
  bool is_lost_ = false, is_stale_ = false;
};

report conclude(prober& p, const named_policy& policy) {
  while (true) {
    if (std::optional<report> out = conclusion(p, policy).reach()) return std::move(*out);
    const problem bound = prober_state::of(p).runs.bound();
    bound.stored.discard();
    p = prober(bound);
  }
}

findings search_without_proof(prober& p, const named_policy& policy) {
  prober_state::of(p).runs.policy = policy.name;
  prober_state::of(p).runs.takes_runs_as_they_come = true;
  findings out;
  try {
    policy.run(p, out);
  } catch (const out_of_budget&) {  // NOLINT(bugprone-empty-catch): it gives what it has
  } catch (const candidate_lost& loss) {
    out.obstacle = loss.what();
  }
  for (finding& f : out.culprits) f.examined.reset();
  return out;
}

outcome run_nodes(prober& p, const std::optional<std::string>& start, const std::optional<std::string>& end) {
  prober_state& state = prober_state::of(p);
  state.runs.policy = "run_nodes";
  state.runs.takes_runs_as_they_come = true;
  const std::vector<node_id> ops = p.widen(ops_between(p.graph(), start, end));
  try {
    return p.settings().return_intermediate ? state.probe(ops, ops, false) : p.probe(ops);
  } catch (const out_of_budget& stop) {
    outcome out;
    out.kind = status::invalid;
    out.message = stop.what();
    return out;
  }
}

std::size_t probes_of(const prober& p) { return prober_state::of(p).runs.probes(); }
const std::vector<step>& steps_of(const prober& p) { return prober_state::of(p).runs.steps; }

}  // namespace culprit::detail
