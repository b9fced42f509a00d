#pragma once

#include "saved_graph.hpp"

namespace gguf_tool {

/// Whether two files' forms of one tensor are no further apart than their types explain.
culprit::comparison compare_forms(node trusted, node tried);

}  // namespace gguf_tool
