#pragma once

#include <culprit/adapt/onnx/cut.hpp>
#include <culprit/adapt/onnx/ort.hpp>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

// Changing the precision of a model's values.
namespace culprit::detail {

using type_map = std::unordered_map<std::string, ::onnx::TypeProto>;

inline ::onnx::TypeProto tensor_type(int code) {
  ::onnx::TypeProto out;
  out.mutable_tensor_type()->set_elem_type(code);
  return out;
}

/// Without a shape.
inline ::onnx::TypeProto type_from_ort(const Ort::TypeInfo& info) {
  ::onnx::TypeProto out;
  if (info.GetONNXType() == ONNX_TYPE_TENSOR)
    return tensor_type(code_from_ort(info.GetTensorTypeAndShapeInfo().GetElementType()));
  if (info.GetONNXType() == ONNX_TYPE_SEQUENCE)
    *out.mutable_sequence_type()->mutable_elem_type() =
        type_from_ort(info.GetSequenceTypeInfo().GetSequenceElementType());
  if (info.GetONNXType() == ONNX_TYPE_OPTIONAL)
    *out.mutable_optional_type()->mutable_elem_type() =
        type_from_ort(info.GetOptionalTypeInfo().GetOptionalElementType());
  return out;
}

inline ::onnx::TypeProto without_shape(const ::onnx::TypeProto& type) {
  return type.has_tensor_type() ? tensor_type(type.tensor_type().elem_type()) : type;
}

/// Adds the type of every value that is read or returned, as ONNX Runtime infers it.
inline void infer_types(::onnx::ModelProto proto, const std::filesystem::path& data_folder, type_map& types,
                        const onnx::ort& plain = {.optimize = false}) {
  ::onnx::GraphProto& graph = *proto.mutable_graph();
  for (const auto& t : graph.initializer()) types[t.name()] = tensor_type(t.data_type());
  for (const auto& input : graph.input()) types[input.name()] = without_shape(input.type());
  std::vector<std::string> used;
  for (const auto& output : graph.output()) used.push_back(output.name());
  for (const auto& node : graph.node()) {
    append(used, node.input());
    add_captures(node, used);
  }
  sort_unique(used);
  std::erase_if(used, [&](const std::string& name) { return name.empty() || types.contains(name); });
  if (used.empty()) return;
  std::unordered_set<std::string> listed;
  for (const auto& output : graph.output()) listed.insert(output.name());
  for (const std::string& name : used) {
    if (!listed.contains(name)) graph.add_output()->set_name(name);
  }
  const Ort::Session runtime = plain.open(proto, data_folder);
  for (std::size_t i = 0; i < runtime.GetOutputCount(); ++i) {
    types[runtime.GetOutputNameAllocated(i, Ort::AllocatorWithDefaultOptions()).get()] =
        type_from_ort(runtime.GetOutputTypeInfo(i));
  }
}

inline std::optional<dtype> type_of(const type_map& types, const std::string& name) {
  const auto found = types.find(name);
  return found == types.end() ? std::nullopt : onnx::to_dtype(found->second.tensor_type().elem_type());
}

inline std::string source_name(const std::string& name) { return name + "/culprit.source"; }
inline std::string half_name(const std::string& name) { return name + "/culprit.half"; }

inline void add_cast(::onnx::GraphProto& graph, const std::string& from, const std::string& to, dtype type) {
  ::onnx::NodeProto& node = *graph.add_node();
  node.set_op_type("Cast");
  node.add_input(from);
  node.add_output(to);
  ::onnx::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name("to");
  attribute.set_type(::onnx::AttributeProto::INT);
  attribute.set_i(onnx::to_element_type(type));
}

/// Takes the nodes out of a graph, to be put back with others between them.
inline auto take_nodes(::onnx::GraphProto& graph) {
  google::protobuf::RepeatedPtrField<::onnx::NodeProto> nodes;
  nodes.Swap(graph.mutable_node());
  return nodes;
}

/// Puts `bridge(graph, source, name)` between each value that `chosen(name)` picks and its readers.
/// The source is renamed rather than the readers, so that bodies that capture it need no change.
void intercept(::onnx::GraphProto& graph, const auto& chosen, const auto& bridge) {
  auto nodes = take_nodes(graph);
  std::unordered_set<std::string> bridged;
  const auto divert = [&](std::string& name) {
    if (!chosen(name)) return;
    if (bridged.insert(name).second) bridge(graph, source_name(name), name);
    name = source_name(name);
  };
  for (auto& input : *graph.mutable_input()) divert(*input.mutable_name());
  for (auto& t : *graph.mutable_initializer()) divert(*t.mutable_name());
  for (auto& node : nodes) {
    ::onnx::NodeProto& added = *graph.add_node() = std::move(node);
    for (std::string& name : *added.mutable_output()) divert(name);
  }
}

void intercept(onnx::cut_model& piece, const auto& chosen, const auto& bridge) {
  intercept(*piece.proto.mutable_graph(), chosen, bridge);
  for (auto& feed : piece.feeds) feed.first = chosen(feed.first) ? source_name(feed.first) : feed.first;
}

}  // namespace culprit::detail
