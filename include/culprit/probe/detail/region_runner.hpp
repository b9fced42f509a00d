#pragma once

#include <culprit/probe/detail/candidate.hpp>
#include <culprit/probe/detail/pieces.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace culprit::detail {

/// Runs one region once on the candidate, and judges it against the reference. It remembers no outcome.
class region_runner {
 public:
  explicit region_runner(problem bound)
      : bound_(std::move(bound)),
        clock_(bound_.limits),
        reference_(bound_, clock_),
        candidate_(bound_, clock_, reference_) {}
  region_runner(const region_runner&) = delete;
  region_runner& operator=(const region_runner&) = delete;

  [[nodiscard]] const problem& bound() const { return bound_; }
  [[nodiscard]] const graph_index& graph() const { return *bound_.graph; }
  [[nodiscard]] const reference_run& reference() const { return reference_; }
  [[nodiscard]] reference_run& reference() { return reference_; }
  [[nodiscard]] candidate_runs& candidate() { return candidate_; }

  const unit_graph& units() {
    if (!units_) units_.emplace(graph());
    return *units_;
  }

  [[nodiscard]] judgement judge(value_id v, grade g, const any_value& expected, const any_value& actual) const {
    comparison figures;
    return expected == actual ? judgement{} : judge(v, g, expected, actual, figures);
  }

  /// Judges the values of an observation. Those of a trace are held to the precision of their own ops.
  void assess(observation& seen, bool is_trace = false) {
    const region_ids& region = *seen.result.region;
    const bool is_whole =
        !is_trace && region.ops.size() == graph().ops().size() && region.outputs == reference_.whole().second;
    std::vector<grade> grades =
        grades_among(bound_, is_trace ? std::span<const node_id>() : region.ops, region.outputs);
    for (std::size_t i = 0; is_trace && i < grades.size(); ++i)
      grades[i] = own_grade(bound_, graph().producer(region.outputs[i]));
    judge_all(seen, grades, is_trace ? reference_.gather(region.outputs) : reference_.expected_of(region));
    // Two sides that agree from the start may do so by the same rewrite.
    if (is_whole && !std::exchange(has_judged_whole_, true) && seen.result.passed() && reference_.rewrites()) {
      reference_.expose_all();
      judge_all(seen, grades, reference_.expected_of(region));
    }
    if (is_whole && seen.result.passed() && !bound_.grades.empty()) {
      observation strict{{.region = seen.result.region}, seen.values, {}};
      judge_all(strict, std::vector<grade>(grades.size()), reference_.gather(region.outputs));
      if (!strict.result.passed()) seen.unless_loosened = strict.result;
    }
    candidate_.apply_filter(seen.result);
  }

  /// A comparison may judge only what the graph returns. Inner values then fail by the default rule.
  bool judges_inner_values = false;

  void export_failure(const region_ids& region, const value_map& instead) const {
    if (!bound_.export_region) return;
    const std::string name =
        region.outputs.empty() ? graph().name(region.ops.back()) : graph().name(region.outputs.front());
    bound_.export_region(region, reference_.gather(region.inputs), name + "_cpu");
    bound_.export_region(region, reference_.gather(region.inputs, instead), name + "_acc");
  }

 protected:
  observation run_and_judge(const std::shared_ptr<const region_ids>& region, const value_map& instead, bool is_trace) {
    observation seen = run_in_windows(region, reference_.gather(region->inputs, instead), is_trace);
    if (seen.ran()) assess(seen, is_trace);
    return seen;
  }

 private:
  judgement judge(value_id v, grade g, const any_value& expected, const any_value& actual, comparison& figures) const {
    judgement out = bound_.judge(v, g, expected, actual, figures);
    if (out.is_far && judges_inner_values && !graph().is_returned(v)) out.passed = false;
    return out;
  }

