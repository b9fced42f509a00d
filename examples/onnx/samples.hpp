#pragma once

#include "backends.hpp"

namespace tool {

std::vector<value> sample_of(const auto& batches, std::size_t number) {
  std::vector<value> out;
  for (const batch& all : batches) out.push_back(all.each.at(number));
  return out;
}

/// The inputs of a search.
struct sample_set {
  std::vector<std::string> names;  ///< by sample
  std::vector<batch> values;       ///< by input of the model

  [[nodiscard]] std::size_t size() const { return names.size(); }
  [[nodiscard]] std::vector<value> at(std::size_t number) const { return sample_of(values, number); }
};

/// Those of --inputs, or else one that is made.
sample_set samples_for(const model& m, const find_request& request);

/// The flags that would set the sizes that were guessed.
std::string shape_flags(const model& m, const std::vector<value>& inputs);

}  // namespace tool
