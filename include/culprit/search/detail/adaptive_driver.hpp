#pragma once

#include <culprit/search/detail/drift_plan.hpp>
#include <culprit/search/detail/mismatch_search.hpp>
#include <culprit/search/detail/stages.hpp>
#include <culprit/search/detail/unsupported.hpp>
#include <optional>
#include <set>

// The default policy.
// 1. It runs the graph with every value exposed. The reference recomputes the differing nodes from the candidate's own
//    operands, which tells the node that made an error from those that inherited it.
// 2. The reference carries each such error to the outputs. If they pass, it is harmless. The other suspects run alone,
//    and one that passes alone is flaky or has a partner, which bisection finds.
// 3. If exposing hides the failure, it exposes about one value in eight, and walks back from the first wrong one.
// 4. A throw tells one bit, so it bisects, after trying any node that the message names. A hang costs a whole time-out,
//    so there it cuts off fifths. If the node that throws passes on the reference's values, the search turns to the
//    wrong value that reached it.
// 5. After one culprit it tries all that look like it, and goes round again while the healed graph fails.
// 6. If no node stands out, it hands the outputs' error back through the graph to rank its sources, and searches that
//    order for a small set to keep on the reference.
namespace culprit::detail {

/// Locates, examines, generalizes and runs the healed graph, until that passes or nothing more can be shown.
class adaptive_driver {
 public:
  adaptive_driver(prober& p, findings& out, double rounding)
      : context_(prober_state::of(p), prober_state::of(p).runs.units().touched_by(p.remaining(p.range())), {rounding},
                 out),
        oracle_(context_.runs),
        standings_(context_.standings),
        healer_(prober_state::of(p).healing),
        out_(out),
        mismatches_(context_),
        unsupported_(context_.mismatch, standings_) {}

  void run() {
    context_.until_settled([&] { explain_all(); });
    const outcome& whole = oracle_.probe_whole().result();
    const auto is_cause = [&](const finding& found) { return found.failure == whole.kind; };
    if (whole.failed() && !ranges::any_of(out_.culprits, is_cause) && has_met_victim_) {
      for (finding& found : out_.culprits) found.failure = whole.kind;
    }
  }

 private:
  struct healed_run {
    outcome result;
    bool is_loosened = false;    // it passes only by the tolerance of its coarse ops
    bool has_set_aside = false;  // units that the candidate refuses
  };

  void explain_all() {
    for (bool is_split_due = false; out_.obstacle.empty() && out_.doubts.size() < thrift::doubts;) {
      // The split can hide a fault by cutting through it, so look for more before splitting.
      const bool may_run_rest = !std::exchange(is_split_due, false) && standings_.has_healed();
      const std::optional<outcome> unsplit = may_run_rest ? run_rest() : std::nullopt;
      const auto [failure, is_loosened, has_set_aside] = unsplit ? healed_run{*unsplit} : run_healed();
      if (failure.passed() && is_loosened && explain_stage() != headway::stuck) continue;
      if (!failure.failed()) return;
      // The rest in one piece stands in for a whole graph that was refused.
      if (has_set_aside) continue;
      const headway did = explain(failure);
      if (is_decisive(did)) continue;
      if (did != headway::drifts) recheck(failure);
      if (!unsplit) return explain_drift(failure, did);
      is_split_due = true;
    }
  }

  /// With nothing healed, that is the whole graph.
  healed_run run_healed() {
    const record& whole = oracle_.probe_whole();
    const bool is_refused = whole.main().symptom == refusal_symptom;
    for (healed_run out;; out.has_set_aside = true) {
      out_.passes_needed = healed_passes_needed(oracle_, standings_.convicted());
      const healing* split = standings_.has_healed() ? &healer_.heal(standings_.healed(), out_.passes_needed) : nullptr;
      out.result = split != nullptr ? split->result : oracle_.probe_whole().result();
      out.is_loosened = split != nullptr ? split->is_loosened : whole.seen().unless_loosened.has_value();
      context_.mismatch.check_revision();
      if (!is_refused || out.result.kind != status::invalid || !unsupported_.set_aside(out.result)) return out;
    }
  }

