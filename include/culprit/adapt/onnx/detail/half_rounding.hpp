#pragma once

#include <culprit/adapt/onnx/detail/casts.hpp>
#include <culprit/adapt/onnx/detail/functions.hpp>
#include <string>
#include <unordered_set>
#include <vector>

namespace culprit::detail {

/// Rounds to float16 each float that `graph` (a graph or a cut) reads from outside, holds or makes, but for `spared`.
void round_to_half(auto& graph, const type_map& types, const std::unordered_set<std::string>& spared) {
  const auto is_wide = [&](const std::string& name) {
    const auto type = type_of(types, name);
    return (type == dtype::float32 || type == dtype::float64) && !spared.contains(name);
  };
  intercept(graph, is_wide, [&](::onnx::GraphProto& into, const std::string& source, const std::string& name) {
    add_cast(into, source, half_name(name), dtype::float16);
    add_cast(into, half_name(name), name, type_of(types, name).value_or(dtype::float32));
  });
}

/// Does so inside a node: in its bodies, and in a copy of the function that it calls.
class inner_rounding {
 public:
  inner_rounding(const onnx::model& whole, const onnx::ort& runtime) : whole_(whole), runtime_(runtime) {}

  /// `outer` has the types of all that the node reads. `tag` tells its functions from those of other nodes.
  void round(::onnx::NodeProto& node, const type_map& outer, const std::string& tag, int depth = 0) {
    constexpr int deepest = 16;  // a function that calls itself is the runtime's to refuse
    for (auto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) round_body(*attribute.mutable_g(), entering_body(node, attribute.g(), outer), tag, depth);
    }
    const ::onnx::FunctionProto* called = depth < deepest ? function_of(node, whole_.header()) : nullptr;
    if (called == nullptr) return;
    ::onnx::FunctionProto function = specialized(*called, node);
    type_map entering;
    for (int i = 0; i < (std::min)(node.input_size(), function.input_size()); ++i) {
      if (!node.input(i).empty()) entering[function.input(i)] = outer.at(node.input(i));
    }
    ::onnx::GraphProto body;
    body.mutable_node()->Swap(function.mutable_node());
    for (const std::string& name : function.output()) body.add_output()->set_name(name);
    merge_opsets(*header_.mutable_opset_import(), function.opset_import());
    merge_opsets(*function.mutable_opset_import(), header_.opset_import());
    round_body(body, entering, tag, depth + 1);
    function.mutable_node()->Swap(body.mutable_node());
    function.set_name(function.name() + "_half" + tag + '_' + std::to_string(functions.size()));
    node.set_op_type(function.name());
    functions.push_back(std::move(function));
  }

  std::vector<::onnx::FunctionProto> functions;

 private:
  static void merge_opsets(auto& into, const auto& more) {
    for (const auto& opset : more) {
      if (std::ranges::none_of(into, [&](const auto& known) { return known.domain() == opset.domain(); }))
        *into.Add() = opset;
    }
  }

  /// The values that a body captures, and its own inputs. A Loop's first two are a count and a condition.
  static type_map entering_body(const ::onnx::NodeProto& node, const ::onnx::GraphProto& body, const type_map& outer) {
    std::vector<std::string> captured;
    add_captures(body, captured);
    type_map out;
    for (const std::string& name : captured) out[name] = outer.at(name);
    for (int i = 0; i < body.input_size(); ++i) {
      const int operand = i + node.input_size() - body.input_size();
      out[body.input(i).name()] = body.input(i).type().value_case() != 0 ? without_shape(body.input(i).type())
                                  : node.op_type() == "Loop" && i < 2
                                      ? tensor_type(onnx::to_element_type(i == 0 ? dtype::int64 : dtype::boolean))
                                      : outer.at(node.input(operand));
    }
    return out;
  }

  /// What enters it is rounded already.
  void round_body(::onnx::GraphProto& body, const type_map& entering, const std::string& tag, int depth) {
    ::onnx::ModelProto alone = header_;
    alone.set_ir_version(std::max<std::int64_t>(alone.ir_version(), 4));
    ::onnx::GraphProto& graph = *alone.mutable_graph() = body;
    graph.set_name("body");
    graph.clear_input();
    graph.clear_output();
    graph.clear_value_info();
    std::unordered_set<std::string> spared;
    for (const auto& [name, type] : entering) {
      spared.insert(name);
      graph.add_input()->set_name(name);
      *graph.mutable_input()->rbegin()->mutable_type() = type;
    }
    for (const auto& node : body.node()) {
      for (const std::string& name : node.output()) {
        if (!name.empty()) graph.add_output()->set_name(name);
      }
    }
    type_map types;
    infer_types(std::move(alone), whole_.data_folder(), types, runtime_);
    for (auto& node : *body.mutable_node()) round(node, types, tag, depth);
    round_to_half(body, types, spared);
  }

  const onnx::model& whole_;
  const onnx::ort& runtime_;
  ::onnx::ModelProto header_ = whole_.header();
};

}  // namespace culprit::detail
