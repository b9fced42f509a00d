#pragma once

#include "live.hpp"

namespace gguf_tool {

/// Gives the exit status.
int find(const launchers& workers, const request& asked);

}  // namespace gguf_tool
