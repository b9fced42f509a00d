#pragma once

#include <culprit/adapt/onnx/detail/casts.hpp>
#include <culprit/graph/plan.hpp>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>

namespace culprit::onnx {

enum class half_style : std::uint8_t {
  native,   ///< ops that allow it take and give float16 tensors
  storage,  ///< tensors are float16, and each op widens them, exactly as ort_fp16 does
};

}  // namespace culprit::onnx

namespace culprit::detail {

/// Rewrites a model node by node. A value's own name always stands for its float32 form, which is
/// what graph outputs and the bodies of an If or Loop expect. Other forms are made when first read.
class half_rewriter {
 public:
  half_rewriter(const onnx::model& source, onnx::half_style style)
      : source_(source), style_(style), proto_(source.proto()) {
    infer_types(source.proto(), source.data_folder(), types_);
  }

  ::onnx::ModelProto run(const fallback_plan& plan) && {
    const indexed_graph<onnx::model> whole(source_);
    const std::vector<node_id> narrow = plan.ops_on(side::candidate);
    graph().clear_node();
    for (std::size_t id = 0; id < whole.index().node_count(); ++id) {
      const auto n = static_cast<node_id>(id);
      const onnx::model::entry& e = source_.entries()[whole.handle(n)];
      if (e.tensor() != nullptr && !source_.lists_as_input(e.outputs.front())) weights_[e.outputs.front()] = e.tensor();
      if (e.node != nullptr) add(e, ranges::binary_search(narrow, n));
    }
    for (const auto& output : source_.proto().graph().output()) wide(output.name());
    const auto unread = [&](const auto& item) {
      return made_.contains(half_name(item.name())) && weights_.contains(item.name()) &&
             !read_wide_.contains(item.name());
    };
    auto& initializers = *graph().mutable_initializer();
    initializers.erase(std::remove_if(initializers.begin(), initializers.end(), unread), initializers.end());
    graph().clear_value_info();
    return std::move(proto_);
  }

 private:
  /// Standard ops in which one type parameter, which allows float16, covers every float tensor.
  static bool takes_half(const ::onnx::NodeProto& node) {
    static const std::set<std::string_view> ops{"Abs",
                                                "Add",
                                                "AveragePool",
                                                "BatchNormalization",
                                                "Clip",
                                                "Concat",
                                                "Conv",
                                                "ConvTranspose",
                                                "Cos",
                                                "Div",
                                                "Einsum",
                                                "Elu",
                                                "Erf",
                                                "Exp",
                                                "Expand",
                                                "Flatten",
                                                "Gather",
                                                "GatherElements",
                                                "Gelu",
                                                "Gemm",
                                                "GlobalAveragePool",
                                                "GlobalMaxPool",
                                                "HardSigmoid",
                                                "HardSwish",
                                                "Identity",
                                                "InstanceNormalization",
                                                "LayerNormalization",
                                                "LeakyRelu",
                                                "Log",
                                                "LogSoftmax",
                                                "MatMul",
                                                "Max",
                                                "MaxPool",
                                                "Min",
                                                "Mul",
                                                "Neg",
                                                "PRelu",
                                                "Pad",
                                                "Pow",
                                                "Reciprocal",
                                                "ReduceMax",
                                                "ReduceMean",
                                                "ReduceMin",
                                                "ReduceSum",
                                                "Relu",
                                                "Reshape",
                                                "Shape",
                                                "Sigmoid",
                                                "Sin",
                                                "Slice",
                                                "Softmax",
                                                "Softplus",
                                                "Split",
                                                "Sqrt",
                                                "Squeeze",
                                                "Sub",
                                                "Sum",
                                                "Tanh",
                                                "Tile",
                                                "Transpose",
                                                "Unsqueeze",
                                                "Where"};
    return is_standard(node) && ops.contains(node.op_type()) && (node.output_size() == 1 || node.op_type() == "Split");
  }

  ::onnx::GraphProto& graph() { return *proto_.mutable_graph(); }
  [[nodiscard]] bool is_float(const std::string& name) const { return type_of(types_, name) == dtype::float32; }

  void add(const onnx::model::entry& e, bool narrow) {
    ::onnx::NodeProto node = *e.node;
    const bool native = narrow && style_ == onnx::half_style::native && takes_half(node);
    std::vector<std::string> captured;
    add_captures(node, captured);
    for (const std::string& name : captured) wide(name);
    for (std::string& name : *node.mutable_input()) {
      if (is_float(name)) name = native ? half(name) : narrow ? rounded(name) : wide(name);
    }
    std::vector<std::string> results;
    for (std::string& name : *node.mutable_output()) {
      if (!narrow || !is_float(name)) continue;
      results.push_back(name);
      name = native ? half_name(name) : source_name(name);
    }
    *graph().add_node() = std::move(node);
    for (const std::string& name : results) {
      if (!native) add_cast(graph(), source_name(name), half_name(name), dtype::float16);
      made_.insert(half_name(name));
      born_half_.insert(name);
    }
  }

  std::string half(const std::string& name) {
    if (!made_.insert(half_name(name)).second) return half_name(name);
    if (const auto weight = weights_.find(name); weight != weights_.end()) {
      ::onnx::TensorProto stored = *weight->second;
      make_internal(stored, source_.data_folder());
      *graph().add_initializer() =
          to_proto(half_name(name), convert(std::get<buffer>(from_proto(stored)), dtype::float16));
      if (proto_.ir_version() < 4) proto_.set_ir_version(4);
    } else {
      add_cast(graph(), name, half_name(name), dtype::float16);
    }
    return half_name(name);
  }

  std::string wide(const std::string& name) {
    if (read_wide_.insert(name).second && born_half_.contains(name))
      add_cast(graph(), half_name(name), name, dtype::float32);
    return name;
  }

  std::string rounded(const std::string& name) {
    if (born_half_.contains(name)) return wide(name);
    std::string result = name + "/culprit.rounded";
    if (made_.insert(result).second) add_cast(graph(), half(name), result, dtype::float32);
    return result;
  }

  const onnx::model& source_;
  onnx::half_style style_;
  ::onnx::ModelProto proto_;
  type_map types_;
  std::unordered_map<std::string, const ::onnx::TensorProto*> weights_;
  std::unordered_set<std::string> made_, born_half_, read_wide_;
};

}  // namespace culprit::detail

namespace culprit::onnx {

/// The model with the plan's candidate ops, and their weights, in float16, and the rest in float32.
/// Its inputs and outputs keep their types. A runtime may round a native model in other places than
/// ort_fp16 does, so run it before trusting it.
inline model mixed_precision(const model& source, const fallback_plan& plan, half_style style = half_style::native) {
  return model(detail::half_rewriter(source, style).run(plan), source.data_folder());
}

/// How many ops of such a model compute in float32 between casts, though the plan has them in float16.
inline std::ptrdiff_t ops_between_casts(const model& mixed) {
  const auto is_wide = [](const std::string& name) { return name.ends_with(detail::source_name("")); };
  return std::ranges::count_if(mixed.entries(),
                               [&](const model::entry& e) { return std::ranges::any_of(e.outputs, is_wide); });
}

}  // namespace culprit::onnx
