#pragma once

#include <chrono>
#include <culprit/graph/detail/units.hpp>
#include <culprit/probe/detail/grades.hpp>
#include <culprit/problem.hpp>
#include <exception>
#include <optional>
#include <string>
#include <vector>

namespace culprit::detail {

/// A region's ops, and the values that it exposes.
using region_key = std::pair<std::vector<node_id>, std::vector<value_id>>;

class stopwatch {
 public:
  explicit stopwatch(budget limits) : limits_(std::move(limits)) {}

  [[nodiscard]] std::chrono::duration<double> elapsed() const { return std::chrono::steady_clock::now() - start_; }

  [[nodiscard]] bool has_run_out() const {
    return (limits_.cancelled && limits_.cancelled()) || (limits_.time && elapsed() >= *limits_.time);
  }

  /// For a search that follows.
  [[nodiscard]] budget left() const {
    budget out = limits_;
    if (out.time) *out.time -= elapsed();
    return out;
  }

  void check() const {
    if (limits_.cancelled && limits_.cancelled()) throw out_of_budget("the search was cancelled");
    if (limits_.time && elapsed() >= *limits_.time) throw out_of_budget("the time budget ran out");
  }

 private:
  budget limits_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// The trusted backend, and every value that it gave for the whole graph.
class reference_run {
 public:
  reference_run(const problem& bound, const stopwatch& clock)
      : bound_(bound), clock_(clock), values_(bound.graph->value_count()) {
    const graph_index& graph = *bound.graph;
    for (std::size_t i = 0; i < bound.inputs.size(); ++i) values_[to_index(graph.inputs()[i])] = bound.inputs[i];
    if (graph.ops().empty()) return;
    try {
      if (bound.window_bytes != 0) {
        // Nothing tells the size of a value before it is computed, so no wider window is safe.
        record_in_windows(1);
      } else if (bound.window_values != 0 && graph.ops().size() > bound.window_values) {
        record_in_windows(bound.window_values);
      } else {
        record(graph.ops(), graph.ops());
      }
    } catch (...) {
      throw reference_error(failure_of_whole + printable(current_failure().message));
    }
    if (bound.on_reference) bound.on_reference(values_);
  }

  const any_value& operator[](value_id v) const { return values_[to_index(v)]; }

  [[nodiscard]] std::vector<any_value> gather(std::span<const value_id> ids, const value_map& instead = {}) const {
    std::vector<any_value> out;
    out.reserve(ids.size());
    for (const value_id v : ids) {
      const auto other = instead.find(v);
      out.push_back(other == instead.end() ? (*this)[v] : other->second);
    }
    return out;
  }

  /// All ops, exposing only what the graph returns.
  [[nodiscard]] region_key whole() const {
    const graph_index& graph = *bound_.graph;
    std::vector<value_id> outputs(graph.outputs().begin(), graph.outputs().end());
    std::erase_if(outputs, [&](value_id v) { return !is_computed(graph, v); });
    sort_unique(outputs);
    return {std::vector<node_id>(graph.ops().begin(), graph.ops().end()), std::move(outputs)};
  }

  /// What a run of the region is judged against. For the whole graph that is the reference's run of it as it
  /// is, since exposing values can change what a backend computes. Where it does, so it is for every region.
  [[nodiscard]] std::vector<any_value> expected_of(const region_ids& region) const {
    if (region.ops.size() == bound_.graph->ops().size() && region.outputs == whole().second) {
      if (!plain_) run_plainly(region);
      return *plain_;
    }
    const auto again = depends_on_exposure_ ? rerun(region, gather(region.inputs)) : std::nullopt;
    return again ? *again : gather(region.outputs);
  }

  /// Whether `expected_of` has yet to run the whole graph for this region.
  [[nodiscard]] bool must_run_for(const region_ids& region) const {
    return !plain_ && region.ops.size() == bound_.graph->ops().size() && region.outputs == whole().second;
  }

  /// Whether its outputs for the whole graph differ from those that it gave with every value exposed.
  [[nodiscard]] bool depends_on_exposure() const { return depends_on_exposure_; }

  /// Whether it does so where no coarse op explains that: a backend may keep more digits than a type has.
  [[nodiscard]] bool rewrites() const { return rewrites_; }

  /// For a reference that makes the candidate's own rewrite. Exposing every value keeps it from that.
  void expose_all() {
    exposes_all_ = true;
    depends_on_exposure_ = rewrites_ = false;
    plain_ = gather(whole().second);
  }

  [[nodiscard]] bool exposes_all() const { return exposes_all_; }

  /// Runs a region again. Nothing if the reference refuses it; `why` then has its message.
  std::optional<std::vector<any_value>> rerun(const region_ids& region, std::span<const any_value> inputs,
                                              std::string* why = nullptr) const {
    clock_.check();
    try {
      if (!exposes_all_) return bound_.reference(region, inputs);
      std::vector<any_value> values = bound_.reference(fully_exposed(*bound_.graph, region), inputs);
      values.resize(region.outputs.size());
      return values;
    } catch (...) {
      const outcome refusal = current_failure();
      if (why != nullptr) *why = refusal.message;
      return std::nullopt;
    }
  }

 private:
  static constexpr const char* failure_of_whole = "the reference fails on the whole graph, so nothing can be blamed: ";

  void run_plainly(const region_ids& whole) const {
    std::string why;
    plain_ = rerun(whole, gather(whole.inputs), &why);
    if (!plain_) throw reference_error(failure_of_whole + printable(why));
    const std::vector<grade> grades = grades_among(bound_, whole.ops, whole.outputs);
    for (std::size_t i = 0; i < whole.outputs.size(); ++i) {
      comparison figures;
      const value_id v = whole.outputs[i];
      if (bound_.judge(v, grades[i], (*plain_)[i], (*this)[v], figures).passed) continue;
      depends_on_exposure_ = true;
      rewrites_ = rewrites_ || grades[i] == 0;
    }
  }

  void record(std::span<const node_id> ops, std::span<const node_id> exposed) {
    const region_ids region = cut(*bound_.graph, {ops.begin(), ops.end()}, observable(*bound_.graph, exposed));
    std::vector<any_value> results = bound_.reference(region, gather(region.inputs));
    for (std::size_t i = 0; i < results.size(); ++i) values_[to_index(region.outputs[i])] = std::move(results[i]);
  }

  void record_in_windows(std::size_t width) {
    const unit_graph units(*bound_.graph);
    for (unit first = 0; first < units.size();) {
      unit_list window;
      while (first < units.size() && window.size() < width) window.push_back(first++);
      const std::vector<node_id> ops = units.ops(window);
      try {
        record(ops, ops);
      } catch (const harness_error&) {
        throw;
      } catch (...) {
        // It may only be the cut that the reference cannot run.
        record(units.ops(flagged(units.upstream(window))), ops);
      }
    }
  }

  const problem& bound_;
  const stopwatch& clock_;
  std::vector<any_value> values_;
  mutable std::optional<std::vector<any_value>> plain_;
  mutable bool depends_on_exposure_ = false, rewrites_ = false;
  bool exposes_all_ = false;
};

}  // namespace culprit::detail
