#pragma once

#include "devices.hpp"

namespace gguf_tool {

void write_reproducers(const device_launcher& devices, const request& asked, const saved_graph& saved,
                       const culprit::report& report);

/// `culprit-gguf run`.
int run_reproducer(const device_launcher& devices, request asked);

}  // namespace gguf_tool
