#pragma once

#include "inputs/samples.hpp"
#include "nested/rewrite.hpp"

// The bodies of an If, a Loop, a Scan or a call, as models of their own.
namespace tool {

bool can_be_opened(const model& m, const model::entry& e);

/// Some ops of a model, as a model, with what enters it in each sample.
struct excerpt {
  /// `names` has the inputs in the order that is wanted, and may have some that the ops do not read.
  excerpt(const culprit::region<model>& part, const std::vector<std::string>& names, std::vector<batch> given);

  model graph;
  std::vector<batch> inputs;
  std::vector<const model::entry*> holders;

  /// What its only holder is given, by position. An operand that is left out is empty.
  [[nodiscard]] std::vector<batch> operands(const batch_backend& reference, std::size_t samples) const;
};

struct lifted_body {
  body_place place;
  model graph;
  sample_set visits;  ///< the samples or the iterations in which it runs; of very many, some
  std::string name;
  std::size_t runs = 0;  ///< of all of them
};

/// The excerpt with the nodes of each function that it calls in place of the call, and those of `branch` for an If.
model inlined(const excerpt& part, int branch = body_place::inlined);

/// A body's own inputs come first, and have the types of `own_inputs`. The ops that feed the holder stay.
model lifted(const excerpt& part, int attribute, std::span<const batch> own_inputs);

/// The bodies of the excerpt's only holder that the samples reach. A loop is run step by step on the reference.
std::vector<lifted_body> bodies_of(const excerpt& part, const std::vector<batch>& operands,
                                   const std::vector<std::string>& samples, const backend& reference,
                                   const find_request& request);

}  // namespace tool
