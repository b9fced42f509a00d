#pragma once

#include <culprit/probe/detail/oracle.hpp>
#include <culprit/search/policy.hpp>
#include <functional>
#include <optional>
#include <range/v3/algorithm/nth_element.hpp>
#include <vector>

namespace culprit::detail {

/// The worst of several values' judgements.
inline judgement worse(judgement x, const judgement& y) {
  x.passed = x.passed && y.passed;
  x.identical = x.identical && y.identical;
  x.floating = x.floating || y.floating;
  x.overflowed = x.overflowed || y.overflowed;
  x.has_nonfinite = x.has_nonfinite || y.has_nonfinite;
  if (y.error > x.error) x.rounding = y.rounding;
  x.error = std::max(x.error, y.error);
  return x;
}

/// Tells errors that rounding explains from those that it does not.
struct noise_floor {
  double level = 0;  // the relative error that an ordinary node adds on this candidate

  static constexpr double highest_level = 0.02;  // a little above int8's
  static constexpr double always_wrong = 0.05;

  [[nodiscard]] bool is_exceeded_by_one(const judgement& j) const { return j.error > limit(j, 1); }
  /// Along a path of nodes, rounding adds up.
  [[nodiscard]] bool is_exceeded_by_many(const judgement& j) const { return j.error > limit(j, 16); }

 private:
  [[nodiscard]] double limit(const judgement& j, double times) const {
    return std::max(j.rounding,
                    std::min(std::max(always_wrong, 4 * times * level), times * std::max(16 * level, j.rounding)));
  }
};

/// A probe that exposed every unit's results, and what each unit added to the error it was handed.
struct trace {
  struct entry {
    unit where;
    judgement added;  // against the reference's result for the candidate's own inputs
    bool tainted;     // some input differed from the reference's
  };

  unit_list scope;
  observation seen;
  value_map differing;         // the candidate's values that are not the reference's, bit for bit
  std::vector<entry> entries;  // the units that added anything, in order
  std::vector<traced_error> path;
  std::size_t float_units = 0;

  /// The error that a quarter of the float units reach. A handful of faults cannot raise it.
  [[nodiscard]] double noise_level() const {
    std::vector<double> errors;
    for (const entry& e : entries) {
      if (e.added.floating && e.added.error <= noise_floor::highest_level) errors.push_back(e.added.error);
    }
    const std::size_t rank = std::max<std::size_t>(5, float_units / 4);
    if (rank >= errors.size()) return 0;
    ranges::nth_element(errors, errors.begin() + static_cast<std::ptrdiff_t>(rank), std::greater<>());
    return errors[rank];
  }
};

/// The work that the reference does on the candidate's values. None of it costs a probe.
class replayer {
 public:
  explicit replayer(oracle& lab) : lab_(lab), graph_(lab.graph()), units_(lab.units()) {}

  /// What can be exposed of a unit without cutting into it.
  void add_results(unit u, std::vector<value_id>& out) const {
    const auto members = units_.members(u);
    if (members.size() == 1) return add_observable(graph_, members.front(), out);
    std::vector<value_id> results = region_outputs(graph_, members);
    append(results, sinks(graph_, members));
    sort_unique(results);
    append(out, results);
  }

  [[nodiscard]] region_ids alone(unit u) const {
    std::vector<value_id> results;
    add_results(u, results);
    return cut(graph_, {units_.members(u).begin(), units_.members(u).end()}, std::move(results));
  }

  [[nodiscard]] static value_map differing(const observation& seen) {
    value_map out;
    for (std::size_t i = 0; i < seen.values.size(); ++i) {
      if (!seen.judgements[i].identical) out.emplace(seen.result.region->outputs[i], seen.values[i]);
    }
    return out;
  }

