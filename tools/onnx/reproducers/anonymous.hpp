#pragma once

#include <culprit/adapt/onnx/cut.hpp>

#include "backends/table.hpp"

namespace tool {

/// A model with its inputs.
struct disguise {
  model graph;
  std::vector<value> inputs;
};

/// The same nodes with other names, and with values that are made up within the rounded range of the real ones. Each
/// `attempt` gives others. Throws `unsupported` if it holds something that cannot be made up.
disguise disguised(culprit::onnx::cut_model piece, const model& whole, std::uint32_t attempt);

}  // namespace tool
