#pragma once

#include <onnx/onnx_pb.h>

#include <culprit/adapt/onnx/detail/functions.hpp>

namespace culprit::detail {

/// Calls `visit` with the node, and with those of its bodies and of the local function that it calls.
template <class Visit>
void visit_nested(const ::onnx::NodeProto& node, const ::onnx::ModelProto& header, const Visit& visit, int depth = 0) {
  constexpr int deepest = 16;  // a function that calls itself is the runtime's to refuse
  const auto look_into = [&](const auto& body) {
    for (const auto& inner : body.node()) visit_nested(inner, header, visit, depth + 1);
  };
  visit(node);
  for (const auto& attribute : node.attribute()) look_into(attribute.g());
  if (const auto* function = depth < deepest ? function_of(node, header) : nullptr) look_into(*function);
}

}  // namespace culprit::detail
