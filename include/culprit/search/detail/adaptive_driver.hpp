#pragma once

#include <culprit/probe/detail/prober_state.hpp>
#include <culprit/search/detail/drift.hpp>
#include <culprit/search/detail/hidden.hpp>
#include <culprit/search/detail/ledger.hpp>
#include <culprit/search/detail/narrowing.hpp>
#include <culprit/search/detail/unsupported.hpp>
#include <optional>

namespace culprit::detail {

/// Explains one failure after another, until the healed graph passes or nothing more can be shown.
class adaptive_driver {
 public:
  adaptive_driver(prober& p, findings& out, double rounding, std::size_t flaky_passes)
      : lab_(prober_state::of(p).lab),
        healing_(prober_state::of(p).healing),
        out_(out),
        tracing_(lab_),
        noise_{rounding},
        mismatches_(lab_, noise_, flaky_passes, std::string(to_string(status::mismatch))),
        book_(lab_, tracing_, lab_.units().touched_by(p.remaining(p.range())), out),
        unsupported_(mismatches_, book_),
        precedents_(lab_),
        flaky_passes_(flaky_passes) {
    lab_.keeps_values = true;
  }

  void run() {
    outcome failure = run_healed();
    if (!failure.failed()) return;
    // The rest in one piece stands in for a whole graph that was refused: a trace meets what it throws.
    const std::optional<outcome> unsplit = book_.healed_count() > 0 ? sweep() : std::nullopt;
    if (unsplit) failure = *unsplit;
    for (bool healed_failed = !unsplit;;) {
      const bool progress = explain_patiently(failure);
      out_.passes_needed = mismatches_.passes_needed();
      if (!progress && healed_failed) break;
      // The split can hide a fault by cutting through it, so look for more before splitting.
      const std::optional<outcome> more = progress ? sweep() : std::nullopt;
      healed_failed = !more;
      out_.passes_needed = mismatches_.passes_needed();
      failure = more ? *more : run_healed();
      if (!failure.failed()) return;
    }
    if (failure.kind == status::mismatch) explain_drift(failure);
  }

 private:
  /// What the culprits so far say about the first run of the whole graph.
  enum class account : std::uint8_t { complete, unknown, contradicted };

  /// With nothing healed, that is the whole graph.
  outcome run_healed() {
    const bool is_refused = lab_.probe_whole().seen.result.kind == status::invalid;
    while (true) {
      outcome result = healing_.heal(book_.healed(), out_.passes_needed);
      if (!is_refused || result.kind != status::invalid || !unsupported_.set_aside(*result.region)) return result;
    }
  }

  /// For the steps after which a flaky pass would start a long search for nothing.
  [[nodiscard]] std::size_t twice_as_patient(std::size_t usual) const {
    return lab_.intermittent ? 2 * flaky_passes_ : usual;
  }

  std::optional<outcome> sweep() {
    const account was = std::exchange(account_, account::unknown);
    const unit_list rest = book_.suspects();
    if (was == account::complete || rest.empty()) return std::nullopt;
    const observation& seen = mismatches_.probe(rest, was == account::contradicted ? flaky_passes_ : 1).seen;
    if (!seen.result.failed() || !mismatches_.following(seen.result).shows(seen)) return std::nullopt;
    return seen.result;
  }

  /// Passes that were taken at face value may have misled; if so, it starts again with more care.
  bool explain_patiently(const outcome& failure) {
    const std::size_t before = book_.healed_count();
    const bool was_intermittent = lab_.intermittent;
    mismatches_.take_note_of_flakiness();
    try {
      explain(failure);
      if (book_.healed_count() == before && !lab_.intermittent && !drifts_) recheck(failure);
    } catch (const misled&) {
      return explain_patiently(failure) || book_.healed_count() > before;
    }
    if (book_.healed_count() == before && lab_.intermittent != was_intermittent) return explain_patiently(failure);
    return book_.healed_count() > before;
  }

  void recheck(const outcome& failure) {
    const bool is_split_run = failure.kind == status::mismatch && book_.healed_count() > 0;
    if (!is_split_run) return lab_.insist(*failure.region, flaky_passes_ + 1);
    // The split graph has failed, so the same ops in one piece should fail sooner or later.
    const unit_list rest = book_.open();
    if (rest.empty()) return;
    const record& known = mismatches_.probe(rest, 2 * flaky_passes_);
    if (known.seen.result.failed()) lab_.insist(*known.seen.result.region, flaky_passes_ + 1);
  }

