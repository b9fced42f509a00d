#pragma once

#include <culprit/graph/plan.hpp>
#include <culprit/probe/reference.hpp>
#include <culprit/probe/signature.hpp>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace culprit::detail {

/// An outcome with the candidate's values and their judgements, one for each output of the region.
struct observation {
  outcome result;
  std::vector<any_value> values;
  std::vector<judgement> judgements;

  [[nodiscard]] bool ran() const { return result.kind == status::pass || result.kind == status::mismatch; }
};

/// All that is known of one region.
struct record {
  observation seen;  // a failure, once there has been one
  std::size_t passes = 0, failures = 0;
};

/// Runs probes, and keeps their count, their log and their outcomes.
class laboratory {
 public:
  explicit laboratory(binding bound) : bound_(std::move(bound)), clock_(bound_.limits), reference_(bound_, clock_) {}
  laboratory(const laboratory&) = delete;
  laboratory& operator=(const laboratory&) = delete;

  [[nodiscard]] const binding& bound() const { return bound_; }
  [[nodiscard]] const graph_index& graph() const { return *bound_.graph; }
  [[nodiscard]] const reference_run& reference() const { return reference_; }
  [[nodiscard]] const stopwatch& clock() const { return clock_; }

  const unit_graph& units() {
    if (!units_) units_.emplace(graph());
    return *units_;
  }

  [[nodiscard]] judgement judge(value_id v, const any_value& expected, const any_value& actual) const {
    comparison figures;
    return expected == actual ? judgement{} : bound_.judge(v, expected, actual, figures);
  }

  /// One probe, whatever is known already. `instead` replaces some of the values that enter.
  observation observe(region_ids ids, const value_map& instead = {}) {
    const auto region = std::make_shared<const region_ids>(std::move(ids));
    const std::vector<any_value> inputs = reference_.gather(region->inputs, instead);
    observation seen = run_counted(region, inputs);
    if (seen.ran()) assess(seen);
    if (std::exchange(judging_whole_, false) && seen.result.kind == status::mismatch) take_second_opinion(seen);
    log(seen.result);
    if (seen.result.failed()) export_failure(*region, inputs);
    return seen;
  }

  /// Probes a region until it has failed once or passed `passes` times, counting earlier runs.
  const record& probe(std::vector<node_id> ops, std::vector<value_id> exposed, std::size_t passes = 1) {
    record& known = memo_[{ops, exposed}];
    if (!known.seen.result.region) add_run(known, cut(graph(), std::move(ops), std::move(exposed)));
    while (known.seen.result.passed() && known.passes < passes) add_run(known, *known.seen.result.region);
    return known;
  }

  /// Probes a failing region again until it has failed `failures` times, or has passed.
  void insist(const region_ids& region, std::size_t failures) {
    record& known = memo_[{region.ops, region.outputs}];
    while (known.passes == 0 && known.failures < failures && known.seen.result.kind != status::invalid)
      add_run(known, region);
  }

  const record& probe_whole() {
    if (whole_ != nullptr) return *whole_;
    std::vector<value_id> outputs(graph().outputs().begin(), graph().outputs().end());
    std::erase_if(outputs, [&](value_id v) { return !is_computed(graph(), v); });
    sort_unique(outputs);
    judging_whole_ = true;
    whole_ =
        graph().ops().empty() ? &memo_[{}] : &probe({graph().ops().begin(), graph().ops().end()}, std::move(outputs));
    judging_whole_ = false;
    return *whole_;
  }

  /// Runs a region on `candidate` without judging it, counting it or logging it.
  observation run(const runner& candidate, const std::shared_ptr<const region_ids>& region,
                  std::span<const any_value> inputs) const {
    clock_.check();
    observation seen;
    outcome& out = seen.result;
    out.region = region;
    try {
      seen.values = candidate(*region, inputs);
      return seen;
    } catch (...) {
      out.kind = current_status();
      out.message = current_message();
    }
    // A cut that no backend can run says nothing about the candidate.
    std::string refusal;
    if (out.kind != status::invalid && region->ops.size() < graph().ops().size() &&
        !reference_.rerun(*region, reference_.gather(region->inputs), &refusal)) {
      out.kind = status::invalid;
      out.message = "the reference refuses the region too: " + refusal;
    }
    out.signature = signature_of(out.kind, out.message, graph(), *region);
    return seen;
  }

