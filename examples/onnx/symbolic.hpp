#pragma once

#include "backends.hpp"

namespace tool {

/// The model with the inferred shape of each value declared, and marked so that cuts keep its symbolic sizes.
model with_symbolic_cuts(const model& m, const std::vector<std::string>& custom_ops);

}  // namespace tool
