#pragma once

#include <culprit/judge/comparator.hpp>

#include "inputs/samples.hpp"
#include "tolerance/value_precision.hpp"

namespace tool {

using comparator = culprit::comparator<value>;

/// The rule for each value of a model: the one that was asked for, with tolerances that follow the value's precision.
class value_rules {
 public:
  /// `narrowed` has the precision of each output of `m` that a second model computes in a narrower one.
  value_rules(const model& m, const find_request& request, std::map<std::string, precision> narrowed = {});

  /// For a value that nothing coarser than `lowest` has rounded since both sides had the same operands.
  [[nodiscard]] culprit::stock_rule rule_of(const std::string& name, precision lowest) const;

  /// Judges each sample by itself, and gives the figures of the worst. Without `lowest`, each value has that of all the
  /// ops that feed it. It refers to this object.
  [[nodiscard]] culprit::comparator<batch> for_search(const sample_set& inputs,
                                                      std::optional<precision> lowest = {}) const;

  /// Sets a search's comparisons. `own` has the precision of each op of its graph, by node id.
  template <class G>
  void apply_to(culprit::options<G, batch>& options, const culprit::indexed_graph<G>& whole, const sample_set& inputs,
                const std::vector<precision>& own) const {
    // The float64 run is the whole model's, so that rule knows no regions.
    const bool is_refereed = asked_.name == "fp64";
    options.compare = for_search(inputs, is_refereed ? of_outputs() : of_backends_);
    for (const precision kind : {precision::half, precision::bfloat, precision::byte}) {
      std::vector<culprit::node_id> ops(whole.index().ops().begin(), whole.index().ops().end());
      std::erase_if(ops, [&](culprit::node_id n) { return own[to_index(n)] != kind; });
      if (kind > of_backends_ && !ops.empty() && !is_refereed)
        options.coarse.push_back({whole.handles(ops), for_search(inputs, kind), rounding_at(kind)});
    }
  }

  /// By node id.
  [[nodiscard]] std::vector<precision> own_precisions(const culprit::indexed_graph<model>& whole) const;

  /// The relative error that a sound op of that precision may add. A second model's weights are rounded too.
  [[nodiscard]] double rounding_at(precision kind) const {
    return kind == precision::byte && is_quantized_pair() ? 0.02 : rounding_of(kind);
  }

  /// What any op may add.
  [[nodiscard]] double rounding() const { return rounding_of(asked_.name == "fp64" ? of_outputs() : of_backends_); }
  /// The lowest precision that feeds every output.
  [[nodiscard]] precision of_outputs() const;
  [[nodiscard]] precision of_second() const { return of_second_; }
  [[nodiscard]] bool is_quantized_pair() const { return of_second_ == precision::byte; }
  /// The outputs' rules, as in "scaled (rtol 0.05)".
  [[nodiscard]] std::string text() const;

 private:
  [[nodiscard]] value_precision precision_of(const std::string& name) const;
  [[nodiscard]] culprit::comparison judge(const value& expected, const value& actual, const std::string& name,
                                          precision lowest) const;
  /// How far a quantized value may be off, or 0 if it is not judged in steps.
  [[nodiscard]] double steps_allowed(const std::string& name) const;

  [[nodiscard]] bool is_output(const std::string& name) const;

  const model& model_;
  rule_request asked_;
  precision of_backends_;
  std::map<std::string, precision> narrowed_;
  precision of_second_ = precision::full;  // the narrowest of those, which goes for all inner values
  std::unordered_map<std::string, value_precision> values_;
};

/// Gives the three-way rule its float64 run. Any other rule stays as it is.
comparator with_truth(const comparator& plain, const model& m, const std::vector<value>& inputs);

}  // namespace tool
