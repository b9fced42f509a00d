#pragma once

#include <culprit/adapt/onnx/cut.hpp>
#include <culprit/adapt/onnx/detail/metadata.hpp>
#include <culprit/isolate/framework.hpp>
#include <filesystem>

namespace culprit::onnx {

/// A model whose inputs and outputs are the region's. Its external tensors stay where they are.
inline ::onnx::ModelProto region_as_model(const region<model>& r, arguments<const value> inputs) {
  cut_model piece = detail::cut_onnx(r, inputs, input_shapes::declared, false);
  // A model may return one value twice.
  auto& outputs = *piece.proto.mutable_graph()->mutable_output();
  std::unordered_map<std::string, ::onnx::ValueInfoProto> once_each;
  for (const auto& output : outputs) once_each.emplace(output.name(), output);
  outputs.Clear();
  for (const std::string& name : piece.outputs) *outputs.Add() = once_each.at(name);
  return std::move(piece.proto);
}

/// A framework's `save`, for workers, bundles and the guard.
inline void save_region(const region<model>& r, arguments<const value> inputs, const std::filesystem::path& folder) {
  ::onnx::ModelProto proto = region_as_model(r, inputs);
  detail::strip_for_sending(proto);
  save_model(std::move(proto), r.graph().data_folder(), folder / "model.onnx");
}

/// Its `load`.
inline model load_region(const std::filesystem::path& folder) { return model::load(folder / "model.onnx"); }

}  // namespace culprit::onnx
