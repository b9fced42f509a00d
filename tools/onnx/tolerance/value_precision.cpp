#include "tolerance/value_precision.hpp"

#include <set>

namespace tool {
namespace {

precision precision_of_type(std::int64_t code) {
  return code == ::onnx::TensorProto::FLOAT16    ? precision::half
         : code == ::onnx::TensorProto::BFLOAT16 ? precision::bfloat
                                                 : precision::full;
}

/// The least change can move a value to the next of its 256 steps.
bool quantizes(const std::string& op) {
  return op == "QuantizeLinear" || op.starts_with("DynamicQuantize") || op.starts_with("QLinear");
}

/// The lowest precision that a node brings in, itself or in its bodies and the local function that it calls.
precision brought_in_by(const ::onnx::NodeProto& node, const model& m) {
  precision lowest = precision::full;
  m.for_each_node(node, [&](const ::onnx::NodeProto& inner) {
    if (quantizes(inner.op_type())) lowest = std::max(lowest, precision::byte);
    for (const auto& attribute : inner.attribute()) {
      if (inner.op_type() == "Cast" && attribute.name() == "to")
        lowest = std::max(lowest, precision_of_type(attribute.i()));
    }
  });
  return lowest;
}

/// 0 if it is not at hand, or if each channel has its own.
double only_step(const model& m, const ::onnx::TensorProto* scales) {
  if (scales == nullptr || scales->data_type() != ::onnx::TensorProto::FLOAT) return 0;
  const value held = m.read(*scales);
  const auto items = std::get<culprit::buffer>(held).as<float>();
  return items.size() == 1 ? items.front() : 0;
}

value_precision result_of(const model& m, const model::entry& e, const std::vector<value_precision>& inputs) {
  static const std::set<std::string_view> moves_data{"Flatten", "Identity",  "Reshape",
                                                     "Squeeze", "Transpose", "Unsqueeze"};
  const std::string& op = e.node->op_type();
  if (op == "Shape" || op == "Size") return {};
  static const std::set<std::string_view> gives_no_floats{"ArgMax", "ArgMin", "Equal", "Greater",     "GreaterOrEqual",
                                                          "IsInf",  "IsNaN",  "Less",  "LessOrEqual", "NonZero"};
  if (moves_data.contains(op) && !inputs.empty()) {
    value_precision moved = inputs.front();
    moved.own = moved.type;
    return moved;
  }
  value_precision out;
  for (const value_precision& input : inputs) {
    out.lowest = std::max(out.lowest, input.lowest);
    out.type = std::max(out.type, input.type);
    out.quantizers = std::max(out.quantizers, input.quantizers);
  }
  const precision own = brought_in_by(*e.node, m);
  if (op == "Cast" || gives_no_floats.contains(op)) out.type = std::min(own, precision::bfloat);
  // Narrow weights that are only converted are the same on every backend.
  if (m.is_foldable(e.outputs.front())) return out;
  out.own = std::max(out.type, own);
  out.lowest = std::max(out.lowest, out.own);
  out.quantizers += own == precision::byte ? 1 : 0;
  out.is_quantized = quantizes(op);
  return out;
}

}  // namespace

std::vector<precision> narrowest_at(const culprit::indexed_graph<model>& whole) {
  const auto known = precisions_in(whole.graph());
  const culprit::graph_index& index = whole.index();
  std::vector<precision> out(index.node_count());
  for (const culprit::node_id n : index.ops()) {
    precision& lowest = out[to_index(n)];
    for (const char* sign : {"Dequantize", "Integer", "NBits", "Quantized", "Bnb4"}) {
      if (index.op(n).find(sign) != std::string_view::npos) lowest = precision::byte;
    }
    for (const auto values : {index.inputs(n), index.outputs(n)}) {
      for (const culprit::value_id v : values) lowest = std::max(lowest, known.at(whole.handle(v)).type);
    }
    for (const culprit::value_id v : index.outputs(n)) lowest = std::max(lowest, known.at(whole.handle(v)).own);
  }
  return out;
}

std::vector<precision> narrowest_behind(const culprit::indexed_graph<model>& whole) {
  const std::vector<precision> at = narrowest_at(whole);
  const culprit::graph_index& index = whole.index();
  std::vector<precision> out(index.value_count());
  for (const culprit::node_id n : index.ops()) {
    precision lowest = at[to_index(n)];
    for (const culprit::value_id v : index.inputs(n)) lowest = std::max(lowest, out[to_index(v)]);
    for (const culprit::value_id v : index.outputs(n)) out[to_index(v)] = lowest;
  }
  return out;
}

std::unordered_map<std::string, value_precision> precisions_in(const model& m) {
  std::unordered_map<std::string, value_precision> out;
  std::unordered_map<std::string, const ::onnx::TensorProto*> constants;
  const culprit::indexed_graph whole(m);
  for (std::size_t id = 0; id < whole.index().node_count(); ++id) {
    const model::entry& e = m.entries()[whole.handle(static_cast<culprit::node_id>(id))];
    if (e.outputs.empty()) continue;
    value_precision made;
    if (const ::onnx::TensorProto* held = e.tensor()) {
      made.type = precision_of_type(held->data_type());
      constants[e.outputs.front()] = held;
    } else if (e.kind == culprit::node_kind::input) {
      made.type = precision_of_type(m.declaration(e.outputs.front())->type().tensor_type().elem_type());
    } else if (e.node != nullptr) {
      std::vector<value_precision> inputs;
      for (const std::string& name : e.inputs) inputs.push_back(out[name]);
      made = result_of(m, e, inputs);
      if (e.node->op_type() == "DequantizeLinear" && made.quantizers > 0 && e.inputs.size() > 1)
        made.step = only_step(m, constants[e.inputs[1]]);
    }
    for (const std::string& name : e.outputs) out[name] = made;
  }
  return out;
}

}  // namespace tool
