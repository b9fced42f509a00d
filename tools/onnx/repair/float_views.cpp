#include "repair/float_views.hpp"

#include <map>

namespace tool {
namespace {

constexpr const char *widening = "/culprit.view", *narrowing = "/culprit.view-end";

/// Where the op takes the scale of its result, which the zero point follows; or -1.
int place_of_scale(const ::onnx::NodeProto& node) {
  static const std::map<std::string_view, int> places{{"QLinearConv", 6},
                                                      {"QLinearMatMul", 6},
                                                      {"QLinearAdd", 6},
                                                      {"QLinearMul", 6},
                                                      {"QGemm", 7},
                                                      {"QLinearConcat", 0},
                                                      {"QLinearSigmoid", 3},
                                                      {"QLinearLeakyRelu", 3},
                                                      {"QLinearSoftmax", 3},
                                                      {"QLinearAveragePool", 3},
                                                      {"QLinearGlobalAveragePool", 3}};
  const auto known = places.find(node.op_type());
  return known != places.end() && known->second + 1 < node.input_size() && !node.input(known->second + 1).empty()
             ? known->second
             : -1;
}

}  // namespace

model with_float_views(const model& m) {
  const auto& nodes = m.proto().graph().node();
  if (std::ranges::none_of(nodes, [](const auto& node) { return place_of_scale(node) >= 0; })) return m;
  std::unordered_set<std::string> names, read_as_bytes;
  for (const model::entry& e : m.entries()) {
    names.insert(e.outputs.begin(), e.outputs.end());
    if (e.node != nullptr && e.node->op_type() != "DequantizeLinear")
      read_as_bytes.insert(e.inputs.begin(), e.inputs.end());
  }
  ::onnx::ModelProto proto = m.proto();
  ::onnx::GraphProto& graph = *proto.mutable_graph();
  graph.clear_node();
  for (const ::onnx::NodeProto& node : nodes) {
    ::onnx::NodeProto& copy = *graph.add_node() = node;
    const int scale = place_of_scale(node);
    if (scale < 0 || !read_as_bytes.contains(node.output(0))) continue;
    const std::string& bytes = node.output(0);
    // ONNX Runtime's quantizer adds this to the float value's name.
    std::string floats = bytes.substr(0, bytes.rfind("_quantized"));
    if (!names.insert(floats).second) floats = bytes + "/culprit.float";
    copy.set_output(0, bytes + "/culprit.bytes");
    const auto add = [&](const char* op, const char* mark, const std::string& from, const std::string& to) {
      ::onnx::NodeProto& added = *graph.add_node();
      added.set_op_type(op);
      added.set_name(bytes + mark);
      for (const std::string& input : {from, node.input(scale), node.input(scale + 1)}) added.add_input(input);
      added.add_output(to);
    };
    add("DequantizeLinear", widening, copy.output(0), floats);
    add("QuantizeLinear", narrowing, floats, bytes);
  }
  return model(std::move(proto), m.data_folder());
}

bool is_float_view(const std::string& name) { return name.ends_with(widening) || name.ends_with(narrowing); }

void bypass_float_views(::onnx::GraphProto& graph) {
  std::unordered_map<std::string, std::string> bytes_of, same_as;
  for (const auto& node : graph.node()) {
    if (node.name().ends_with(widening)) bytes_of[node.output(0)] = node.input(0);
    if (node.name().ends_with(narrowing) && bytes_of.contains(node.input(0)))
      same_as[node.output(0)] = bytes_of[node.input(0)];
  }
  for (auto& node : *graph.mutable_node()) {
    for (std::string& input : *node.mutable_input()) {
      if (same_as.contains(input)) input = same_as[input];
    }
  }
}

}  // namespace tool
