#pragma once

#include <culprit/probe/detail/region_runner.hpp>
#include <culprit/probe/detail/run_log.hpp>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace culprit::detail {

/// Unwinds a search whose candidate no longer runs anything.
struct candidate_lost : harness_error {
  using harness_error::harness_error;
};

/// The one place that runs the candidate. It decides when a run is repeated, and tells an outage, a flaky
/// fault and a lost device from a steady failure.
class oracle : public region_runner {
 public:
  using region_runner::region_runner;

  /// Runs a region until it has failed once or passed `passes` times, counting earlier runs.
  const record& probe(region_key key, std::size_t passes = 1) {
    record& known = log.record_of(graph(), std::move(key));
    answer(known);
    while (known.result().passed() && known.counts().passes < passes) repeat(known);
    return known;
  }

  const record& probe_whole() {
    if (whole_ == nullptr) whole_ = &log.record_of(graph(), reference().whole());
    if (whole_->endings.empty()) enter("running the whole graph");
    if (whole_->endings.empty() && whole_->region->ops.empty())
      log.append(*whole_, {{.region = whole_->region}, {}, {}});
    answer(*whole_);
    return *whole_;
  }

  /// Gives a record its first answer that can be believed, if it has none.
  void answer(record& known) {
    while (known.endings.empty() || log.nature_of(known.main().symptom) == nature::outage) repeat(known);
    confirm(known);
  }

  /// One more run of a region that the log holds. Gives how that run ended.
  const record::ending& again(const record& known) {
    return repeat(log.record_of(graph(), {known.region->ops, known.region->outputs}));
  }

  /// Runs a failing region again until it has failed `failures` times, or two of its runs conflict.
  void insist(const record& known, std::size_t failures) {
    for (std::size_t run = 0; run < failures; ++run) {
      if (known.result().failed() && !known.is_in_conflict() && known.counts().failures < failures) again(known);
    }
  }

  /// A run with some of the candidate's passes off, which the log does not hold.
  outcome run_without(const std::vector<std::string>& passes, const std::shared_ptr<const region_ids>& region) {
    observation seen = candidate().run_without(passes, region);
    // An error counts if it is known to be steady, or comes twice running and is no known outage.
    symptom_id before = no_symptom;
    for (std::size_t run = 1; seen.result.kind == status::error && run < sound::failures_in_a_row; ++run) {
      const symptom_id now = log.symptom_of(seen.result);
      if (log.nature_of(now) == nature::steady ||
          (std::exchange(before, now) == now && log.nature_of(now) != nature::outage))
        break;
      seen = candidate().run_without(passes, region);
    }
    if (seen.ran()) assess(seen);
    const std::string off = passes.size() == 1 ? printable(passes.front()) : std::to_string(passes.size()) + " passes";
    if (bound().on_step) bound().on_step({steps.size(), "cure", seen.result, "with " + off + " turned off"});
    return seen.result;
  }

  /// With several jobs, runs at once the next few probes that a search expects to make.
  /// `upcoming(i)` gives the i-th, and the first is the one that it is about to ask for.
  void look_ahead(std::size_t count, const std::function<region_key(std::size_t)>& upcoming) {
    std::vector<region_ids> batch;
    for (std::size_t i = 0; bound().settings.jobs > 1 && i < (std::min)(count, bound().settings.jobs); ++i) {
      region_key key = upcoming(i);
      const bool is_known = log.find(key) != nullptr || !candidate().is_supported(key.first);
      region_ids region = cut(graph(), std::move(key.first), std::move(key.second));
      if (!is_known && !candidate().is_ready(region) && std::find(batch.begin(), batch.end(), region) == batch.end())
        batch.push_back(std::move(region));
      if (batch.empty()) return;
    }
    candidate().run_ahead(std::move(batch));
  }

  /// Throws candidate_lost unless something still runs: what ran before, or else some single op.
  void check_alive() {
    std::vector<record> canaries;
    const logged_run* smallest = nullptr;
    for (const logged_run& run : log.runs()) {
      if (run.ran() && (smallest == nullptr || run.region->ops.size() < smallest->region->ops.size())) smallest = &run;
    }
    const bool has_run = smallest != nullptr;
    if (has_run) canaries.emplace_back(*smallest->region);
    for (const unit u : spread_units(has_run ? 2 : sound::failures_in_a_row)) canaries.emplace_back(alone(u));
    // The first gets the most tries, since it is known to be able to run.
    const std::size_t tries = has_run ? sound::failures_in_a_row + canaries.size() - 1 : canaries.size();
    outcome last;
    for (std::size_t run = 0; run < tries; ++run) {
      const observation& seen = run_once(canaries[run < canaries.size() ? run : 0]).seen;
      if (seen.ran()) return;
      if (run == 0) last = seen.result;
    }
    if (bound().on_lost) bound().on_lost();
    throw candidate_lost((has_run ? "the candidate no longer runs what it ran before, so its device may be lost: "
                                  : "the candidate fails on every op that was tried, so its setup may be at fault: ") +
                         printable(last.message));
  }

