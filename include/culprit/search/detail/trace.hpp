#pragma once

#include <culprit/search/detail/bias.hpp>
#include <culprit/search/detail/replayer.hpp>
#include <culprit/search/policy.hpp>
#include <functional>
#include <range/v3/algorithm/nth_element.hpp>
#include <set>
#include <vector>

namespace culprit::detail {

/// A probe that exposed every unit's results, and what each unit added to the error it was handed.
struct trace {
  struct entry {
    unit where;
    judgement added;  // against the reference's result for the candidate's own inputs
    bool tainted;     // some input differed from the reference's
    bool is_biased = false;
  };

  unit_list scope;
  observation seen;
  run_id run = 0;
  bool is_refused = false;
  value_map differing;         // the candidate's values that are not the reference's, bit for bit
  std::vector<entry> entries;  // the units that added anything, in order
  std::vector<traced_error> path;
  std::size_t float_units = 0;

  std::size_t biased_kinds = 0;  // of op, among the entries; an op without a name is a kind of its own

  /// The error that a quarter of the float units reach, among the coarse ones or the others. A handful of faults cannot
  /// raise it. A biased error is a fault in every layer, unless most ops have one, as on a backend that truncates.
  [[nodiscard]] double noise_level(bool of_coarse_ops) const {
    const bool truncates =
        biased_kinds > 1 &&
        2 * static_cast<std::size_t>(std::ranges::count(entries, true, &entry::is_biased)) > float_units;
    std::vector<double> errors;
    for (const entry& e : entries) {
      if (e.added.floating && e.added.error <= sound::highest_noise && (e.added.coarse_rounding > 0) == of_coarse_ops &&
          (!e.is_biased || truncates))
        errors.push_back(e.added.error);
    }
    const std::size_t rank = std::max<std::size_t>(5, float_units / 4);
    if (rank >= errors.size()) return 0;
    ranges::nth_element(errors, errors.begin() + static_cast<std::ptrdiff_t>(rank), std::greater<>());
    return errors[rank];
  }
};

/// One probe. The reference then recomputes each unit that was handed a differing value, from the candidate's
/// own inputs to it, which tells the unit that made an error from those that inherited it.
inline trace run_trace(oracle& runs, const replayer& replay, unit_list scope) {
  trace out;
  std::vector<value_id> exposed;
  std::vector<std::size_t> ends;
  for (const unit u : scope) {
    replay.add_results(u, exposed);
    ends.push_back(exposed.size());
  }
  record probe(cut(runs.graph(), runs.units().ops(scope), std::move(exposed)));
  probe.is_trace = true;
  runs.answer(probe);
  out.seen = probe.seen();
  out.run = probe.main().runs.front();
  out.is_refused = runs.is_refusal(probe.main());
  out.scope = std::move(scope);
  if (!out.seen.ran()) return out;
  out.differing = out.seen.differing();

  unit_list tainted;
  std::set<std::string> biased_kinds;
  const auto note_bias = [&](trace::entry& e, std::span<const value_id> ids, std::span<const any_value> expected) {
    // Truncating to float16's digits is rounding too, and on TF32 only the products do it.
    if (e.added.error <= (std::max)(e.added.rounding, 0x1p-10) || e.added.error > sound::highest_noise) return;
    e.is_biased = is_biased(runs.bound(), expected.front(), runs.reference().gather(ids, out.differing).front());
    const node_id last = runs.units().members(e.where).back();
    if (e.is_biased)
      biased_kinds.emplace(runs.graph().op(last).empty() ? runs.graph().name(last)
                                                         : std::string(runs.graph().op(last)));
  };
  for (std::size_t i = 0, at = 0; i < out.scope.size(); ++i) {
    judgement total;
    for (; at < ends[i]; ++at) total = worse(total, out.seen.judgements[at]);
    out.float_units += total.floating ? 1 : 0;
    if (total.identical) continue;
    out.entries.push_back({out.scope[i], total, replayer::reads_any(replay.alone(out.scope[i]), out.differing)});
    out.path.push_back({runs.units().members(out.scope[i]).back(), 0, total.error});
    if (out.entries.back().tainted) {
      tainted.push_back(out.scope[i]);
    } else {
      const std::vector<value_id> ids = replay.alone(out.scope[i]).outputs;
      note_bias(out.entries.back(), ids, runs.reference().gather(ids));
    }
  }
  replay.recompute_each(tainted, out.differing, [&](unit u, std::span<const value_id> ids, const any_value* values) {
    const auto entry = std::ranges::lower_bound(out.entries, u, {}, &trace::entry::where);
    traced_error& point = out.path[static_cast<std::size_t>(entry - out.entries.begin())];
    const std::span expected(values, values == nullptr ? 0 : ids.size());
    entry->added = values == nullptr ? judgement{}
                                     : replay.judge(runs.units().members(u), ids, expected,
                                                    runs.reference().gather(ids, out.differing));
    note_bias(*entry, ids, expected);
    point.inherited = entry->added.identical
                          ? point.added
                          : replay.judge(runs.units().members(u), ids, runs.reference().gather(ids), expected).error;
    point.added = entry->added.error;
  });
  out.biased_kinds = biased_kinds.size();
  std::erase_if(out.entries, [](const trace::entry& e) { return e.added.identical; });
  return out;
}

/// Whether the error that a unit added, apart from what it inherited, makes the outputs fail.
inline bool is_harmful(oracle& runs, const replayer& replay, const trace& t, unit u) {
  const region_ids region = replay.alone(u);
  const auto recomputed = replay.recompute(region, t.differing);
  const std::vector<any_value> given = runs.reference().gather(region.outputs, t.differing);
  value_map wrong, right;
  for (std::size_t i = 0; i < given.size(); ++i) {
    wrong[region.outputs[i]] = given[i];
    if (recomputed && replayer::reads_any(region, t.differing)) right[region.outputs[i]] = (*recomputed)[i];
  }
  return replay.is_harmful(wrong, right);
}

}  // namespace culprit::detail
