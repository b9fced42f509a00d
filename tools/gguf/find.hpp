#pragma once

#include "devices.hpp"

namespace gguf_tool {

/// `culprit-gguf find`.
int find(const device_launcher& devices, const request& asked);

}  // namespace gguf_tool
