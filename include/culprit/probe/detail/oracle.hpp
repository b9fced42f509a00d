#pragma once

#include <culprit/graph/plan.hpp>
#include <culprit/probe/detail/candidate.hpp>
#include <culprit/probe/detail/pieces.hpp>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace culprit::detail {

/// All that is known of one region.
struct record {
  observation seen;  // a failure, once there has been one
  std::size_t passes = 0, failures = 0;
};

/// Judges probes, and keeps their log and their outcomes.
class oracle {
 public:
  explicit oracle(binding bound)
      : bound_(std::move(bound)),
        clock_(bound_.limits),
        reference_(bound_, clock_),
        candidate_(bound_, clock_, reference_) {}
  oracle(const oracle&) = delete;
  oracle& operator=(const oracle&) = delete;

  [[nodiscard]] const binding& bound() const { return bound_; }
  [[nodiscard]] const graph_index& graph() const { return *bound_.graph; }
  [[nodiscard]] const reference_run& reference() const { return reference_; }
  [[nodiscard]] candidate_runs& candidate() { return candidate_; }

  const unit_graph& units() {
    if (!units_) units_.emplace(graph());
    return *units_;
  }

  [[nodiscard]] judgement judge(value_id v, const any_value& expected, const any_value& actual) const {
    comparison figures;
    return expected == actual ? judgement{} : bound_.judge(v, expected, actual, figures);
  }

  /// One probe, whatever is known already. `instead` replaces some of the values that enter.
  observation observe(region_ids ids, const value_map& instead = {}, bool is_first_of_whole = false) {
    const auto region = std::make_shared<const region_ids>(std::move(ids));
    const std::vector<any_value> inputs = reference_.gather(region->inputs, instead);
    observation seen = run_within_memory(region, inputs);
    if (seen.ran()) assess(seen);
    if (is_first_of_whole && seen.result.kind == status::mismatch) take_second_opinion(seen);
    log(seen.result);
    if (seen.result.failed()) export_failure(*region, inputs);
    return seen;
  }

  /// Probes a region until it has failed once or passed `passes` times, counting earlier runs.
  const record& probe(std::vector<node_id> ops, std::vector<value_id> exposed, std::size_t passes = 1) {
    record& known = memo_[{ops, exposed}];
    if (!known.seen.result.region) add_run(known, observe(cut(graph(), std::move(ops), std::move(exposed))));
    while (known.seen.result.passed() && known.passes < passes) add_run(known, observe(*known.seen.result.region));
    return known;
  }

  /// Probes a failing region again until it has failed `failures` times, or has passed.
  void insist(const region_ids& region, std::size_t failures) {
    record& known = memo_[{region.ops, region.outputs}];
    while (known.passes == 0 && known.failures < failures && known.seen.result.kind != status::invalid)
      add_run(known, observe(region));
  }

  const record& probe_whole() {
    if (whole_ != nullptr) return *whole_;
    std::vector<value_id> outputs(graph().outputs().begin(), graph().outputs().end());
    std::erase_if(outputs, [&](value_id v) { return !is_computed(graph(), v); });
    sort_unique(outputs);
    const region_ids region = cut(graph(), {graph().ops().begin(), graph().ops().end()}, std::move(outputs));
    record& known = memo_[{region.ops, region.outputs}];
    enter("running the whole graph");
    if (!region.ops.empty() && !known.seen.result.region) add_run(known, observe(region, {}, true));
    whole_ = &known;
    return known;
  }

  /// What is remembered of a region; null if it was never probed.
  [[nodiscard]] const record* recall(const region_ids& region) const {
    const auto known = memo_.find({region.ops, region.outputs});
    return known == memo_.end() ? nullptr : &known->second;
  }

  /// With several jobs, runs at once the next few probes that a search expects to make.
  /// `upcoming(i)` gives the i-th, and the first is the one that it is about to ask for.
  void look_ahead(std::size_t count, const std::function<region_key(std::size_t)>& upcoming) {
    std::vector<region_ids> batch;
    for (std::size_t i = 0; bound_.settings.jobs > 1 && i < std::min(count, bound_.settings.jobs); ++i) {
      region_key key = upcoming(i);
      const bool is_known = memo_.contains(key) || !candidate_.is_supported(key.first);
      region_ids region = cut(graph(), std::move(key.first), std::move(key.second));
      if (!is_known && !candidate_.is_ready(region) && std::find(batch.begin(), batch.end(), region) == batch.end())
        batch.push_back(std::move(region));
      if (batch.empty()) return;
    }
    candidate_.run_ahead(std::move(batch));
  }