  trace run(unit_list scope) {
    trace out;
    std::vector<value_id> exposed;
    std::vector<std::size_t> ends;
    for (const unit u : scope) {
      add_results(u, exposed);
      ends.push_back(exposed.size());
    }
    out.seen = lab_.observe(cut(graph_, units_.ops(scope), std::move(exposed)));
    out.scope = std::move(scope);
    if (!out.seen.ran()) return out;
    out.differing = differing(out.seen);
    for (std::size_t i = 0, at = 0; i < out.scope.size(); ++i) {
      judgement total;
      for (; at < ends[i]; ++at) total = worse(total, out.seen.judgements[at]);
      out.float_units += total.floating ? 1 : 0;
      if (total.identical) continue;
      const region_ids region = alone(out.scope[i]);
      const bool tainted = reads_any(region, out.differing);
      judgement added = total;
      double inherited = 0;
      if (tainted) {
        const auto expected = recompute(region, out.differing);
        added = expected ? judge(region.outputs, *expected, lab_.reference().gather(region.outputs, out.differing))
                         : judgement{};
        inherited = added.identical ? total.error
                                    : judge(region.outputs, lab_.reference().gather(region.outputs), *expected).error;
      }
      out.path.push_back({region.ops.back(), inherited, added.error});
      if (!added.identical) out.entries.push_back({out.scope[i], added, tainted});
    }
    return out;
  }

  [[nodiscard]] static bool reads_any(const region_ids& region, const value_map& values) {
    return ranges::any_of(region.inputs, [&](value_id v) { return values.contains(v); });
  }

  /// The reference's results for a region that is given `held` in place of its own values.
  [[nodiscard]] std::optional<std::vector<any_value>> recompute(const region_ids& region, const value_map& held) const {
    const reference_run& reference = lab_.reference();
    if (!reads_any(region, held)) return reference.gather(region.outputs);
    return reference.rerun(region, reference.gather(region.inputs, held));
  }

  /// How far the region's results in `held` are from what its inputs in `held` should give.
  [[nodiscard]] std::optional<judgement> added_error(const region_ids& region, const value_map& held) const {
    const auto expected = recompute(region, held);
    if (!expected) return std::nullopt;
    return judge(region.outputs, *expected, lab_.reference().gather(region.outputs, held));
  }

  [[nodiscard]] judgement judge(std::span<const value_id> ids, std::span<const any_value> expected,
                                std::span<const any_value> actual) const {
    judgement out;
    for (std::size_t i = 0; i < ids.size(); ++i) out = worse(out, lab_.judge(ids[i], expected[i], actual[i]));
    return out;
  }

  /// The graph's outputs if the reference went on from `replaced`. Nothing if it cannot.
  [[nodiscard]] std::optional<std::vector<any_value>> carry(value_map replaced) const {
    unit_list readers;
    for (const auto& entry : replaced) {
      for (const node_id reader : graph_.readers(entry.first)) {
        if (units_.of(reader) != units_.of(graph_.producer(entry.first))) readers.push_back(units_.of(reader));
      }
    }
    std::vector<bool> affected = units_.downstream(readers);
    for (const auto& entry : replaced) affected[units_.of(graph_.producer(entry.first))] = false;
    std::vector<node_id> ops;
    for (const node_id n : graph_.ops()) {
      if (affected[units_.of(n)]) ops.push_back(n);
    }
    std::vector<value_id> reached = outputs();
    std::erase_if(reached, [&](value_id v) { return !affected[units_.of(graph_.producer(v))]; });
    if (!reached.empty()) {
      const auto values = recompute(cut(graph_, std::move(ops), reached), replaced);
      if (!values) return std::nullopt;
      for (std::size_t i = 0; i < reached.size(); ++i) replaced[reached[i]] = (*values)[i];
    }
    return lab_.reference().gather(outputs(), replaced);
  }

  /// Whether the outputs fail with `wrong` in place of `right`.
  [[nodiscard]] bool is_harmful(const value_map& wrong, const value_map& right = {}) const {
    const auto actual = carry(wrong);
    const auto expected = carry(right);
    return !actual || !expected || !judge(outputs(), *expected, *actual).passed;
  }

  /// Whether the error that a unit added, apart from what it inherited, makes the outputs fail.
  [[nodiscard]] bool is_harmful(const trace& t, unit u) const {
    const region_ids region = alone(u);
    const auto recomputed = recompute(region, t.differing);
    const std::vector<any_value> given = lab_.reference().gather(region.outputs, t.differing);
    value_map wrong, right;
    for (std::size_t i = 0; i < given.size(); ++i) {
      wrong[region.outputs[i]] = given[i];
      if (recomputed && reads_any(region, t.differing)) right[region.outputs[i]] = (*recomputed)[i];
    }
    return is_harmful(wrong, right);
  }

  [[nodiscard]] const std::vector<value_id>& outputs() const { return lab_.probe_whole().seen.result.region->outputs; }

 private:
  oracle& lab_;
  const graph_index& graph_;
  const unit_graph& units_;
};

}  // namespace culprit::detail