  /// Deals with the other ops of a graph that passes only by the tolerance of its coarse ones.
  headway explain_stage() {
    const std::optional<failing_set> stage = failing_stage(context_.mismatch, standings_.suspects());
    if (!stage || !context_.mismatch.shows(stage->probe->main())) return headway::stuck;
    const headway did = mismatches_.explain(stage->units);
    for (const unit u : did == headway::drifts ? context_.mismatch.wrong_units(stage->probe->seen()) : unit_list())
      standings_.excuse(u, stage->result().score);
    return did;
  }

  /// All suspects in one piece, unless the culprits so far account for the whole failure.
  std::optional<outcome> run_rest() {
    const account was = mismatches_.take_account();
    const unit_list rest = standings_.suspects();
    if (was == account::complete || rest.empty()) return std::nullopt;
    const record& known = context_.mismatch.probe(rest, was == account::contradicted ? oracle_.flaky_passes : 1);
    const answer given = context_.mismatch.answer_of(known);
    if (given == answer::refused) standings_.note_other(known.result());
    return given == answer::fails || given == answer::other_failure ? std::optional(known.result()) : std::nullopt;
  }

  /// Nothing was found, perhaps because passes were believed too soon. A conflict starts the search again.
  void recheck(const outcome& failure) {
    const unit_list rest = failure.kind == status::mismatch ? standings_.on_candidate() : suspects_in(failure);
    if (rest.empty()) return;
    // If the split graph has failed, the same ops in one piece should fail sooner or later.
    const record& known = context_.mismatch.probe(rest, 2 * oracle_.flaky_passes);
    context_.mismatch.insist(known, failure.kind == status::timeout ? 2 : 2 * oracle_.flaky_passes);
    // How patient to be follows from how often it fails, which more runs tell better.
    const std::size_t patience = oracle_.passes_needed();
    if (!known.is_in_conflict() || ++rechecks_ > 3) return;
    for (std::size_t run = 0; run < 4 * patience; ++run) static_cast<void>(context_.mismatch.fails_again(known));
    if (known.counts().failures > 1) throw answers_revised{};
  }

  [[nodiscard]] unit_list suspects_in(const outcome& failure) const {
    unit_list suspects = oracle_.units().touched_by(failure.region->ops);
    std::erase_if(suspects, [&](unit u) { return !standings_.is_open(u); });
    return suspects;
  }

  headway explain(const outcome& failure) {
    const symptom followed = context_.mismatch.following(oracle_.log.symptom_of(failure));
    const unit_list scope = followed.follows_mismatch() ? standings_.on_candidate() : suspects_in(failure);
    if (scope.empty()) return headway::stuck;
    if (const headway did = explain_as_look_alikes(followed, scope); is_decisive(did)) return did;
    return followed.follows_mismatch() ? mismatches_.explain(scope)
                                       : explain_error(followed, scope, failure_text(failure));
  }

  /// A trace finds all wrong nodes at once, so this is for the faults that it cannot show.
  headway explain_as_look_alikes(const symptom& followed, const unit_list& scope) {
    headway did = headway::stuck;
    for (; generalized_ < standings_.convicted().size() && !is_decisive(did); ++generalized_) {
      const std::shared_ptr<const examined_set> model = standings_.convicted()[generalized_];
      if (model->is_inherited || model->symptom != followed.id() ||
          (followed.follows_mismatch() && is_pinned(oracle_, model->set.units)))
        continue;
      oracle_.enter("trying look-alikes");
      unit_list suspects = scope;
      std::erase_if(suspects, [&](unit u) { return !standings_.is_suspect(u); });
      const std::vector<failing_set> failing =
          failing_look_alikes(followed, look_alikes(oracle_, model->set.units, suspects));
      for (std::size_t member = 0; model->set.units.size() > 1 && member < model->set.units.size(); ++member) {
        std::vector<unit_list> rests;
        for (const failing_set& like : failing) rests.push_back(without(like.units, like.units[member]));
        clear_in_batches(followed, rests);
      }
      for (const failing_set& like : failing)
        did |= followed.follows_mismatch() ? mismatches_.take_group(like, failing.size() >= thrift::few_alike)
                                           : context_.try_guess(followed, like, followed.kind());
    }
    return did;
  }

