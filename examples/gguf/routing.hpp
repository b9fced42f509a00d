#pragma once

#include "saved_graph.hpp"

namespace gguf_tool {

/// A mixture of experts sorts scores, and where two nearly tie, the least rounding picks another expert and changes all
/// that follows. So both sides must sort the same scores. This gives the CPU's results of the nearest products before
/// each sort. `ops` are those that `folder` was saved from.
pinned_results routing_scores(const std::vector<node>& ops, const std::filesystem::path& folder);

}  // namespace gguf_tool
