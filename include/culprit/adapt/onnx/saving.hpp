#pragma once

#include <culprit/adapt/onnx/cut.hpp>
#include <culprit/isolate/framework.hpp>
#include <filesystem>

namespace culprit::onnx {

/// A framework's `save`, for workers, bundles and the guard.
inline void save_region(const region<model>& r, arguments<const value> inputs, const std::filesystem::path& folder) {
  cut_model piece = detail::cut_onnx(r, inputs, input_shapes::declared, false);
  // A model may return one value twice.
  auto& outputs = *piece.proto.mutable_graph()->mutable_output();
  const auto once_each = outputs;
  outputs.Clear();
  for (const std::string& name : piece.outputs)
    *outputs.Add() = *std::ranges::find(once_each, name, &::onnx::ValueInfoProto::name);
  save_model(std::move(piece.proto), r.graph().data_folder(), folder / "model.onnx");
}

/// Its `load`.
inline model load_region(const std::filesystem::path& folder) { return model::load(folder / "model.onnx"); }

}  // namespace culprit::onnx