  void explain(const outcome& failure) {
    if (book_.open().empty()) return;
    if (failure.kind == status::mismatch) return explain_mismatch();
    constexpr std::size_t most_cut_failures = 8;  // beyond it, the backend cannot run cuts at all
    if (cut_failures_ == most_cut_failures) return;
    const symptom w = mismatches_.following(failure);
    unit_list suspects = lab_.units().touched_by(failure.region->ops);
    std::erase_if(suspects, [&](unit u) { return !book_.is_open(u); });
    lab_.enter("bisecting");
    const auto narrowed = narrow_error(w, suspects, failure_text(failure), precedents_);
    if (!narrowed) return;
    const failing_set group = prove(w, *narrowed, origin::other);
    // A message that lists all the bad ops of a region gets shorter when one is dropped.
    for (const unit u : group.units.size() > 1 ? group.units : unit_list()) {
      const observation& rest = w.probe(without(group.units, u)).seen;
      if (rest.result.failed() && !rest.ran() && is_abridged(rest.result.signature, group.result().signature))
        return explain(rest.result);
    }
    precedents_.add(group);
    if (is_caused_by_the_cut(w, group)) {
      book_.note_other(group.result());
      book_.heal_without_blame(group.units);
      ++cut_failures_;
    } else {
      book_.blame(w, group, failure.kind);
    }
  }

  /// Some backends throw on a node only because its inputs no longer come from their producers.
  bool is_caused_by_the_cut(const symptom& w, const failing_set& group) {
    const outcome& whole = lab_.probe_whole().seen.result;
    if (group.result().signature == whole.signature || group.result().message == wrong_gradient_message) return false;
    if (whole.kind == status::mismatch) {
      // The whole graph ran these nodes without it, unless that was luck.
      lab_.insist(*whole.region, flaky_passes_ + 1);
      if (!lab_.intermittent) return true;
    }
    const unit_list uncut = flagged(lab_.units().upstream(group.units));
    const observation& seen = w.probe(uncut).seen;
    return seen.ran() && !w.test(uncut, flaky_passes_);
  }

  void explain_mismatch() {
    const std::size_t before = book_.healed_count();
    const bool was_intermittent = lab_.intermittent;
    const auto stuck = [&] { return book_.healed_count() == before && lab_.intermittent == was_intermittent; };
    drifts_ = false;
    for (std::size_t run = 0; run < twice_as_patient(1) && stuck(); ++run) explain_by_trace();
    if (before == 0 && book_.healed_count() > 0)
      account_ = account_for(lab_.reference().gather(tracing_.outputs(), trace_->differing));
    if (!stuck()) return;

    const bool trace_fails = trace_->seen.ran() && !ends_of_trace().passed;
    if (trace_fails) explain_amplified();
    const bool same_failure =
        trace_fails && (before > 0 || account_for(lab_.reference().gather(tracing_.outputs(), trace_->differing)) !=
                                          account::contradicted);
    while (!same_failure && stuck() && explain_hidden()) {
    }
    drifts_ = (drifts_ || trace_fails) && stuck() && !unconfirmed_;
  }

  [[nodiscard]] judgement ends_of_trace() const {
    const std::vector<value_id> ends = sinks(lab_.graph(), trace_->seen.result.region->ops);
    return tracing_.judge(ends, lab_.reference().gather(ends), lab_.reference().gather(ends, trace_->differing));
  }

  /// Whether `predicted` are the outputs that the whole graph gave.
  account account_for(const std::optional<std::vector<any_value>>& predicted) {
    const observation& whole = lab_.probe_whole().seen;
    if (!predicted || !whole.ran()) return account::unknown;
    if (!tracing_.judge(tracing_.outputs(), *predicted, whole.values).passed) return account::contradicted;
    const bool masked = ranges::any_of(whole.judgements, [](const judgement& j) { return j.has_nonfinite; });
    return masked || deferred_ ? account::unknown : account::complete;
  }

  void explain_by_trace() {
    lab_.enter("tracing");
    lab_.narrow_to(lab_.units().ops(book_.open()).size());
    const trace& t = trace_.emplace(tracing_.run(book_.open()));
    if (!t.seen.ran()) book_.note_other(t.seen.result);
    if (out_.error_path.empty()) out_.error_path = t.path;
    noise_.level = std::max(noise_.level, t.noise_level());
    const std::size_t before = book_.healed_count();
    deferred_ = unconfirmed_ = false;
    std::vector<trace::entry> wrong = t.entries, right_alone;
    std::erase_if(wrong, [&](const trace::entry& e) { return e.added.passed || !noise_.is_exceeded_by_one(e.added); });
    lab_.enter("confirming");
    for (std::size_t at = 0; at < wrong.size(); ++at) {
      const trace::entry& e = wrong[at];
      if (!book_.is_open(e.where)) continue;
      lab_.narrow_to(wrong.size() - at);
      const bool is_harmful = tracing_.is_harmful(t, e.where);
      if (is_harmful)
        mismatches_.look_ahead(wrong.size() - at, [&](std::size_t i) { return unit_list{wrong[at + i].where}; });
      if (!is_harmful) {
        book_.excuse(e.where, e.added.error);
      } else if (!blame_alone(e.where, 1)) {
        right_alone.push_back(e);
      }
    }
    for (const trace::entry& e : right_alone) {
      if (!book_.is_open(e.where)) continue;
      // It may be wrong only on the bad values that it was handed; the next round will tell.
      // Otherwise it is tried again first: a flaky node is likelier than a pair.
      if (e.tainted && book_.healed_count() > before) {
        deferred_ = true;
      } else if (!blame_alone(e.where, twice_as_patient(flaky_passes_ - 1)) && !blame_with_partners(e.where)) {
        unconfirmed_ = true;
      }
    }
  }

