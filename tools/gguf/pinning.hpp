#pragma once

#include "saved_graph.hpp"

namespace gguf_tool {

/// The CPU's results of the products whose errors must not travel on. `ops` are those that `folder` was saved from.
///
/// Those are always the nearest before a sort: where two experts' scores nearly tie, the least rounding picks the
/// other, and changes all that follows.
pinned_results products_to_pin(const std::vector<node>& ops, const std::filesystem::path& folder, bool pins_all);

}  // namespace gguf_tool
