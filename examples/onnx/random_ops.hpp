#pragma once

#include "backends.hpp"

namespace tool {

/// The names of the nodes that draw random numbers, or hold one that does.
std::vector<std::string> random_nodes(const model& m);

/// Runs a region on the candidate but for those nodes: two runtimes need not draw the same numbers.
backend with_random_ops_on(const backend& reference, const backend& candidate);

}  // namespace tool
