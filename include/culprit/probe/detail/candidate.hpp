#pragma once

#include <culprit/judge/detail/signature.hpp>
#include <culprit/probe/detail/reference.hpp>
#include <exception>
#include <future>
#include <map>
#include <utility>
#include <vector>

namespace culprit::detail {

/// An outcome with the candidate's values and their judgements, one for each output of the region.
struct observation {
  outcome result;
  std::vector<any_value> values;
  std::vector<judgement> judgements;
  std::shared_ptr<const comparison> nearest_miss{};  // of a whole graph's passing outputs, the furthest off
  std::optional<outcome> unless_loosened{};          // how those would fail, but for the tolerance of coarse ops

  [[nodiscard]] bool ran() const { return result.kind == status::pass || result.kind == status::mismatch; }

  /// The values that are not the reference's, bit for bit.
  [[nodiscard]] value_map differing() const {
    value_map out;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (values[i] && !judgements[i].identical) out.emplace(result.region->outputs[i], values[i]);
    }
    return out;
  }
};

/// Runs the candidate, counts the runs, and says what its exceptions mean. It judges no values.
class candidate_runs {
 public:
  candidate_runs(const problem& bound, const stopwatch& clock, const reference_run& reference)
      : bound_(bound), clock_(clock), reference_(reference) {
    standing.ops = standing.suspects = bound.graph->ops().size();
  }

  observation run(const std::shared_ptr<const region_ids>& region, std::span<const any_value> inputs) {
    const auto ready = ready_.empty() ? ready_.end() : ready_.find({region->ops, region->outputs});
    if (ready != ready_.end() && std::ranges::equal(inputs, reference_.gather(region->inputs))) {
      return interpret(region, std::move(ready_.extract(ready).mapped()));
    }
    if (is_supported(region->ops)) count(*region);
    if (!bound_.overlaps || !reference_.must_run_for(*region))
      return interpret(region, try_to_run(bound_.candidate, *region, inputs));
    attempt tried;
    {
      const auto beside =
          std::async(std::launch::async, [&] { tried = try_to_run(bound_.candidate, *region, inputs); });
      static_cast<void>(reference_.expected_of(*region));
      beside.wait();
    }
    return interpret(region, std::move(tried));
  }

  /// Another form of the candidate, whose runs are no probes.
  observation run_uncounted(const runner& candidate, const std::shared_ptr<const region_ids>& region) {
    clock_.check();
    return interpret(region, try_to_run(candidate, *region, reference_.gather(region->inputs)));
  }

  /// With some passes off. That is no probe either, but comes out of their budget.
  observation run_without(const std::vector<std::string>& passes, const std::shared_ptr<const region_ids>& region) {
    check_budget();
    ++pass_runs;
    return run_uncounted(bound_.candidate_without(passes), region);
  }

  [[nodiscard]] bool is_ready(const region_ids& region) const { return ready_.contains({region.ops, region.outputs}); }

  /// Runs regions side by side on the reference's values, and keeps the results for `run`.
  void run_ahead(std::vector<region_ids> regions) {
    if (bound_.limits.probes)
      regions.resize((std::min)(regions.size(), *bound_.limits.probes - standing.probes - pass_runs));
    if (regions.size() < 2) return;
    for (const region_ids& region : regions) count(region);
    std::vector<attempt> attempts(regions.size());
    {
      std::vector<std::future<void>> threads;
      for (std::size_t i = 0; i < regions.size(); ++i) {
        threads.push_back(std::async(std::launch::async, [&, i] {
          attempts[i] = try_to_run(bound_.candidate, regions[i], reference_.gather(regions[i].inputs));
        }));
      }
    }
    for (std::size_t i = 0; i < regions.size(); ++i)
      ready_[{regions[i].ops, regions[i].outputs}] = std::move(attempts[i]);
  }

  [[nodiscard]] bool is_supported(std::span<const node_id> ops) const {
    return ops.empty() || ranges::any_of(ops, [&](node_id n) -> bool { return bound_.supported[to_index(n)]; });
  }

  /// Failures that the user's filter accepts are all the same one.
  void apply_filter(outcome& result) {
    if (!bound_.same_failure || !result.failed()) return;
    const std::string text = failure_text(result);
    if (!first_failure_) first_failure_ = text;
    result.unwanted = !bound_.same_failure(*first_failure_, text);
    if (!result.unwanted && result.kind != status::mismatch) result.signature = "the wanted failure";
  }

  progress standing;
  std::size_t ops_compiled = 0, pass_runs = 0;

 private:
  struct attempt {
    std::vector<any_value> values;
    std::exception_ptr thrown;
  };

  void check_budget() const {
    clock_.check();
    if (bound_.limits.probes && standing.probes + pass_runs >= *bound_.limits.probes)
      throw out_of_budget("the probe budget ran out");
    if (bound_.on_progress) bound_.on_progress(standing);
  }

  void count(const region_ids& region) {
    check_budget();
    ++standing.probes;
    ops_compiled += region.ops.size();
  }

  [[nodiscard]] attempt try_to_run(const runner& candidate, const region_ids& region,
                                   std::span<const any_value> inputs) const {
    try {
      if (!is_supported(region.ops)) throw unsupported("the candidate supports none of these ops");
      return {candidate(region, inputs), nullptr};
    } catch (...) {
      return {{}, std::current_exception()};
    }
  }

  observation interpret(const std::shared_ptr<const region_ids>& region, attempt tried) {
    observation seen{{}, std::move(tried.values), {}};
    outcome& out = seen.result;
    try {
      if (tried.thrown) std::rethrow_exception(tried.thrown);
    } catch (...) {
      out = current_failure();
    }
    out.region = region;
    if (!tried.thrown) return seen;
    // A cut that no backend can run says nothing about the candidate.
    std::string refusal;
    if (out.kind != status::invalid && region->ops.size() < bound_.graph->ops().size() &&
        !reference_.rerun(*region, reference_.gather(region->inputs), &refusal)) {
      out.kind = status::invalid;
      out.message = "the reference refuses the region too: " + refusal;
    }
    out.signature = signature_of(out.kind, out.message, *bound_.graph, *region);
    apply_filter(out);
    return seen;
  }

  const problem& bound_;
  const stopwatch& clock_;
  const reference_run& reference_;
  std::map<region_key, attempt> ready_;
  std::optional<std::string> first_failure_;
};

}  // namespace culprit::detail
