#pragma once

#include <culprit/adapt/onnx/model.hpp>
#include <culprit/adapt/onnx/value.hpp>
#include <culprit/backend/arguments.hpp>
#include <culprit/graph/region.hpp>
#include <string>
#include <unordered_set>
#include <vector>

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

inline bool is_fixed(const ::onnx::TensorShapeProto::Dimension& dim) {
  return dim.has_dim_value() && dim.dim_value() >= 0;
}

}  // namespace culprit::detail

namespace culprit::onnx {

inline bool has_symbolic_size(const ::onnx::ValueInfoProto& declared) {
  return !std::ranges::all_of(declared.type().tensor_type().shape().dim(), detail::is_fixed);
}

inline bool has_symbolic_input(const model& m) {
  return std::ranges::any_of(m.inputs(), [](const auto* input) { return has_symbolic_size(*input); });
}

}  // namespace culprit::onnx

namespace culprit::detail {

using onnx::has_symbolic_size;

inline bool keeps_symbols(const onnx::model& m) {
  return std::ranges::any_of(m.header().metadata_props(),
                             [](const auto& entry) { return entry.key() == symbolic_mark; });
}

/// A value does not say whether it is optional, nor what an empty one would hold; the op that made it does.
inline ::onnx::ValueInfoProto describe_entering(const region<onnx::model>& r, std::size_t number,
                                                const onnx::value& held) {
  ::onnx::ValueInfoProto out = describe(r.inputs()[number], held);
  const node_id maker = r.whole().index().producer(r.ids().inputs[number]);
  const ::onnx::NodeProto* node = r.graph().entries()[r.whole().handle(maker)].node;
  const bool is_empty = std::holds_alternative<std::monostate>(held);
  if (!is_empty && (node == nullptr || node->op_type() != "Optional")) return out;
  ::onnx::TypeProto content = is_empty ? describe("", buffer(dtype::float32, {})).type() : out.type();
  for (int i = 0; node != nullptr && i < node->attribute_size(); ++i) {
    if (node->attribute(i).has_tp()) content = node->attribute(i).tp();
  }
  *out.mutable_type()->mutable_optional_type()->mutable_elem_type() = content;
  return out;
}

/// ONNX Runtime cannot be fed an empty sequence, but it can make one.
inline void add_empty_sequence(::onnx::GraphProto& graph, const std::string& name,
                               const ::onnx::ValueInfoProto* declared) {
  ::onnx::NodeProto& node = *graph.add_node();
  node.set_op_type("SequenceEmpty");
  node.add_output(name);
  if (declared == nullptr) return;
  ::onnx::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name("dtype");
  attribute.set_type(::onnx::AttributeProto::INT);
  attribute.set_i(declared->type().sequence_type().elem_type().tensor_type().elem_type());
}

/// Fixed sizes in a model with symbolic inputs are often left from the export, and would contradict real ones.
inline void drop_fixed_shapes(::onnx::GraphProto& graph) {
  for (auto* list : {graph.mutable_value_info(), graph.mutable_output()}) {
    for (auto& declared : *list) {
      if (declared.type().has_tensor_type() && !has_symbolic_size(declared))
        declared.mutable_type()->mutable_tensor_type()->clear_shape();
    }
  }
}

/// A model whose batch was made symbolic by hand still declares the old size inside, and a runtime may go by that. A
/// cut behaves alike if it keeps those declarations, and leaves that size of its inputs open. False if it is no such
/// cut.
inline bool open_stale_sizes(::onnx::GraphProto& graph, const onnx::model& whole) {
  auto inputs = graph.input();
  bool is_stale = false;
  for (auto& input : inputs) {
    const ::onnx::ValueInfoProto* declared = whole.declaration(input.name());
    if (!input.type().has_tensor_type() || whole.lists_as_input(input.name())) continue;
    auto& real = *input.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim();
    if (declared == nullptr || declared->type().tensor_type().shape().dim_size() != real.size()) return false;
    for (int axis = 0; axis < real.size(); ++axis) {
      const auto& claimed = declared->type().tensor_type().shape().dim(axis);
      if (!is_fixed(claimed) || !is_fixed(real[axis]) || claimed.dim_value() == real[axis].dim_value()) continue;
      real[axis].Clear();
      is_stale = true;
    }
  }
  if (is_stale) graph.mutable_input()->Swap(&inputs);
  return is_stale;
}

/// Without `folds`, a value that could be folded stays an input, and is marked.
inline onnx::cut_model cut_onnx(const region<onnx::model>& r, arguments<const onnx::value> inputs,
                                onnx::input_shapes shapes, bool folds) {
  const onnx::model& whole = r.graph();
  onnx::cut_model out{whole.header(), {}, r.outputs()};
  ::onnx::GraphProto& graph = *out.proto.mutable_graph();
  graph.set_name(whole.proto().graph().name().empty() ? "region" : whole.proto().graph().name());

  std::vector<::onnx::ValueInfoProto> defaulted;  // inputs with an initializer go after the others
  const bool is_symbolic = keeps_symbols(whole);
  bool has_real_sizes = false;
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
    const auto* items = std::get_if<onnx::sequence>(&inputs[i]);
    if (folds && items != nullptr && items->empty() && (declared == nullptr || declared->type().has_sequence_type())) {
      add_empty_sequence(graph, name, declared);
      continue;
    }
    const bool keeps_declaration =
        declared != nullptr && declared->has_type() &&
        (dense == nullptr || !declared->type().has_tensor_type() || (is_symbolic && has_symbolic_size(*declared)) ||
         (shapes == onnx::input_shapes::declared && whole.lists_as_input(name)));
    has_real_sizes = has_real_sizes || !keeps_declaration;
    *graph.add_input() = keeps_declaration ? *declared : describe_entering(r, i, inputs[i]);
    if (!folds && whole.is_foldable(name)) graph.mutable_input()->rbegin()->set_doc_string(std::string(foldable_mark));
    out.feeds.emplace_back(name, inputs[i]);
  }

  std::vector<node_id> nodes = r.ids().constants;
  append(nodes, r.ids().ops);
  sort_unique(nodes);
  std::unordered_set<std::string> exposed(r.outputs().begin(), r.outputs().end());
  for (const node_id n : nodes) {
    const onnx::model::entry& e = whole.entries()[r.whole().handle(n)];
    if (e.node != nullptr) pin_seeds(*graph.add_node() = *e.node);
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
  if (has_real_sizes && has_symbolic_input(whole) &&
      !((shapes == onnx::input_shapes::declared || is_symbolic) && open_stale_sizes(graph, whole)))
    drop_fixed_shapes(graph);
  return out;
}

/// ONNX's checker and some runtimes refuse an output without a type and a shape. `like` has a value for
/// each of the region's outputs.
inline void declare_outputs(onnx::cut_model& piece, const std::vector<onnx::value>& like) {
  std::unordered_map<std::string_view, const onnx::value*> by_name;
  for (std::size_t i = 0; i < like.size(); ++i) by_name.emplace(piece.outputs[i], &like[i]);
  for (auto& output : *piece.proto.mutable_graph()->mutable_output()) {
    const onnx::value& known = *by_name.at(output.name());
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
