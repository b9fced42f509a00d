#pragma once

#include <onnx/onnx_pb.h>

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
  for (const auto& function : header.functions()) {
    if (depth < deepest && function.name() == node.op_type() && function.domain() == node.domain()) look_into(function);
  }
}

}  // namespace culprit::detail
