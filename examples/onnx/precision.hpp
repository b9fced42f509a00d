#pragma once

#include <culprit/graph/plan.hpp>
#include <culprit/judge/comparator.hpp>

#include "backends.hpp"

namespace tool {

using comparator = culprit::comparator<value>;

/// The lowest precision in which a model and its backends compute.
enum class precision : std::uint8_t { full, half, byte };

precision precision_of(const model& m, const std::string& reference, const std::string& candidate);

comparator rule_for(const rule_request& rule, precision lowest);

/// Gives the three-way rule its float64 run. Any other rule stays as it is.
comparator with_truth(const comparator& plain, const model& m, const std::vector<value>& inputs);

/// Writes the mixed-precision model of a plan, once it has been seen to pass.
void write_fixed(const model& m, const std::vector<value>& inputs, const backend& reference, const comparator& compare,
                 const culprit::fallback_plan& plan, const std::filesystem::path& file);

}  // namespace tool
