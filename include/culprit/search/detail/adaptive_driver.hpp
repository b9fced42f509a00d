#pragma once

#include <culprit/search/detail/drift_plan.hpp>
#include <culprit/search/detail/locate_error.hpp>
#include <culprit/search/detail/mismatch_search.hpp>
#include <culprit/search/detail/stages.hpp>
#include <culprit/search/detail/unsupported.hpp>
#include <optional>
#include <set>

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
    context_.until_settled([&] {
      if (const std::optional<outcome> left = explain_all(); left && left->kind == status::mismatch)
        explain_drift(*left);
    });
    const outcome& whole = oracle_.probe_whole().result();
    const auto is_cause = [&](const finding& found) { return found.failure == whole.kind; };
    if (whole.failed() && !ranges::any_of(out_.culprits, is_cause) && has_met_victim_) {
      for (finding& found : out_.culprits) found.failure = whole.kind;
    }
  }

 private:
  /// Gives the failure that is left, if there is one.
  std::optional<outcome> explain_all() {
    constexpr std::size_t most_doubts = 8;  // by then the candidate cannot be searched
    for (bool is_split_due = false; out_.obstacle.empty() && out_.doubts.size() < most_doubts;) {
      // The split can hide a fault by cutting through it, so look for more before splitting.
      const std::optional<outcome> unsplit = is_split_due || standings_.healed_count() == 0 ? std::nullopt : run_rest();
      const std::size_t before = standings_.healed_count();
      outcome failure = unsplit ? *unsplit : run_healed();
      if (failure.passed() && is_loosened_ && explain_stage()) continue;
      if (!failure.failed()) return std::nullopt;
      is_split_due = false;
      // The rest in one piece stands in for a whole graph that was refused.
      if (standings_.healed_count() > before) continue;
      explain(failure);
      if (standings_.healed_count() > before || !out_.obstacle.empty()) continue;
      if (!mismatches_.drifts) recheck(failure);
      if (!unsplit) return failure;
      is_split_due = true;
    }
    return std::nullopt;
  }

  /// With nothing healed, that is the whole graph.
  outcome run_healed() {
    const bool is_refused = oracle_.probe_whole().main().symptom == refusal_symptom;
    while (true) {
      out_.passes_needed = healed_passes_needed(oracle_, standings_.convicted());
      outcome result = standings_.healed_count() == 0 ? oracle_.probe_whole().result()
                                                      : healer_.heal(standings_.healed(), out_.passes_needed).result;
      is_loosened_ = standings_.healed_count() == 0 ? oracle_.probe_whole().seen().unless_loosened.has_value()
                                                    : healer_.heal(standings_.healed(), out_.passes_needed).is_loosened;
      context_.mismatch.check_revision();
      if (!is_refused || result.kind != status::invalid || !unsupported_.set_aside(*result.region)) return result;
    }
  }

  /// For a graph that passes only by the tolerance of its coarse ops. True if some of the others were dealt with.
  bool explain_stage() {
    const std::optional<failing_set> stage = failing_stage(context_.mismatch, standings_.suspects());
    if (!stage || !context_.mismatch.shows(stage->probe->main())) return false;
    const std::size_t before = standings_.suspects().size();
    mismatches_.explain(stage->units);
    for (const unit u : mismatches_.drifts ? context_.mismatch.wrong_units(stage->probe->seen()) : unit_list())
      standings_.excuse(u, stage->result().score);
    return standings_.suspects().size() < before;
  }

  /// All suspects in one piece, unless the culprits so far account for the whole failure.
  std::optional<outcome> run_rest() {
    const account was = std::exchange(mismatches_.explained, account::unknown);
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

  void explain(const outcome& failure) {
    const symptom w = context_.mismatch.following(oracle_.log.symptom_of(failure));
    const unit_list scope = w.follows_mismatch() ? standings_.on_candidate() : suspects_in(failure);
    if (scope.empty() || explain_as_look_alikes(w, scope)) return;
    if (w.follows_mismatch()) return mismatches_.explain(scope);
    explain_error(w, scope, failure_text(failure));
  }

  /// A trace finds all wrong nodes at once, so this is for the faults that it cannot show.
  bool explain_as_look_alikes(const symptom& w, const unit_list& scope) {
    const std::size_t before = standings_.healed_count();
    for (; generalized_ < standings_.convicted().size() && standings_.healed_count() == before; ++generalized_) {
      const std::shared_ptr<const examined_set> model = standings_.convicted()[generalized_];
      if (model->is_inherited || model->symptom != w.id() ||
          (w.follows_mismatch() && is_pinned(oracle_, model->set.units)))
        continue;
      oracle_.enter("trying look-alikes");
      unit_list suspects = scope;
      std::erase_if(suspects, [&](unit u) { return !standings_.is_suspect(u); });
      const std::vector<failing_set> failing = failing_look_alikes(w, look_alikes(oracle_, model->set.units, suspects));
      for (std::size_t member = 0; model->set.units.size() > 1 && member < model->set.units.size(); ++member) {
        std::vector<unit_list> rests;
        for (const failing_set& like : failing) rests.push_back(without(like.units, like.units[member]));
        clear_in_batches(w, rests);
      }
      constexpr std::size_t few = 4;  // of more, the first stands for the harm that they do
      for (const failing_set& like : failing) {
        if (w.follows_mismatch()) {
          mismatches_.take_group(like, failing.size() >= few);
        } else {
          context_.enter(w, context_.examine(w, like), w.kind());
        }
      }
    }
    return standings_.healed_count() > before;
  }

  /// Follows one error, and turns to any other failure that it meets on the way, once for each.
  void explain_error(const symptom& followed, unit_list scope, std::string message) {
    const std::size_t before = standings_.healed_count();
    std::vector<std::pair<symptom_id, unit_list>> pending{{followed.id(), std::move(scope)}};
    std::set<symptom_id> met{followed.id()};
    if (wrong_values_lead_nowhere_) met.insert(wrong_value);
    while (!pending.empty() && standings_.healed_count() == before && out_.obstacle.empty()) {
      const symptom w = followed.following(pending.back().first);
      const unit_list suspects = pending.back().second;
      if (w.follows_mismatch()) {
        mismatches_.explain(suspects);
        has_met_victim_ = has_met_victim_ || standings_.healed_count() > before;
        wrong_values_lead_nowhere_ = standings_.healed_count() == before;
        pending.pop_back();
        continue;
      }
      oracle_.enter("bisecting");
      std::optional<failing_set> guess = locate_by_message(w, suspects, std::exchange(message, {}));
      if (!guess)
        guess = locate_error(w, suspects, [&](const record& other) { return met.insert(other.main().symptom).second; });
      if (guess && !w.shows(guess->probe->main())) {
        pending.emplace_back(guess->probe->main().symptom, guess->units);
        message = failure_text(guess->result());
        continue;
      }
      pending.pop_back();
      const auto cause = guess ? context_.enter(w, context_.examine(w, *guess), w.kind()) : std::nullopt;
      if (!cause) continue;
      has_met_victim_ = true;
      mismatches_.take_group(*cause, true);
    }
  }

  void explain_drift(const outcome& failure) {
    const std::optional<trace>& latest = mismatches_.latest;
    if (!latest || !latest->seen.ran() || latest->scope != standings_.on_candidate()) return;
    const record& whole = oracle_.probe_whole();
    const bool is_slight =
        standings_.healed_count() == 0 && failure.region == whole.region && !context_.mismatch.shows(whole.main());
    const bool adds_rounding = !latest->entries.empty() && standings_.healed_count() > 0 && !mismatches_.unconfirmed;
    if (!mismatches_.drifts && !is_slight && !adds_rounding) return;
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
  bool has_met_victim_ = false, is_loosened_ = false;
  bool wrong_values_lead_nowhere_ = false;  // following one, during the search for an error, found no culprit
};

}  // namespace culprit::detail
