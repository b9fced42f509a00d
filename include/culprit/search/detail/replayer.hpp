#pragma once

#include <culprit/probe/detail/oracle.hpp>
#include <culprit/search/detail/noise.hpp>
#include <optional>
#include <vector>

namespace culprit::detail {

/// The work that the reference does on the candidate's values. None of it costs a probe.
class replayer {
 public:
  explicit replayer(oracle& runs) : oracle_(runs), graph_(runs.graph()), units_(runs.units()) {}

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

  [[nodiscard]] static bool reads_any(const region_ids& region, const value_map& values) {
    return ranges::any_of(region.inputs, [&](value_id v) { return values.contains(v); });
  }

  /// The reference's results for a region that is given `held` in place of its own values.
  [[nodiscard]] std::optional<std::vector<any_value>> recompute(const region_ids& region, const value_map& held) const {
    const reference_run& reference = oracle_.reference();
    if (!reads_any(region, held)) return reference.gather(region.outputs);
    return reference.rerun(region, reference.gather(region.inputs, held));
  }

  /// How far the region's results in `held` are from what its inputs in `held` should give.
  [[nodiscard]] std::optional<judgement> added_error(const region_ids& region, const value_map& held) const {
    const auto expected = recompute(region, held);
    if (!expected) return std::nullopt;
    return judge(region.ops, region.outputs, *expected, oracle_.reference().gather(region.outputs, held));
  }

  /// `ops` lead from values that both sides share to these. The coarsest of them sets the tolerance.
  [[nodiscard]] judgement judge(std::span<const node_id> ops, std::span<const value_id> ids,
                                std::span<const any_value> expected, std::span<const any_value> actual) const {
    const std::vector<grade> grades = grades_among(oracle_.bound(), ops, ids);
    judgement out;
    for (std::size_t i = 0; i < ids.size(); ++i)
      out = worse(out, oracle_.judge(ids[i], grades[i], expected[i], actual[i]));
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
    return oracle_.reference().gather(outputs(), replaced);
  }

  /// Whether the outputs fail with `wrong` in place of `right`.
  [[nodiscard]] bool is_harmful(const value_map& wrong, const value_map& right = {}) const {
    // The recorded values are then not those that the whole graph is judged by.
    if (oracle_.reference().depends_on_exposure()) return true;
    const auto actual = carry(wrong);
    const auto expected = carry(right);
    // Both carries round alike, so coarse ops excuse only an error that is their own.
    const bool is_coarse = std::ranges::any_of(
        wrong, [&](const auto& entry) { return own_grade(oracle_.bound(), graph_.producer(entry.first)) > 0; });
    return !actual || !expected ||
           !judge(is_coarse ? graph_.ops() : std::span<const node_id>(), outputs(), *expected, *actual).passed;
  }

  /// Recomputes each unit from `held`, and calls `take(unit, its results' ids, their values)`, with null
  /// if the reference refuses it. Units with no edge between them share a run, so a few runs serve for all.
  template <class Take>
  void recompute_each(const unit_list& chosen, const value_map& held, const Take& take) const {
    std::vector<unit_list> pending = unjoined_batches(chosen);
    while (!pending.empty()) {
      const unit_list batch = std::move(pending.back());
      pending.pop_back();
      std::vector<value_id> exposed;
      std::vector<std::size_t> starts;
      for (const unit u : batch) {
        starts.push_back(exposed.size());
        add_results(u, exposed);
      }
      starts.push_back(exposed.size());
      const region_ids region = cut(graph_, units_.ops(batch), std::move(exposed));
      const bool may_split = batch.size() > 1;
      const auto values = may_split && !fits_window(region) ? std::nullopt : recompute(region, held);
      if (!values && may_split) {
        const auto middle = batch.begin() + static_cast<std::ptrdiff_t>(batch.size() / 2);
        pending.emplace_back(middle, batch.end());
        pending.emplace_back(batch.begin(), middle);
        continue;
      }
      for (std::size_t i = 0; i < batch.size(); ++i) {
        take(batch[i], std::span(region.outputs).subspan(starts[i], starts[i + 1] - starts[i]),
             values ? values->data() + starts[i] : nullptr);
      }
    }
  }

  [[nodiscard]] const std::vector<value_id>& outputs() const { return oracle_.probe_whole().region->outputs; }

 private:
  /// A greedy colouring.
  [[nodiscard]] std::vector<unit_list> unjoined_batches(const unit_list& chosen) const {
    std::vector<std::size_t> batch_of(units_.size(), SIZE_MAX);
    std::vector<unit_list> batches;
    for (const unit u : chosen) {
      std::vector<bool> taken(batches.size() + 1);
      for (const unit source : units_.sources(u)) {
        if (batch_of[source] != SIZE_MAX) taken[batch_of[source]] = true;
      }
      batch_of[u] = static_cast<std::size_t>(std::find(taken.begin(), taken.end(), false) - taken.begin());
      if (batch_of[u] == batches.size()) batches.emplace_back();
      batches[batch_of[u]].push_back(u);
    }
    return batches;
  }

  [[nodiscard]] bool fits_window(const region_ids& region) const {
    const problem& bound = oracle_.bound();
    if (bound.window_values != 0 && region.outputs.size() > bound.window_values) return false;
    if (bound.window_bytes == 0) return true;
    std::size_t bytes = 0;
    for (const auto* ids : {&region.inputs, &region.outputs}) {
      for (const value_id v : *ids) bytes += bound.bytes_of(oracle_.reference()[v]);
    }
    return bytes <= bound.window_bytes;
  }

  oracle& oracle_;
  const graph_index& graph_;
  const unit_graph& units_;
};

}  // namespace culprit::detail
