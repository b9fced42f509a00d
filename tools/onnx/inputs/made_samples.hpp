#pragma once

#include "inputs/samples.hpp"

namespace tool {

/// Inputs that could show a fault: plain ones, and ones with a batch, padding, a cache and the other value of each
/// flag. The reference tries each, and one that it refuses or makes only NaN of gives way to another. `second` may be
/// null.
sample_set made_samples(const model& m, const model* second, const find_request& request, const backend& reference);

}  // namespace tool
