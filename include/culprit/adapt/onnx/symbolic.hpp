#pragma once

#include <culprit/adapt/onnx/ort.hpp>

namespace culprit::onnx {

/// The model with the inferred shape of each value declared, and marked so that cuts keep its symbolic sizes.
inline model with_symbolic_cuts(const model& m, const std::vector<std::string>& custom_ops = {}) {
  ::onnx::ModelProto proto = m.proto();
  ::onnx::GraphProto& graph = *proto.mutable_graph();
  const int outputs = graph.output_size();
  for (const model::entry& e : m.entries()) {
    for (const std::string& name : e.outputs) {
      if (e.kind == node_kind::op && m.declaration(name) == nullptr) graph.add_output()->set_name(name);
    }
  }
  const Ort::Session runtime = ort{.optimize = false, .custom_ops = custom_ops}.open(proto, m.data_folder());
  graph.mutable_output()->DeleteSubrange(outputs, graph.output_size() - outputs);
  for (auto i = static_cast<std::size_t>(outputs); i < runtime.GetOutputCount(); ++i) {
    const Ort::TypeInfo info = runtime.GetOutputTypeInfo(i);
    if (info.GetONNXType() != ONNX_TYPE_TENSOR) continue;
    const std::vector<std::int64_t> extents = info.GetTensorTypeAndShapeInfo().GetShape();
    // Where inference knows no size at all, the runtime on trial may know more.
    const auto unknown = static_cast<std::size_t>(std::ranges::count(extents, -1));
    if (unknown == 0 || unknown == extents.size()) continue;
    ::onnx::ValueInfoProto& declared = *graph.add_value_info();
    declared.set_name(runtime.GetOutputNameAllocated(i, Ort::AllocatorWithDefaultOptions()).get());
    auto& type = *declared.mutable_type()->mutable_tensor_type();
    type.set_elem_type(detail::code_from_ort(info.GetTensorTypeAndShapeInfo().GetElementType()));
    for (const std::int64_t extent : extents) {
      auto& dim = *type.mutable_shape()->add_dim();
      if (extent >= 0) dim.set_dim_value(extent);
    }
  }
  proto.add_metadata_props()->set_key(std::string(detail::symbolic_mark));
  return model(std::move(proto), m.data_folder());
}

}  // namespace culprit::onnx
