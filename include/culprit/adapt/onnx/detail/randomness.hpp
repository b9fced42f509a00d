#pragma once

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cstdint>
#include <culprit/adapt/onnx/detail/nested_nodes.hpp>
#include <string_view>

// Ops whose results follow a runtime's own stream of random numbers.
namespace culprit::detail {

inline bool is_standard(const ::onnx::NodeProto& node) { return node.domain().empty() || node.domain() == "ai.onnx"; }

/// A Dropout may be one only if it is told whether it is training.
inline bool is_random(const ::onnx::NodeProto& node) {
  const std::string_view op = node.op_type();
  return is_standard(node) && (op.starts_with("Random") || op == "Bernoulli" || op == "Multinomial" ||
                               (op == "Dropout" && node.input_size() > 2 && !node.input(2).empty()));
}

/// Also in its bodies, and in the local function that it calls.
inline bool holds_random(const ::onnx::NodeProto& node, const ::onnx::ModelProto& header) {
  bool holds = false;
  visit_nested(node, header, [&](const ::onnx::NodeProto& inner) { holds = holds || is_random(inner); });
  return holds;
}

/// Left alone, a runtime seeds a random op by its place in the graph, which every cut changes.
inline void pin_seeds(::onnx::NodeProto& node) {
  for (auto& attribute : *node.mutable_attribute()) {
    for (int i = 0; i < attribute.g().node_size(); ++i) pin_seeds(*attribute.mutable_g()->mutable_node(i));
  }
  const auto is_seed = [](const auto& attribute) { return attribute.name() == "seed"; };
  if (!is_random(node) || node.output().empty() || std::ranges::any_of(node.attribute(), is_seed)) return;
  std::uint32_t seed = 0;
  for (const char c : node.output(0).substr(0, node.output(0).find("/culprit.")))
    seed = (31 * seed + static_cast<unsigned char>(c)) % 1'000'003;
  ::onnx::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name("seed");
  if (node.op_type() == "Dropout") {
    attribute.set_type(::onnx::AttributeProto::INT);
    attribute.set_i(seed);
  } else {
    attribute.set_type(::onnx::AttributeProto::FLOAT);
    attribute.set_f(static_cast<float>(seed));
  }
}

}  // namespace culprit::detail