  /// The plan that heals these units. A part in which the candidate supports nothing is the reference's too.
  fallback_plan plan(const unit_list& healed) {
    fallback_plan out = plan_healing(units(), healed);
    for (auto& part : out.parts) {
      if (!candidate_.is_supported(part.ops)) part.backend = side::reference;
    }
    tag_parts(out);
    return out;
  }

  /// For the progress report.
  void enter(std::string_view phase) { candidate_.standing.phase = phase; }
  void narrow_to(std::size_t suspects) { candidate_.standing.suspects = suspects; }
  [[nodiscard]] std::size_t probes() const { return candidate_.standing.probes; }

  /// Judges the values of an observation against the reference's.
  void assess(observation& seen) {
    outcome& out = seen.result;
    seen.judgements.reserve(seen.values.size());
    for (std::size_t i = 0; i < seen.values.size(); ++i) {
      const value_id v = out.region->outputs[i];
      comparison figures;
      const judgement& verdict = seen.judgements.emplace_back(bound_.judge(v, reference_[v], seen.values[i], figures));
      out.score = i == 0 ? verdict.score : std::max(out.score, verdict.score);
      if (!verdict.passed) add_mismatch(out, v, std::move(figures));
    }
    candidate_.apply_filter(out);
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

  bool intermittent = false;  // two runs of one region have disagreed
  bool keeps_values = false;  // whether the memo holds on to the values of failing probes

 private:
  /// Cuts a probe that exposes more inner values than fit in memory after each window's worth.
  std::vector<std::vector<node_id>> windows(const region_ids& region) {
    if (bound_.window_bytes == 0) return {};
    std::vector<value_id> edge = region_outputs(graph(), region.ops);
    append(edge, sinks(graph(), region.ops));
    sort_unique(edge);
    if (ranges::all_of(region.outputs, [&](value_id v) { return ranges::binary_search(edge, v); })) return {};
    std::unordered_map<unit, std::size_t> bytes;
    for (const value_id v : region.outputs) bytes[units().of(graph().producer(v))] += bound_.bytes_of(reference_[v]);
    const node_set members(region.ops);
    std::vector<std::vector<node_id>> out(1);
    std::size_t filled = 0, settled = 0;  // the bytes of the last window, and its ops up to its last exposed one
    for (const unit u : units().touched_by(region.ops)) {
      if (filled > 0 && filled + bytes[u] > bound_.window_bytes && bytes[u] > 0) {
        std::vector<node_id> rest(out.back().begin() + static_cast<std::ptrdiff_t>(settled), out.back().end());
        out.back().resize(settled);
        out.push_back(std::move(rest));
        filled = 0;
      }
      std::ranges::copy_if(units().members(u), std::back_inserter(out.back()),
                           [&](node_id n) { return members.contains(n); });
      filled += bytes[u];
      if (bytes[u] > 0) settled = out.back().size();
    }
    for (auto& ops : out) sort_unique(ops);
    return out;
  }

  observation run_within_memory(const std::shared_ptr<const region_ids>& region, std::span<const any_value> inputs) {
    const auto pieces = windows(*region);
    if (pieces.size() < 2) return candidate_.run(region, inputs);
    observation seen;
    auto values =
        run_in_pieces(graph(), *region, inputs, pieces, [&](const region_ids& piece, std::span<const any_value> fed) {
          seen = candidate_.run(std::make_shared<const region_ids>(piece), fed);
          return seen.ran() ? std::optional(std::move(seen.values)) : std::nullopt;
        });
    if (values) seen.values = std::move(*values);
    seen.result.region = region;
    return seen;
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

  void add_run(record& known, observation seen) {
    const outcome& before = known.seen.result;
    if (before.region && (before.signature != seen.result.signature || before.wrong != seen.result.wrong))
      intermittent = true;
    if (seen.result.kind != status::invalid) ++(seen.result.passed() ? known.passes : known.failures);
    const bool is_whole = seen.result.region->ops.size() == graph().ops().size();
    const bool is_small = seen.result.region->ops.size() <= 8;  // a report shows where these are wrong
    if (seen.result.passed() || !(keeps_values || is_whole || is_small)) seen.values.clear();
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
  candidate_runs candidate_;
  std::optional<unit_graph> units_;
  std::map<region_key, record> memo_;
  const record* whole_ = nullptr;
};

}  // namespace culprit::detail
