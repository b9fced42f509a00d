#pragma once

#include <culprit/graph/plan.hpp>

#include "precision.hpp"

namespace tool {

/// Writes the mixed-precision model of a plan, once it has been seen to pass.
void write_fixed(const model& m, const std::vector<value>& inputs, const backend& reference, const comparator& compare,
                 const culprit::fallback_plan& plan, const std::filesystem::path& file);

}  // namespace tool