  /// Up to `count` units that the candidate supports, from all over the graph.
  unit_list spread_units(std::size_t count) {
    unit_list all, out;
    for (unit u = 0; u < units().size(); ++u) {
      if (candidate().is_supported(units().members(u))) all.push_back(u);
    }
    count = (std::min)(count, all.size());
    for (std::size_t i = 0; i < count; ++i) out.push_back(all[(2 * i + 1) * all.size() / (2 * count)]);
    return out;
  }

  /// Exposes only the sinks, so that whatever was fused in the graph can be fused here.
  region_key key_of(const unit_list& chosen) {
    if (chosen.size() == units().size() && reference().whole().second.size() == sinks(graph(), graph().ops()).size())
      return reference().whole();
    std::vector<node_id> ops = units().ops(chosen);
    std::vector<value_id> exposed = sinks(graph(), ops);
    return {std::move(ops), std::move(exposed)};
  }

  /// Whether the candidate could not be asked: it refused the region, or failed for the way it was cut.
  bool is_refusal(const record::ending& end) {
    if (end.symptom <= refusal_symptom) return end.symptom == refusal_symptom;
    if (log.nature_of(end.symptom) == nature::of_the_cut) return true;
    // The whole graph ran these nodes without it. Only a gradient's error hides behind a wrong result.
    return log.nature_of(end.symptom) != nature::flaky && probe_whole().seen().ran() &&
           end.seen.result.message != wrong_gradient_message;
  }

  /// How often a region must pass before that is believed.
  [[nodiscard]] std::size_t passes_needed() const {
    if (!is_unsteady) return 1;
    run_counts pooled;
    for (const auto& entry : log.records()) {
      if (!entry.second.is_in_conflict()) continue;
      pooled.failures += entry.second.counts().failures;
      pooled.passes += entry.second.counts().passes;
    }
    return (std::max)(flaky_passes, passes_to_rule_out(pooled));
  }

  void note_conflict() {
    if (!std::exchange(is_unsteady, true)) ++revision;
  }

  /// For the progress report.
  void enter(std::string_view phase) { candidate().standing.phase = phase; }
  void narrow_to(std::size_t suspects) { candidate().standing.suspects = suspects; }
  [[nodiscard]] std::size_t probes() { return candidate().standing.probes; }

  void add_step(const outcome& result, std::string conclusion = {}) {
    if (conclusion.empty())
      conclusion = result.passed()   ? "no fault shows here"
                   : result.failed() ? "a fault is among these ops"
                                     : "nothing is learned";
    steps.push_back({steps.size() + 1, policy, result, std::move(conclusion)});
    if (bound().on_step) bound().on_step(steps.back());
  }

  run_log log;
  std::string policy;
  std::vector<step> steps;

  std::size_t flaky_passes = 5;
  bool takes_runs_as_they_come = true;  // as a policy that runs without proof does: no run is repeated unasked
  bool is_unsteady = false;             // two runs of one region have conflicted, outages apart
  std::size_t revision = 0;             // counts the discoveries that put earlier answers in doubt

 private:
  region_ids alone(unit u) {
    region_key key = key_of({u});
    return cut(graph(), std::move(key.first), std::move(key.second));
  }

  const record::ending& run_once(record& known) {
    observation seen = run_and_judge(known.region, known.instead, known.is_trace);
    const outcome result = seen.result;
    // A later step may need what a region got wrong, and nothing else of its values.
    for (std::size_t i = 0; (known.is_kept || known.is_trace) && i < seen.values.size(); ++i) {
      if (seen.judgements[i].identical || (result.passed() && known.is_kept)) seen.values[i].reset();
    }
    const record::ending& end = log.append(known, std::move(seen));
    const bool is_expected =
        end.seen.ran() || (whole_ != nullptr && !whole_->endings.empty() && end.symptom == whole_->main().symptom);
    unexpected_in_a_row_ = is_expected ? 0 : unexpected_in_a_row_ + 1;
    has_run_ = has_run_ || end.seen.ran();
    if (known.is_part) return end;
    add_step(result, log.nature_of(end.symptom) == nature::outage ? "an outage, so it is run again" : "");
    if (result.failed()) export_failure(*known.region, known.instead);
    return end;
  }

  const record::ending& run_past_outages(record& known) {
    for (std::size_t outages = 1;; ++outages) {
      const record::ending& end = run_once(known);
      if (!takes_runs_as_they_come && has_run_ && unexpected_in_a_row_ >= sound::failures_in_a_row) check_alive();
      if (log.nature_of(end.symptom) != nature::outage) return end;
      if (outages < 2 * sound::failures_in_a_row) continue;
      // Other regions run, so this is no longer an outage.
      check_alive();
      log.set_nature(end.symptom, nature::flaky, &known);
      note_conflict();
      return end;
    }
  }

  const record::ending& repeat(record& known) {
    const record::ending* end = &run_past_outages(known);
    confirm(known);
    if (known.is_in_conflict()) resolve_conflict(known);
    reconsider(known, *end);
    while (log.nature_of(end->symptom) == nature::outage) end = &run_past_outages(known);
    return *end;
  }

