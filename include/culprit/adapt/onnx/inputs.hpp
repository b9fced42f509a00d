#pragma once

#include <cctype>
#include <culprit/adapt/npz.hpp>
#include <culprit/adapt/onnx/cut.hpp>
#include <culprit/adapt/onnx/detail/npy_values.hpp>
#include <culprit/adapt/onnx/detail/test_data.hpp>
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
  if (const auto* raw = std::get_if<onnx::raw_tensor>(&given); raw != nullptr && input.type().has_tensor_type()) {
    check_shape(input, raw->shape);
    if (raw->element_type != input.type().tensor_type().elem_type())
      throw bad_input("input " + quote(input.name()) + " holds strings or packed numbers; expected its declared type");
  }
  if (dense == nullptr) return given;
  check_shape(input, dense->shape());
  const std::optional<dtype> wanted =
      onnx::to_dtype((input.type().has_optional_type() ? input.type().optional_type().elem_type() : input.type())
                         .tensor_type()
                         .elem_type());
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

inline bool is_npy(const std::filesystem::path& file) {
  const std::string extension = file.extension().string();
  return std::ranges::equal(extension, std::string_view(".npy"),
                            [](unsigned char c, char lower) { return std::tolower(c) == lower; });
}

/// A tensor that names an input is that input's, whatever its number.
inline std::string input_named_in(const std::filesystem::path& file, const onnx::model& m, std::size_t number) {
  ::onnx::TensorProto proto;
  const bool names_one = proto.ParseFromString(read_file(file)) && m.lists_as_input(proto.name());
  return names_one ? proto.name() : m.inputs()[number]->name();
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
    const std::string &given = input.name(), spelled = as_file_name(given);
    for (const std::string& name : {given + ".npy", spelled + ".npy", given + ".NPY", spelled + ".NPY"}) {
      const fs::path file = (folder / name).lexically_normal();
      std::error_code unusable_name;
      if (found.contains(input.name()) || !is_within(file, folder.lexically_normal()) ||
          !fs::exists(file, unusable_name))
        continue;
      found[input.name()] = parse_file(file, parse_npy_value);
    }
  }
  for (std::size_t i = 0; i < m.inputs().size(); ++i) {
    const fs::path file = folder / ("input_" + std::to_string(i) + ".pb");
    if (!fs::exists(file)) continue;
    const std::string name = input_named_in(file, m, i);
    found.try_emplace(name, parse_file(file, [&](const std::string& bytes) {
                        return parse_test_data(bytes, m.declaration(name)->type());
                      }));
  }
  return found;
}

inline std::map<std::string, onnx::value> read_input_file(const onnx::model& m, const std::filesystem::path& file) {
  if (const std::string kind = foreign_kind_of(file); !kind.empty())
    throw bad_input(quote(file.string()) + " is " + kind + "; expected arrays as numpy.savez writes them");
  if (is_npy(file)) {
    if (m.inputs().size() == 1) return {{m.inputs().front()->name(), parse_file(file, parse_npy_value)}};
    throw bad_input(quote(file.string()) + " holds one array; expected a folder or a .npz file with " +
                    counted(m.inputs().size(), "input"));
  }
  const auto is_input = [&](const std::string& name) { return m.lists_as_input(name) || name.starts_with("arr_"); };
  std::map<std::string, onnx::value> found = read_npz(file, is_input, parse_npy_value);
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

/// The path itself, unless it is a folder that holds no input but does hold samples. `unused` gets what else in such a
/// folder could be meant as one.
inline std::vector<std::filesystem::path> samples_in(const model& m, const std::filesystem::path& path,
                                                     std::vector<std::filesystem::path>& unused) {
  namespace fs = std::filesystem;
  const auto holds_array = [](const fs::path& file) { return detail::is_npy(file) || file.extension() == ".pb"; };
  if (!fs::is_directory(path)) return {path};
  const bool is_one_sample = !detail::read_input_folder(m, fs::absolute(path)).empty();
  std::vector<fs::path> found;
  for (const fs::directory_entry& listed : fs::directory_iterator(path)) {
    const fs::path& entry = listed.path();
    const auto is_its_input = [&](const auto* input) { return detail::as_file_name(input->name()) == entry.stem(); };
    const bool is_array = detail::is_npy(entry);
    if (entry.filename().string().starts_with('.') || entry.filename() == "__MACOSX") continue;
    if (is_one_sample && (entry.extension() == ".pb" || (is_array && std::ranges::any_of(m.inputs(), is_its_input))))
      continue;
    const bool is_sample = fs::is_directory(entry) ? std::ranges::any_of(fs::directory_iterator(entry), holds_array)
                                                   : entry.extension() == ".npz" || entry.extension() == ".NPZ" ||
                                                         (is_array && m.inputs().size() == 1);
    (is_sample && !is_one_sample ? found : unused).push_back(entry);
  }
  // Shorter names first, so that 2 comes before 10.
  std::ranges::sort(found, {}, [](const fs::path& sample) { return std::pair(sample.native().size(), sample); });
  return found.empty() ? std::vector{path} : found;
}

/// The dtype that a model declares for an input, if it is a tensor of numbers. Throws bad_input if `given` has another
/// shape.
inline std::optional<dtype> input_type(const model& m, const std::string& name, const value& given) {
  if (const auto* dense = std::get_if<buffer>(&given)) detail::check_shape(*m.declaration(name), dense->shape());
  return to_dtype(m.declaration(name)->type().tensor_type().elem_type());
}

}  // namespace culprit::onnx
