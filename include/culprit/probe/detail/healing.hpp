#pragma once

#include <culprit/graph/plan.hpp>
#include <culprit/probe/detail/cut_planner.hpp>
#include <map>
#include <utility>

namespace culprit::detail {

/// A plan, and how the graph ran by it.
struct healing {
  fallback_plan plan;
  outcome result;
  std::vector<outcome> refusals;  // of parts of earlier plans, which this one cuts round
  std::size_t passes = 0;
  bool is_loosened = false;  // it passed only by the tolerance of coarse ops
};

/// Runs the graph really split, with some units on the reference, and judges its outputs.
class healer {
 public:
  healer(oracle& runs, cut_planner& cuts) : oracle_(runs), cuts_(cuts) {}

  /// Counts earlier runs towards `passes`. A plan of which the candidate refuses a part is changed until it
  /// does not, and may then keep more than `healed` on the reference.
  const healing& heal(unit_list healed, std::size_t passes = 1) {
    require(!healed.empty(), "some unit to heal");
    sort_unique(healed);
    oracle_.enter("running the healed graph");
    const auto [entry, is_new] = memo_.try_emplace(healed);
    healing& known = entry->second;
    if (is_new) known.plan = plan(healed, false);
    if (oracle_.log.nature_of(oracle_.log.symptom_of(known.result)) == nature::outage) known.result = {};
    for (attempt state{healed, oracle_.probes()}; known.result.passed() && known.passes < passes;) {
      const bool is_refused = run(known);
      if (known.result.passed()) {
        ++known.passes;
      } else if (is_refused && oracle_.probe_whole().main().symptom != refusal_symptom) {
        known.refusals.push_back(std::exchange(known.result, {}));
        known.passes = 0;
        cut_round(known, state);
      } else if (known.passes > 0) {
        oracle_.note_conflict();
      }
    }
    return known;
  }

  /// Of the plans that were seen to pass, the one with the fewest ops on the reference; or null.
  [[nodiscard]] const healing* best_passing() const {
    const healing* best = nullptr;
    for (const auto& [healed, known] : memo_) {
      if (!known.result.passed() || known.passes < oracle_.passes_needed()) continue;
      if (best == nullptr || known.plan.ops_on(side::reference).size() < best->plan.ops_on(side::reference).size())
        best = &known;
    }
    return best;
  }

  /// A part in which the candidate supports nothing is the reference's too.
  fallback_plan plan(const unit_list& healed, bool is_late) {
    fallback_plan out = plan_healing(oracle_.units(), healed, is_late);
    for (auto& part : out.parts) {
      if (!oracle_.candidate().is_supported(part.ops)) part.backend = side::reference;
    }
    tag_parts(out);
    return out;
  }

 private:
  struct attempt {
    unit_list healed;
    std::size_t first_probe;
    bool is_late = false;
    bool has_given_up = false;  // whole parts go to the reference from here on
  };

  /// True if the candidate refused a part.
  bool run(healing& known) {
    const graph_index& graph = oracle_.graph();
    const reference_run& reference = oracle_.reference();
    value_map computed;  // what differs from the reference's own values
    std::vector<run_id> parts;
    std::optional<record> first_failing;
    const auto finish = [&](outcome result) {
      known.result = std::move(result);
      oracle_.add_step(known.result,
                       (known.result.passed() ? "the graph passes with " : "the graph still fails with ") +
                           counted(known.plan.ops_on(side::reference).size(), "op") + " on the reference");
      if (known.result.failed() && first_failing)
        oracle_.export_failure(*first_failing->region, first_failing->instead);
    };
    for (const auto& part : known.plan.parts) {
      // A part of dead ops must still give something, or there is nothing to run.
      std::vector<value_id> exposed = region_outputs(graph, part.ops);
      if (exposed.empty()) exposed = sinks(graph, part.ops);
      record piece(cut(graph, part.ops, std::move(exposed)));
      for (const value_id v : piece.region->inputs) {
        if (computed.contains(v)) piece.instead[v] = computed[v];
      }
      if (part.backend == side::reference) {
        if (const std::optional<outcome> failure = run_on_reference(piece, computed)) return finish(*failure), false;
        continue;
      }
      piece.is_part = true;
      oracle_.answer(piece);
      const observation& seen = piece.seen();
      if (!seen.ran() || (seen.result.failed() && !first_failing)) first_failing.emplace(*piece.region, piece.instead);
      if (!seen.ran()) return finish(seen.result), oracle_.is_refusal(piece.main());
      parts.push_back(piece.main().runs.back());
      for (std::size_t i = 0; i < seen.values.size(); ++i) {
        if (!seen.judgements[i].identical || reference.depends_on_exposure())
          computed[piece.region->outputs[i]] = seen.values[i];
      }
    }
    observation whole;
    whole.result.region = oracle_.probe_whole().region;
    whole.values = reference.gather(whole.result.region->outputs, computed);
    oracle_.assess(whole);
    known.is_loosened = whole.unless_loosened.has_value();
    for (const run_id part : whole.result.passed() ? parts : std::vector<run_id>()) oracle_.log.excuse(part);
    return finish(whole.result), false;
  }

