#pragma once

#include <culprit/adapt/onnx/model.hpp>
#include <culprit/adapt/onnx/value.hpp>
#include <culprit/graph/plan.hpp>
#include <culprit/probe/backend.hpp>
#include <culprit/probe/comparator.hpp>
#include <string>
#include <vector>

#include "request.hpp"

namespace tool {

using culprit::onnx::model;
using culprit::onnx::value;
using backend = culprit::any_backend<model, value>;
using comparator = culprit::comparator<value>;

/// Throws bad_input for an unknown name.
backend backend_named(const std::string& name);

/// The lowest precision in which a model and its backends compute.
enum class precision : std::uint8_t { full, half, byte };

precision precision_of(const model& m, const std::string& reference, const std::string& candidate);

comparator comparator_for(const rule_request& rule, precision lowest, const model& m, const std::vector<value>& inputs);

/// Writes the mixed-precision model of a plan, once it has been seen to pass.
void write_fixed(const model& m, const std::vector<value>& inputs, const backend& reference, const comparator& compare,
                 const culprit::fallback_plan& plan, const std::filesystem::path& file);

}  // namespace tool
