#pragma once

#include <culprit/judge/comparator.hpp>

#include "samples.hpp"
#include "value_precision.hpp"

namespace tool {

using comparator = culprit::comparator<value>;

/// The rule for each value of a model: the one that was asked for, with tolerances that follow the value's precision.
class value_rules {
 public:
  /// `narrowed` has the precision of each output of `m` that a second model computes in a narrower one.
  value_rules(const model& m, const find_request& request, std::map<std::string, precision> narrowed = {});

  [[nodiscard]] culprit::stock_rule rule_of(const std::string& name) const;
  /// It refers to this object.
  [[nodiscard]] comparator for_search(const std::vector<value>& inputs) const;
  /// Judges each sample by itself, and gives the figures of the worst. It refers to this object.
  [[nodiscard]] culprit::comparator<batch> for_search(const sample_set& inputs) const;
  /// The lowest precision that feeds every output.
  [[nodiscard]] precision of_outputs() const;
  [[nodiscard]] bool is_quantized_pair() const { return of_second_ == precision::byte; }
  /// The outputs' rules, as in "scaled (rtol 0.05)".
  [[nodiscard]] std::string text() const;

 private:
  [[nodiscard]] value_precision precision_of(const std::string& name) const;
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
