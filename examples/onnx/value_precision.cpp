#include "value_precision.hpp"

#include <set>

namespace tool {
namespace {

precision precision_of_type(std::int64_t code) {
  return code == ::onnx::TensorProto::FLOAT16    ? precision::half
         : code == ::onnx::TensorProto::BFLOAT16 ? precision::bfloat
                                                 : precision::full;
}

/// The least change can move a value to the next of its 256 steps.
bool quantizes(const ::onnx::NodeProto& node) {
  const std::string& op = node.op_type();
  return op == "QuantizeLinear" || op.starts_with("DynamicQuantize") || op.starts_with("QLinear") ||
         std::ranges::any_of(node.attribute(),
                             [](const auto& a) { return std::ranges::any_of(a.g().node(), quantizes); });
}

const ::onnx::TensorProto* tensor_of(const model::entry& e) {
  const bool holds_one = e.node != nullptr && e.node->attribute_size() == 1 && e.node->attribute(0).has_t();
  return holds_one ? &e.node->attribute(0).t() : e.initializer;
}

/// 0 if it is not at hand.
double largest_of(const ::onnx::TensorProto* scales) {
  if (scales == nullptr || scales->data_type() != ::onnx::TensorProto::FLOAT || culprit::detail::is_external(*scales))
    return 0;
  const value held = culprit::detail::from_proto(*scales);
  const auto items = std::get<culprit::buffer>(held).as<float>();
  return items.empty() ? 0 : std::max(0.0F, std::ranges::max(items));
}

value_precision result_of(const ::onnx::NodeProto& node, const std::vector<value_precision>& inputs, bool is_foldable) {
  static const std::set<std::string_view> moves_data{"Flatten", "Identity",  "Reshape",
                                                     "Squeeze", "Transpose", "Unsqueeze"};
  const std::string& op = node.op_type();
  if (op == "Shape" || op == "Size") return {};
  if (moves_data.contains(op) && !inputs.empty()) return inputs.front();
  value_precision out;
  for (const value_precision& input : inputs) {
    out.lowest = std::max(out.lowest, input.lowest);
    out.type = std::max(out.type, input.type);
    out.quantizers = std::max(out.quantizers, input.quantizers);
  }
  for (const auto& attribute : node.attribute()) {
    if (op == "Cast" && attribute.name() == "to") out.type = precision_of_type(attribute.i());
  }
  // Narrow weights that are only widened are the same on every backend.
  if (!is_foldable) out.lowest = std::max(out.lowest, out.type);
  if (quantizes(node)) out = {precision::byte, out.type, out.quantizers + 1};
  return out;
}

}  // namespace

std::unordered_map<std::string, value_precision> precisions_in(const model& m) {
  std::unordered_map<std::string, value_precision> out;
  std::unordered_map<std::string, const ::onnx::TensorProto*> constants;
  const culprit::indexed_graph whole(m);
  for (std::size_t id = 0; id < whole.index().node_count(); ++id) {
    const model::entry& e = m.entries()[whole.handle(static_cast<culprit::node_id>(id))];
    if (e.outputs.empty()) continue;
    value_precision made;
    if (const ::onnx::TensorProto* held = tensor_of(e); held != nullptr && e.kind == culprit::node_kind::constant) {
      made.type = precision_of_type(held->data_type());
      constants[e.outputs.front()] = held;
    } else if (e.kind == culprit::node_kind::input) {
      made.type = precision_of_type(m.declaration(e.outputs.front())->type().tensor_type().elem_type());
    } else if (e.node != nullptr) {
      std::vector<value_precision> inputs;
      for (const std::string& name : e.inputs) inputs.push_back(out[name]);
      made = result_of(*e.node, inputs, m.is_foldable(e.outputs.front()));
      if (e.node->op_type() == "DequantizeLinear" && made.quantizers > 0 && e.inputs.size() > 1)
        made.step = largest_of(constants[e.inputs[1]]);
    }
    for (const std::string& name : e.outputs) out[name] = made;
  }
  return out;
}

}  // namespace tool
