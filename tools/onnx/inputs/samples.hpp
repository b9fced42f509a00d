#pragma once

#include <culprit/adapt/onnx/inputs.hpp>
#include <set>

#include "backends/launcher.hpp"

namespace tool {

/// The inputs of a search.
struct sample_set {
  std::vector<std::string> names;  ///< by sample
  std::vector<batch> values;       ///< by input of the model

  std::vector<std::string> warnings;  ///< of what was left out

  void add(std::string name, culprit::onnx::input_set one);
  [[nodiscard]] std::size_t size() const { return names.size(); }
  [[nodiscard]] std::vector<value> at(std::size_t number) const { return sample_of(values, number); }

  /// The samples whose numbers are chosen.
  [[nodiscard]] sample_set those(const std::function<bool(std::size_t)>& is_chosen) const;

 private:
  std::set<std::string> noted_;
};

/// Those of --inputs, or else some that are made. `second` may be null.
sample_set samples_for(const model& m, const model* second, const launcher& runtimes, const find_request& request);

}  // namespace tool
