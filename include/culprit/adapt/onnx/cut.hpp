#pragma once

#include <culprit/adapt/onnx/model.hpp>
#include <culprit/adapt/onnx/value.hpp>
#include <culprit/backend/arguments.hpp>
#include <culprit/graph/region.hpp>
#include <string>
#include <unordered_set>
#include <vector>

namespace culprit::detail {

/// Left alone, a runtime seeds a random op by its place in the graph, which every cut changes.
inline void pin_seed(::onnx::NodeProto& node) {
  const auto is_seed = [](const auto& attribute) { return attribute.name() == "seed"; };
  if (!is_standard(node) || !is_random(node.op_type()) || node.output().empty() ||
      std::ranges::any_of(node.attribute(), is_seed))
    return;
  std::uint32_t seed = 0;
  for (const char c : node.output(0).substr(0, node.output(0).find("/culprit.")))
    seed = (31 * seed + static_cast<unsigned char>(c)) % 1'000'003;
  ::onnx::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name("seed");
  attribute.set_type(::onnx::AttributeProto::FLOAT);
  attribute.set_f(static_cast<float>(seed));
}

}  // namespace culprit::detail

namespace culprit::onnx {

/// A region as a model of its own, with what to feed it.
struct cut_model {
  ::onnx::ModelProto proto;  ///< external tensors still refer to the whole model's data folder
  std::vector<std::pair<std::string, value>> feeds;
  std::vector<std::string> outputs;  ///< the region's, in which a name may repeat
};

enum class input_shapes : std::uint8_t {
  declared,  ///< the model's own inputs keep their symbolic dimensions
  actual,
};

}  // namespace culprit::onnx

namespace culprit::detail {

/// Without `folds`, a value that could be folded stays an input, and is marked.
inline onnx::cut_model cut_onnx(const region<onnx::model>& r, arguments<const onnx::value> inputs,
                                onnx::input_shapes shapes, bool folds) {
  const onnx::model& whole = r.graph();
  onnx::cut_model out{whole.header(), {}, r.outputs()};
  ::onnx::GraphProto& graph = *out.proto.mutable_graph();
  graph.set_name(whole.proto().graph().name().empty() ? "region" : whole.proto().graph().name());

  std::vector<::onnx::ValueInfoProto> defaulted;  // inputs with an initializer go after the others
  std::size_t room_to_fold = std::size_t{1} << 29U;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = r.inputs()[i];
    const auto* dense = std::get_if<buffer>(&inputs[i]);
    if (folds && dense != nullptr && whole.is_foldable(name) && dense->size_bytes() <= room_to_fold) {
      room_to_fold -= dense->size_bytes();
      *graph.add_initializer() = to_proto(name, *dense);
      if (out.proto.ir_version() < 4) defaulted.push_back(describe(name, inputs[i]));
      continue;
    }
    const ::onnx::ValueInfoProto* declared = whole.declaration(name);
    const bool keeps_declaration = declared != nullptr && (dense == nullptr ? declared->has_type()
                                                                            : shapes == onnx::input_shapes::declared &&
                                                                                  whole.lists_as_input(name));
    *graph.add_input() = keeps_declaration ? *declared : describe(name, inputs[i]);
    if (!folds && whole.is_foldable(name)) graph.mutable_input()->rbegin()->set_doc_string(std::string(foldable_mark));
    out.feeds.emplace_back(name, inputs[i]);
  }

  std::vector<node_id> nodes = r.ids().constants;
  append(nodes, r.ids().ops);
  sort_unique(nodes);
  std::unordered_set<std::string> exposed(r.outputs().begin(), r.outputs().end());
  for (const node_id n : nodes) {
    const onnx::model::entry& e = whole.entries()[r.whole().handle(n)];
    if (e.node != nullptr) pin_seed(*graph.add_node() = *e.node);
    if (e.initializer != nullptr) *graph.add_initializer() = *e.initializer;
    if (e.sparse != nullptr) *graph.add_sparse_initializer() = *e.sparse;
    for (const std::string& name : e.outputs) {
      const ::onnx::ValueInfoProto* declared = whole.declaration(name);
      if (declared == nullptr) continue;
      if (whole.lists_as_input(name)) {
        defaulted.push_back(*declared);
      } else if (!exposed.contains(name)) {
        *graph.add_value_info() = *declared;
      }
    }
  }
  for (auto& input : defaulted) *graph.add_input() = std::move(input);
  for (const std::string& name : r.outputs()) {
    if (exposed.erase(name) == 0) continue;
    ::onnx::ValueInfoProto& output = *graph.add_output();
    if (const auto* declared = whole.declaration(name)) output = *declared;
    output.set_name(name);
  }
  return out;
}

/// ONNX's checker and some runtimes refuse an output without a type and a shape. `like` has a value for
/// each of the region's outputs.
inline void declare_outputs(onnx::cut_model& piece, const std::vector<onnx::value>& like) {
  for (auto& output : *piece.proto.mutable_graph()->mutable_output()) {
    const onnx::value& known =
        like[static_cast<std::size_t>(std::ranges::find(piece.outputs, output.name()) - piece.outputs.begin())];
    if (output.type().tensor_type().has_shape() || (output.has_type() && !output.type().has_tensor_type())) continue;
    output =
        describe(output.name(), std::holds_alternative<std::monostate>(known) ? buffer(dtype::float32, {}) : known);
  }
}

}  // namespace culprit::detail

namespace culprit::onnx {

/// Cuts a region out so that a runtime treats it as it did in the whole model: the header and each
/// node are copied as they are, initializers stay initializers and stay shared, and an entering value
/// that the runtime could have folded becomes an initializer too.
inline cut_model cut(const region<model>& r, arguments<const value> inputs,
                     input_shapes shapes = input_shapes::declared) {
  return detail::cut_onnx(r, inputs, shapes, true);
}
}  // namespace culprit::onnx