  bool blame_alone(unit u, std::size_t passes) {
    const record& known = mismatches_.probe({u}, passes);
    const observation& seen = known.seen;
    const auto is_wrong = [&](const judgement& j) { return !j.passed && noise_.is_exceeded_by_one(j); };
    if (!seen.result.failed() || (seen.ran() && !ranges::any_of(seen.judgements, is_wrong))) return false;
    book_.blame(mismatches_, {{u}, &known}, status::mismatch);
    return true;
  }

  bool blame_with_partners(unit u) {
    const auto narrowed = narrow_partners(mismatches_, tracing_, book_.open(), u);
    if (narrowed) book_.blame(mismatches_, prove(mismatches_, *narrowed, origin::trace), status::mismatch);
    return !book_.is_open(u);
  }

  /// An error far above rounding can stay within the tolerance until later nodes scale it up.
  void explain_amplified() {
    std::vector<trace::entry> quiet = trace_->entries;
    std::erase_if(quiet,
                  [&](const trace::entry& e) { return !e.added.passed || !noise_.is_exceeded_by_many(e.added); });
    sort_by(quiet, [](const trace::entry& e) { return -e.added.error; });
    quiet.resize(std::min<std::size_t>(quiet.size(), 8));
    for (const trace::entry& e : quiet) {
      if (!tracing_.is_harmful(*trace_, e.where)) continue;
      const std::vector<bool> reached = lab_.units().downstream({&e.where, 1});
      unit_list path = book_.suspects();
      std::erase_if(path, [&](unit u) { return !reached[u]; });
      const auto prefix = path.empty() ? std::nullopt : shortest_prefix(mismatches_, path, 0);
      const auto narrowed = prefix ? narrow_back(mismatches_, *prefix) : std::nullopt;
      if (narrowed) return book_.blame(mismatches_, prove(mismatches_, *narrowed, origin::trace), status::mismatch);
    }
  }

  /// True if it cleared a group as harmless, so that another look may find the real one.
  bool explain_hidden() {
    lab_.enter("looking for a fusion");
    const unit_list suspects = book_.suspects();
    const auto narrowed = suspects.empty() ? std::nullopt : narrow_hidden(mismatches_, tracing_, suspects);
    if (!narrowed) return false;
    const auto only_drifts = [&](const failing_set& group) {
      const bool is_rounding = is_amplified_rounding(mismatches_, tracing_, group);
      drifts_ = drifts_ || is_rounding;
      return is_rounding;
    };
    // A proof takes several probes for each unit, which would be wasted on rounding.
    constexpr std::size_t large = 16;
    if (narrowed->units.size() > large && only_drifts(*narrowed)) return false;
    const failing_set group = prove(mismatches_, *narrowed, origin::hidden);
    if (only_drifts(group)) return false;
    // A group that throws once it is cut has no values of its own; its wider form has.
    const observation& seen = (group.probe->seen.ran() ? group : *narrowed).probe->seen;
    const value_map wrong = replayer::differing(seen);
    if (!tracing_.is_harmful(wrong)) {
      book_.excuse(mismatches_.first_wrong(seen).value_or(group.units.back()), seen.result.score);
      return true;
    }
    if (book_.healed_count() == 0) account_ = account_for(tracing_.carry(wrong));
    book_.blame(mismatches_, group, status::mismatch);
    return false;
  }

  void explain_drift(const outcome& failure) {
    if (!trace_ || !trace_->seen.ran() || trace_->scope != book_.open()) return;
    const observation& whole = lab_.probe_whole().seen;
    const bool is_slight =
        book_.healed_count() == 0 && failure.region == whole.result.region && !mismatches_.shows(whole);
    const bool adds_rounding = !trace_->entries.empty() && book_.healed_count() > 0 && !unconfirmed_;
    if (!drifts_ && !is_slight && !adds_rounding) return;
    const drift_analysis analysis(lab_, tracing_, *trace_);
    out_.drift = analysis.ranking();
    const auto cure = analysis.find_cure(healing_, book_.healed(), out_.passes_needed);
    if (!cure) return;
    book_.heal_without_blame(*cure);
    // Fusion alone changed the rounding, so no node stands out.
    if (out_.drift.empty()) {
      for (const node_id n : lab_.units().ops(*cure)) out_.drift.push_back({n});
    }
  }

  oracle& lab_;
  healer& healing_;
  findings& out_;
  replayer tracing_;
  noise_floor noise_;
  symptom mismatches_;
  ledger book_;
  unsupported_units unsupported_;
  generalizer precedents_;
  std::size_t flaky_passes_;
  std::optional<trace> trace_;  // the latest
  account account_ = account::unknown;
  std::size_t cut_failures_ = 0;
  bool deferred_ = false;     // a suspect of that trace waits for the next round
  bool unconfirmed_ = false;  // one could not be made to fail again
  bool drifts_ = false;       // it failed, and no node stood out
};

}  // namespace culprit::detail
