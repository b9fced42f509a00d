#pragma once

#include <culprit/adapt/npz.hpp>
#include <culprit/adapt/onnx/model.hpp>
#include <culprit/adapt/onnx/value.hpp>
#include <culprit/compare/compare.hpp>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace culprit::onnx {

/// A value for each of a model's inputs, and what the user should know about them.
struct input_set {
  std::vector<value> values;
  std::vector<std::string> notes;
};

}  // namespace culprit::onnx

namespace culprit::detail {

/// "[batch, 3, ?]".
inline std::string declared_shape(const ::onnx::ValueInfoProto& input) {
  std::string out = "[";
  for (const auto& dim : input.type().tensor_type().shape().dim()) {
    if (out.size() > 1) out += ", ";
    out += dim.has_dim_value() && dim.dim_value() >= 0 ? std::to_string(dim.dim_value())
           : dim.dim_param().empty()                   ? "?"
                                                       : printable(dim.dim_param());
  }
  return out + ']';
}

inline bool is_fixed(const ::onnx::TensorShapeProto::Dimension& dim) {
  return dim.has_dim_value() && dim.dim_value() >= 0;
}

inline void check_shape(const ::onnx::ValueInfoProto& input, const dims& shape) {
  if (!input.type().tensor_type().has_shape()) return;
  const auto& declared = input.type().tensor_type().shape().dim();
  const auto fits = [](const auto& dim, std::int64_t extent) { return !is_fixed(dim) || dim.dim_value() == extent; };
  if (std::equal(declared.begin(), declared.end(), shape.begin(), shape.end(), fits)) return;
  throw bad_input("input " + quote(input.name()) + " has the shape " + to_string(shape) + "; expected " +
                  declared_shape(input));
}

/// Floats are rounded to the declared float type; anything else is converted only without loss.
inline onnx::value conform(const ::onnx::ValueInfoProto& input, onnx::value given, std::vector<std::string>& notes) {
  const auto* dense = std::get_if<buffer>(&given);
  if (dense == nullptr) return given;
  check_shape(input, dense->shape());
  const std::optional<dtype> wanted = dtype_from_onnx(input.type().tensor_type().elem_type());
  if (wanted == dense->type()) return given;
  const std::string what = "input " + quote(input.name()) + " is " + std::string(to_string(dense->type()));
  if (!wanted) throw bad_input(what + "; expected a value that is not a tensor of numbers");
  buffer converted = convert(*dense, *wanted);
  const bool rounds = is_floating(dense->type()) && !is_complex(dense->type()) && is_floating(*wanted);
  if (!rounds && !compare(*dense, converted, rules::exact{}).passed) {
    throw bad_input(what + ", with values that would change; expected " + std::string(to_string(*wanted)));
  }
  notes.push_back(what + ", and was converted to " + std::string(to_string(*wanted)));
  return converted;
}

inline onnx::value load_tensor_proto(const std::filesystem::path& file, std::string& name) {
  ::onnx::TensorProto proto;
  if (!proto.ParseFromString(read_file(file)) || proto.data_type() == 0 || is_external(proto)) {
    throw bad_input("cannot read " + quote(file.string()) + ": expected a whole ONNX tensor");
  }
  name = proto.name();
  return from_proto(proto);
}

/// As people must spell it when a name holds characters that file names cannot.
inline std::string as_file_name(std::string name) {
  std::ranges::replace_if(
      name, [](char c) { return std::string_view("/\\:*?\"<>|").find(c) != std::string_view::npos; }, '_');
  return name;
}

inline std::map<std::string, onnx::value> read_input_folder(const onnx::model& m, const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  std::map<std::string, onnx::value> found;
  for (const auto& input : m.proto().graph().input()) {
    for (const std::string& stem : {input.name(), as_file_name(input.name())}) {
      const fs::path file = (folder / (stem + ".npy")).lexically_normal();
      std::error_code unusable_name;
      if (found.contains(input.name()) || !is_within(file, folder.lexically_normal()) ||
          !fs::exists(file, unusable_name))
        continue;
      found[input.name()] = load_npy(file);
    }
  }
  for (std::size_t i = 0; i < m.inputs().size(); ++i) {
    const fs::path file = folder / ("input_" + std::to_string(i) + ".pb");
    if (!fs::exists(file)) continue;
    std::string name;
    onnx::value held = load_tensor_proto(file, name);
    found.try_emplace(m.lists_as_input(name) ? name : m.inputs()[i]->name(), std::move(held));
  }
  return found;
}

inline std::map<std::string, onnx::value> read_input_file(const onnx::model& m, const std::filesystem::path& file) {
  std::map<std::string, onnx::value> found;
  if (file.extension() == ".npy") {
    if (m.inputs().size() == 1) return {{m.inputs().front()->name(), load_npy(file)}};
    throw bad_input(quote(file.string()) + " holds one array; expected a folder or a .npz file with " +
                    counted(m.inputs().size(), "input"));
  }
  const auto is_input = [&](const std::string& name) { return m.lists_as_input(name) || name.starts_with("arr_"); };
  for (auto& [name, array] : load_npz(file, is_input)) found[name] = std::move(array);
  // numpy.savez calls arrays that are passed without names arr_0, arr_1, ...
  for (std::size_t i = 0; i < m.inputs().size(); ++i) {
    const auto unnamed = found.find("arr_" + std::to_string(i));
    if (unnamed != found.end()) found.try_emplace(m.inputs()[i]->name(), unnamed->second);
  }
  return found;
}

}  // namespace culprit::detail

namespace culprit::onnx {

/// Reads inputs from a .npz file, or from a folder of "<input name>.npy" or "input_N.pb" files.
/// Throws bad_input for one that is missing, or that does not fit the model.
inline input_set load_inputs(const model& m, const std::filesystem::path& source) {
  const bool is_folder = std::filesystem::is_directory(source);
  auto found =
      is_folder ? detail::read_input_folder(m, std::filesystem::absolute(source)) : detail::read_input_file(m, source);
  input_set out;
  for (const auto* input : m.inputs()) {
    const auto given = found.find(input->name());
    if (given == found.end()) {
      const std::string wanted = is_folder ? detail::quote(detail::as_file_name(input->name()) + ".npy") +
                                                 " or 'input_" + std::to_string(out.values.size()) + ".pb'"
                                           : "an array of that name";
      throw bad_input("input " + detail::quote(input->name()) + " is missing; expected " + wanted + " in " +
                      detail::quote(source.string()));
    }
    out.values.push_back(detail::conform(*input, std::move(given->second), out.notes));
    found.erase(given);
  }
  for (const auto& unused : found) {
    if (m.lists_as_input(unused.first))
      out.notes.push_back("the array " + detail::quote(unused.first) +
                          " is not used: that input keeps its initializer");
  }
  return out;
}

}  // namespace culprit::onnx