  /// Follows one error, and turns to any other failure that it meets on the way, once for each.
  headway explain_error(const symptom& first, unit_list scope, std::string message) {
    std::vector<std::pair<symptom_id, unit_list>> pending{{first.id(), std::move(scope)}};
    std::set<symptom_id> met{first.id()};
    if (wrong_values_lead_nowhere_) met.insert(wrong_value);
    const auto is_new = [&](const record& other) { return met.insert(other.main().symptom).second; };
    headway did = headway::stuck;
    while (!pending.empty() && !is_decisive(did)) {
      const symptom followed = first.following(pending.back().first);
      const unit_list suspects = pending.back().second;
      if (followed.follows_mismatch()) {
        did |= mismatches_.explain(suspects);
        wrong_values_lead_nowhere_ = did != headway::healed;
        has_met_victim_ = has_met_victim_ || did == headway::healed;
        pending.pop_back();
        continue;
      }
      const auto guess =
          locate({clue::error, followed, context_.replay, suspects, 0, std::exchange(message, {}), is_new});
      if (guess && !followed.shows(guess->probe->main())) {
        pending.emplace_back(guess->probe->main().symptom, guess->units);
        message = failure_text(guess->result());
        continue;
      }
      pending.pop_back();
      if (!guess) continue;
      const examination result = context_.examine(followed, *guess);
      did |= context_.enter(followed, result, followed.kind());
      if (const std::optional<failing_set> cause = cause_behind(result)) {
        has_met_victim_ = true;
        did |= mismatches_.take_group(*cause, true);
      }
    }
    return did;
  }

  /// For a failure that is left when all else has been tried.
  void explain_drift(const outcome& failure, headway did) {
    const std::optional<reviewed_trace>& latest = mismatches_.latest();
    if (failure.kind != status::mismatch || !latest || !latest->seen.ran() ||
        latest->scope != standings_.on_candidate())
      return;
    const record& whole = oracle_.probe_whole();
    const bool is_slight =
        !standings_.has_healed() && failure.region == whole.region && !context_.mismatch.shows(whole.main());
    const bool adds_rounding = !latest->entries.empty() && standings_.has_healed() && !latest->has_unconfirmed;
    if (did != headway::drifts && !is_slight && !adds_rounding) return;
    const drift_analysis analysis(oracle_, context_.replay, *latest);
    out_.drift = analysis.ranking();
    if (analysis.amplifier()) out_.amplifier = analysis.amplifier();
    const auto cure = drift_planner(oracle_, healer_, analysis, standings_.healed(), out_.passes_needed).find();
    if (!cure) return;
    standings_.heal_without_blame(*cure);
    // Fusion alone changed the rounding, so no node stands out.
    if (out_.drift.empty()) {
      for (const node_id n : oracle_.units().ops(*cure)) out_.drift.push_back({n});
    }
  }

  search_context context_;
  oracle& oracle_;
  ledger& standings_;
  healer& healer_;
  findings& out_;
  mismatch_search mismatches_;
  unsupported_units unsupported_;
  std::size_t generalized_ = 0, rechecks_ = 0;
  bool has_met_victim_ = false;
  bool wrong_values_lead_nowhere_ = false;  // following one, during the search for an error, found no culprit
};

}  // namespace culprit::detail
