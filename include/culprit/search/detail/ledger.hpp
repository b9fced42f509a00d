#pragma once

#include <culprit/search/detail/members.hpp>
#include <culprit/search/detail/proof.hpp>
#include <culprit/search/detail/symptom.hpp>
#include <vector>

namespace culprit::detail {

/// Turns proved sets into findings, and keeps track of which units are still under suspicion.
class ledger {
 public:
  ledger(oracle& lab, const replayer& tracing, const unit_list& scope, findings& out)
      : lab_(lab), units_(lab.units()), tracing_(tracing), out_(out), standing_(units_.size(), standing::outside) {
    for (const unit u : scope) standing_[u] = standing::suspect;
  }

  /// The units that the search may look at and that are still on the candidate.
  [[nodiscard]] unit_list open() const { return where(standing::suspect, standing::harmless); }
  [[nodiscard]] unit_list suspects() const { return where(standing::suspect, standing::suspect); }
  [[nodiscard]] unit_list healed() const { return where(standing::healed, standing::healed); }
  [[nodiscard]] bool is_open(unit u) const {
    return standing_[u] == standing::suspect || standing_[u] == standing::harmless;
  }
  [[nodiscard]] std::size_t healed_count() const { return healed_count_; }

  void heal_without_blame(const unit_list& units) {
    for (const unit u : units) {
      if (!is_open(u)) continue;
      mark_healed(u);
      append(out_.also_healed, units_.members(u));
    }
  }

  void set_aside(unit u, const outcome& refusal) {
    heal_without_blame({u});
    out_.other_failures.push_back(refusal);
  }

  void excuse(unit u, double error) {
    if (standing_[u] != standing::suspect) return;
    standing_[u] = standing::harmless;
    out_.harmless.push_back({units_.members(u).back(), error});
  }

  void note_other(const outcome& failure) {
    if (!failure.failed()) return;
    if (ranges::any_of(out_.other_failures, [&](const outcome& known) { return known.signature == failure.signature; }))
      return;
    out_.other_failures.push_back(failure);
  }

  /// `failure` is how the graph fails because of the group.
  void blame(const symptom& w, const failing_set& group, status failure) {
    if (!reference_repeats_itself(*group.result().region)) {
      outcome doubt = group.result();
      doubt.message = "the reference does not repeat its own results here";
      doubt.signature = doubt.message;
      note_other(doubt);
      return give_up_on(group);
    }
    if (!is_every_unit_needed(w, group)) return give_up_on(group);
    for (const unit u : group.units) mark_healed(u);
    const std::size_t first = out_.culprits.size();
    out_.culprits.push_back(
        {.nodes = group.result().region->ops, .evidence = group.result(), .failure = failure, .minimal = true});
    if (group.units.size() == 1 && out_.culprits[first].nodes.size() > 1 && group.probe->seen.ran()) pinpoint(w, first);
    widen_past_overflow(w, group.probe->seen);
  }

 private:
  enum class standing : std::uint8_t { outside, suspect, harmless, healed };

  [[nodiscard]] unit_list where(standing one, standing other) const {
    unit_list out;
    for (unit u = 0; u < standing_.size(); ++u) {
      if (standing_[u] == one || standing_[u] == other) out.push_back(u);
    }
    return out;
  }

  void mark_healed(unit u) {
    standing_[u] = standing::healed;
    ++healed_count_;
    std::erase_if(out_.harmless, [&](const error_source& source) { return units_.of(source.node) == u; });
  }

  void give_up_on(const failing_set& group) {
    if (!out_.unproved) out_.unproved = group.result();
    heal_without_blame(group.units);
  }

  /// If the rest cannot run without a unit, nothing shows that the unit has a part in the fault.
  [[nodiscard]] static bool is_every_unit_needed(const symptom& w, const failing_set& group) {
    const std::optional<unit> anchor = w.first_wrong(group.probe->seen);
    return group.units.size() == 1 || ranges::all_of(group.units, [&](unit u) {
             return u == anchor || w.probe(without(group.units, u)).seen.ran();
           });
  }

  /// A random op differs from the reference's first run on any backend.
  [[nodiscard]] bool reference_repeats_itself(const region_ids& region) const {
    const reference_run& reference = lab_.reference();
    const auto again = reference.rerun(region, reference.gather(region.inputs));
    return again && tracing_.judge(region.outputs, reference.gather(region.outputs), *again).passed;
  }

  /// A fusion group runs whole, but one more probe can show which of its members made the error.
  void pinpoint(const symptom& w, std::size_t at) {
    const graph_index& graph = lab_.graph();
    const finding whole = out_.culprits[at];
    const observation& seen = lab_.probe(whole.nodes, observable(graph, whole.nodes), w.passes_needed()).seen;
    const member_check check(w, tracing_, seen);
    std::vector<finding> members;
    for (const node_id n : whole.nodes) {
      if (!check.is_wrong(n)) continue;
      members.push_back(whole);
      members.back().nodes = {n};
    }
    if (members.empty()) return;
    out_.culprits.pop_back();
    append(out_.culprits, members);
  }

  /// A value that overflowed on the candidate overflows again when it is handed back to it. A reader
  /// that behaves as if it had been given the infinity, or only spreads it, is innocent, but must stay wide too.
  void widen_past_overflow(const symptom& w, const observation& origin) {
    value_map overflowed;
    unit_list readers;
    const auto note = [&](const observation& seen) {
      for (std::size_t i = 0; i < seen.values.size(); ++i) {
        if (!seen.judgements[i].overflowed) continue;
        const value_id v = seen.result.region->outputs[i];
        overflowed[v] = seen.values[i];
        for (const node_id reader : lab_.graph().readers(v)) readers.push_back(units_.of(reader));
      }
      sort_unique(readers);
    };
    note(origin);
    while (!readers.empty()) {
      const unit u = readers.front();
      readers.erase(readers.begin());
      if (!is_open(u)) continue;
      const observation& seen = w.probe({u}).seen;
      if (seen.result.kind != status::mismatch) continue;
      const auto expected = tracing_.recompute(*seen.result.region, overflowed);
      if (!expected) continue;
      const judgement gap = tracing_.judge(seen.result.region->outputs, *expected, seen.values);
      const bool spreads = ranges::any_of(seen.judgements, &judgement::overflowed);
      if (!spreads && !gap.passed && w.noise().is_exceeded_by_one(gap)) continue;
      heal_without_blame({u});
      note(seen);
    }
  }

  oracle& lab_;
  const unit_graph& units_;
  const replayer& tracing_;
  findings& out_;
  std::vector<standing> standing_;
  std::size_t healed_count_ = 0;
};

}  // namespace culprit::detail