  void judge_all(observation& seen, const std::vector<grade>& grades, const std::vector<any_value>& expected) const {
    outcome& out = seen.result;
    const bool is_whole = out.region->ops.size() == graph().ops().size();
    seen.judgements.clear();
    for (std::size_t i = 0; i < seen.values.size(); ++i) {
      const value_id v = out.region->outputs[i];
      comparison figures;
      const judgement& verdict =
          seen.judgements.emplace_back(judge(v, grades[i], expected[i], seen.values[i], figures));
      out.score = i == 0 ? verdict.score : (std::max)(out.score, verdict.score);
      if (!verdict.passed) {
        add_mismatch(out, v, std::move(figures));
      } else if (is_whole && figures.elements > 0 && (!seen.nearest_miss || figures.nmse > seen.nearest_miss->nmse)) {
        seen.nearest_miss = std::make_shared<const comparison>(std::move(figures));
      }
    }
  }

  /// The part of one window that a value fills.
  [[nodiscard]] double load_of(value_id v) const {
    double load = bound_.window_values == 0 ? 0 : 1 / static_cast<double>(bound_.window_values);
    if (bound_.window_bytes != 0)
      return (std::max)(load,
                        static_cast<double>(bound_.bytes_of(reference_[v])) / static_cast<double>(bound_.window_bytes));
    double bytes = 0;
    bound_.for_each_view(bound_.open(reference_[v]), [&](const tensor_view& view) {
      bytes += static_cast<double>(element_count(view.shape)) * static_cast<double>(size_of(view.type));
    });
    return (std::max)(load, bytes / 0x1p30);
  }

  /// Cuts a probe that exposes many inner values after each window's worth.
  std::vector<std::vector<node_id>> windows(const region_ids& region, bool is_trace) {
    if (bound_.window_bytes == 0 && (bound_.window_values == 0 || !is_trace)) return {};
    std::vector<value_id> edge = region_outputs(graph(), region.ops);
    append(edge, sinks(graph(), region.ops));
    sort_unique(edge);
    if (ranges::all_of(region.outputs, [&](value_id v) { return ranges::binary_search(edge, v); })) return {};
    std::unordered_map<unit, double> load;
    for (const value_id v : region.outputs) load[units().of(graph().producer(v))] += load_of(v);
    const node_set members(region.ops);
    std::vector<std::vector<node_id>> out(1);
    double filled = 0;
    std::size_t settled = 0;  // the ops of the last window, up to its last exposed one
    for (const unit u : units().touched_by(region.ops)) {
      if (filled > 0 && filled + load[u] > 1 && load[u] > 0) {
        std::vector<node_id> rest(out.back().begin() + static_cast<std::ptrdiff_t>(settled), out.back().end());
        out.back().resize(settled);
        out.push_back(std::move(rest));
        filled = 0;
      }
      std::ranges::copy_if(units().members(u), std::back_inserter(out.back()),
                           [&](node_id n) { return members.contains(n); });
      filled += load[u];
      if (load[u] > 0) settled = out.back().size();
    }
    for (auto& ops : out) sort_unique(ops);
    return out;
  }

  /// Frees the results that the reference holds already.
  void drop_identical(observation& seen) const {
    for (std::size_t i = 0; i < seen.values.size(); ++i) {
      const value_id v = seen.result.region->outputs[i];
      if (reference_[v] && judge(v, 0, reference_[v], seen.values[i]).identical) seen.values[i] = reference_[v];
    }
  }

  observation run_in_windows(const std::shared_ptr<const region_ids>& region, std::span<const any_value> inputs,
                             bool is_trace) {
    const auto pieces = windows(*region, is_trace);
    if (pieces.size() < 2) return candidate_.run(region, inputs);
    observation seen;
    auto values =
        run_in_pieces(graph(), *region, inputs, pieces, [&](const region_ids& piece, std::span<const any_value> fed) {
          seen = candidate_.run(std::make_shared<const region_ids>(piece), fed);
          if (is_trace && bound_.window_bytes == 0) drop_identical(seen);
          return seen.ran() ? std::optional(std::move(seen.values)) : std::nullopt;
        });
    if (values) seen.values = std::move(*values);
    seen.result.region = region;
    return seen;
  }

  problem bound_;
  stopwatch clock_;
  reference_run reference_;
  candidate_runs candidate_;
  std::optional<unit_graph> units_;
  bool has_judged_whole_ = false;
};

}  // namespace culprit::detail