  /// A part that is given the reference's own values has its results on record already.
  std::optional<outcome> run_on_reference(const record& piece, value_map& computed) {
    const reference_run& reference = oracle_.reference();
    if (piece.instead.empty() && !reference.depends_on_exposure()) return std::nullopt;
    outcome failure{.kind = status::mismatch, .region = piece.region};
    auto values =
        reference.rerun(*piece.region, reference.gather(piece.region->inputs, piece.instead), &failure.message);
    for (std::size_t i = 0; values && i < values->size(); ++i) computed[piece.region->outputs[i]] = (*values)[i];
    if (values) return std::nullopt;
    failure.message.insert(0, "the reference refuses the candidate's values: ");
    failure.signature = to_string(status::mismatch);
    return failure;
  }

  /// Tries narrower boundaries first, then moves the ops at refused values to the reference, and at last the
  /// whole part.
  void cut_round(healing& known, attempt& state) {
    const region_ids& part = *known.refusals.back().region;
    cuts_.note_refusal(part);
    const auto has_part = [&](const fallback_plan& p) {
      return ranges::any_of(p.parts, [&](const fallback_plan::part& one) { return one.ops == part.ops; });
    };
    if (!std::exchange(state.is_late, true) && !has_part(plan(state.healed, true))) {
      known.plan = plan(state.healed, true);
      return;
    }
    const std::size_t before = state.healed.size();
    if (!state.has_given_up && oracle_.probes() < state.first_probe + thrift::healing_probes)
      heal_at_refused_values(part, state.healed);
    if (state.healed.size() > before) {
      known.plan = plan(state.healed, true);
      return;
    }
    state.has_given_up = true;
    for (auto& one : known.plan.parts) {
      if (one.ops == part.ops) one.backend = side::reference;
    }
    tag_parts(known.plan);
  }

  void heal_at_refused_values(const region_ids& part, unit_list& healed) {
    const graph_index& graph = oracle_.graph();
    const unit_graph& units = oracle_.units();
    const std::vector<value_id> untried = cuts_.untried(part);
    std::vector<value_id> refused = untried;
    std::erase_if(refused, [&](value_id v) { return !cuts_.is_to_avoid(v); });
    if (refused.empty()) refused = unexposable(untried, healed);
    // Each can be exposed, so one of them cannot enter.
    if (refused.empty()) refused = cuts_.untried(part);
    for (const value_id v : refused) {
      if (!cuts_.was_exposed(v)) healed.push_back(units.of(graph.producer(v)));
      for (const node_id reader : graph.readers(v)) healed.push_back(units.of(reader));
    }
    sort_unique(healed);
  }

  /// Bisects for the first of these values that cannot be exposed, with regions that nothing new enters.
  std::vector<value_id> unexposable(std::vector<value_id> values, const unit_list& healed) {
    const unit_graph& units = oracle_.units();
    std::erase_if(values, [&](value_id v) { return cuts_.was_exposed(v); });
    sort_unique(values);
    const auto is_refused = [&](std::span<const value_id> some) {
      unit_list makers;
      for (const value_id v : some) makers.push_back(units.of(oracle_.graph().producer(v)));
      std::vector<bool> cone = units.upstream(makers);
      for (const unit u : healed) cone[u] = false;
      for (const unit u : makers) cone[u] = true;
      std::vector<node_id> ops = units.ops(flagged(cone));
      return oracle_.is_refusal(oracle_.probe({std::move(ops), std::vector(some.begin(), some.end())}).main());
    };
    if (values.empty() || !is_refused(values)) return {};
    std::span<const value_id> left = values;
    while (left.size() > 1)
      left = is_refused(left.first(left.size() / 2)) ? left.first(left.size() / 2) : left.subspan(left.size() / 2);
    cuts_.note_refused_value(left.front());
    return {left.front()};
  }

  oracle& oracle_;
  cut_planner& cuts_;
  std::map<unit_list, healing> memo_;
};

}  // namespace culprit::detail
