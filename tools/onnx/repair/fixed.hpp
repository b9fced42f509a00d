#pragma once

#include <culprit/graph/plan.hpp>

#include "tolerance/precision.hpp"

namespace tool {

/// Saves a model with a mark that lets a later search replace it.
void save_as_written(const model& m, const std::filesystem::path& file);

/// Writes the mixed-precision model of a plan, once it has been seen to pass.
void write_fixed(const model& m, const sample_set& inputs, const batch_backend& reference,
                 const culprit::comparator<batch>& compare, const culprit::fallback_plan& plan,
                 const std::filesystem::path& file);

}  // namespace tool
