#pragma once

#include <culprit/adapt/onnx/reproducer.hpp>

#include "tolerance/precision.hpp"

namespace tool {

using culprit::onnx::test_case;

culprit::outcome try_case(const test_case& saved, const backend& candidate);

/// Those of its search, but for what the command line changes.
worker_request limits_for(const test_case& saved, const run_request& request);

}  // namespace tool