  observation run_counted(const std::shared_ptr<const region_ids>& region, std::span<const any_value> inputs) {
    clock_.check();
    if (bound_.limits.probes && probes >= *bound_.limits.probes) throw out_of_budget{"the probe budget ran out"};
    ++probes;
    ops_compiled += region->ops.size();
    return run(bound_.candidate, region, inputs);
  }

  /// Judges the values of an observation against the reference's.
  void assess(observation& seen) const {
    outcome& out = seen.result;
    seen.judgements.reserve(seen.values.size());
    for (std::size_t i = 0; i < seen.values.size(); ++i) {
      const value_id v = out.region->outputs[i];
      comparison figures;
      const judgement& verdict = seen.judgements.emplace_back(bound_.judge(v, reference_[v], seen.values[i], figures));
      out.score = i == 0 ? verdict.score : std::max(out.score, verdict.score);
      if (verdict.passed) continue;
      if (out.wrong.empty() && !figures.passed) out.difference = std::make_shared<const comparison>(std::move(figures));
      out.wrong.push_back(v);
      out.kind = status::mismatch;
      out.signature = to_string(status::mismatch);
    }
  }

  void log(const outcome& result, std::string conclusion = {}) {
    if (conclusion.empty())
      conclusion = result.passed()   ? "no fault shows here"
                   : result.failed() ? "a fault is among these ops"
                                     : "nothing is learned";
    steps.push_back({steps.size() + 1, policy, result, std::move(conclusion)});
    if (bound_.on_step) bound_.on_step(steps.back());
  }

  std::string policy;
  std::vector<step> steps;
  std::size_t probes = 0, ops_compiled = 0;
  bool intermittent = false;  // two runs of one region have disagreed
  bool keeps_values = false;  // whether the memo holds on to the values of failing probes

 private:
  static status current_status() {
    try {
      throw;
    } catch (const unsupported&) {
      return status::invalid;
    } catch (const backend_crash&) {
      return status::crash;
    } catch (const backend_timeout&) {
      return status::timeout;
    } catch (...) {
      return status::error;
    }
  }

  /// Exposing every value can change how the reference rounds. A candidate that agrees with the
  /// reference's run of the plain graph is not at fault.
  void take_second_opinion(observation& seen) const {
    const region_ids& region = *seen.result.region;
    const auto plain = reference_.rerun(region, reference_.gather(region.inputs));
    if (!plain) return;
    outcome agreed;
    agreed.region = seen.result.region;
    for (std::size_t i = 0; i < plain->size(); ++i) {
      const judgement verdict = judge(region.outputs[i], (*plain)[i], seen.values[i]);
      if (!verdict.passed) return;
      agreed.score = std::max(agreed.score, verdict.score);
    }
    seen = {agreed, {}, {}};
  }

  void add_run(record& known, region_ids region) {
    observation seen = observe(std::move(region));
    const outcome& before = known.seen.result;
    if (before.region && (before.signature != seen.result.signature || before.wrong != seen.result.wrong))
      intermittent = true;
    if (seen.result.kind != status::invalid) ++(seen.result.passed() ? known.passes : known.failures);
    const bool is_whole = seen.result.region->ops.size() == graph().ops().size();
    if (seen.result.passed() || !(keeps_values || is_whole)) seen.values.clear();
    if (!before.failed()) known.seen = std::move(seen);
  }

  void export_failure(const region_ids& region, std::span<const any_value> candidate_inputs) const {
    if (!bound_.export_region) return;
    const std::string name =
        region.outputs.empty() ? graph().name(region.ops.back()) : graph().name(region.outputs.front());
    bound_.export_region(region, reference_.gather(region.inputs), name + "_cpu");
    bound_.export_region(region, candidate_inputs, name + "_acc");
  }

  binding bound_;
  stopwatch clock_;
  reference_run reference_;
  std::optional<unit_graph> units_;
  std::map<std::pair<std::vector<node_id>, std::vector<value_id>>, record> memo_;
  const record* whole_ = nullptr;
  bool judging_whole_ = false;
};

}  // namespace culprit::detail
