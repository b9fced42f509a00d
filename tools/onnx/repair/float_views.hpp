#pragma once

#include "backends/launcher.hpp"

// Ops such as QLinearConv hand each other bytes, which no value of a float model is like.
namespace tool {

/// The same model, with such results dequantized and quantized again, which changes no byte.
model with_float_views(const model& m);

/// Of a node's name.
bool is_float_view(const std::string& name);

/// Takes out the views that still lead straight from bytes to bytes. The nodes that are then unread stay.
void bypass_float_views(::onnx::GraphProto& graph);

}  // namespace tool