  /// An error that was never seen before is run again. A hang is too dear for that.
  void confirm(record& known) {
    const symptom_id symptom = known.main().symptom;
    if (takes_runs_as_they_come || log.nature_of(symptom) != nature::unconfirmed) return;
    if (known.result().kind != status::timeout && known.counts().runs() == 1) run_past_outages(known);
    if (known.is_in_conflict()) return resolve_conflict(known);
    // It may be a spell of outages, or the end of the device. So see that something runs, and try once more.
    if (has_run_) check_alive();
    if (has_run_ && known.result().kind == status::error) run_past_outages(known);
    if (known.is_in_conflict()) return resolve_conflict(known);
    log.set_nature(symptom, nature::steady);
  }

  void resolve_conflict(record& known) {
    // The whole graph gets more tries, since to call its error an outage may be to call it clean.
    const bool is_whole = &known == whole_;
    const std::size_t tries = (is_whole ? 3 : 2) * flaky_passes, enough = is_whole ? 2 : 3;
    std::vector<const record::ending*> errors = undecided_errors(known);
    const auto is_rare = [&](const record::ending* error) { return recurrences(known, *error) < enough; };
    for (std::size_t run = 0; run < tries && ranges::any_of(errors, is_rare); ++run) {
      run_past_outages(known);
      errors = undecided_errors(known);
    }
    sort_by(errors, [](const record::ending* error) { return static_cast<double>(error->runs.size()); });
    for (const record::ending* error : errors) {
      if (!known.is_in_conflict()) break;
      const bool is_outage = is_rare(error) || strikes_elsewhere(known, *error);
      log.set_nature(error->symptom, is_outage ? nature::outage : nature::flaky, &known);
      ++revision;
    }
    if (!known.is_in_conflict()) return confirm(known);
    for (const record::ending& end : known.endings) {
      if (end.symptom > refusal_symptom && log.nature_of(end.symptom) != nature::outage)
        log.set_nature(end.symptom, nature::flaky);
    }
    note_conflict();
  }

  /// Luck can make an outage look like the flaky error of one region. It gives itself away in another.
  void reconsider(record& known, const record::ending& end) {
    constexpr std::size_t most = 4;  // then it is the flaky error of several nodes
    if (end.seen.result.kind != status::error || log.nature_of(end.symptom) != nature::flaky ||
        reconsidered_.size() == most || !log.has_struck_without(end.symptom, known.region->ops) ||
        !reconsidered_.insert(known.region->ops).second || !strikes_elsewhere(known, end))
      return;
    log.set_nature(end.symptom, nature::outage, &known);
    ++revision;
  }

  /// How often an error came back after it had gone.
  static std::size_t recurrences(const record& known, const record::ending& error) {
    run_id gone = SIZE_MAX;
    for (const record::ending& end : known.endings) {
      const auto next = std::upper_bound(end.runs.begin(), end.runs.end(), error.runs.front());
      if (&end != &error && next != end.runs.end()) gone = (std::min)(gone, *next);
    }
    return static_cast<std::size_t>(error.runs.end() - std::upper_bound(error.runs.begin(), error.runs.end(), gone));
  }

  /// Only an error can be an outage: a crash or a hang that came once has still happened.
  [[nodiscard]] std::vector<const record::ending*> undecided_errors(const record& known) const {
    std::vector<const record::ending*> out;
    for (const record::ending& end : known.endings) {
      const nature so_far = log.nature_of(end.symptom);
      if (!takes_runs_as_they_come && end.seen.result.kind == status::error && so_far != nature::flaky &&
          so_far != nature::outage)
        out.push_back(&end);
    }
    return out;
  }

  /// Whether an error that comes and goes in a region also comes in two that share no op.
  bool strikes_elsewhere(record& known, const record::ending& error) {
    std::vector<record> controls;
    for (const unit u : spread_units(3)) controls.emplace_back(alone(u));
    if (controls.size() < 2) return false;
    const auto struck_twice = [&] {
      std::vector<const logged_run*> struck;
      for (const logged_run& run : log.runs()) {
        if (run.symptom == error.symptom) struck.push_back(&run);
      }
      return ranges::any_of(struck, [&](const logged_run* other) {
        return !ranges::any_of(struck.back()->region->ops, [&](node_id n) { return other->holds(n); });
      });
    };
    const std::size_t others = known.counts().runs() - error.runs.size();
    std::size_t next = 0;
    return contrast(
               {error.runs.size(), others}, 0, 1e-3, [&] { return run_past_outages(known).symptom == error.symptom; },
               [&] {
                 record& control = controls[next++ % controls.size()];
                 return run_past_outages(control).symptom == error.symptom && struck_twice();
               }) == contrast_result::both_fail;
  }

  record* whole_ = nullptr;
  std::set<std::vector<node_id>> reconsidered_;
  bool has_run_ = false;
  std::size_t unexpected_in_a_row_ = 0;
};

}  // namespace culprit::detail
