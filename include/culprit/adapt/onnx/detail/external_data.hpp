#pragma once

#include <onnx/onnx_pb.h>

#include <charconv>
#include <culprit/adapt/onnx/detail/tensor_size.hpp>
#include <culprit/error.hpp>
#include <culprit/tensor/detail/file.hpp>
#include <filesystem>
#include <fstream>
#include <functional>
#include <optional>
#include <string>

// Tensors whose bytes lie in a file beside the model.
namespace culprit::detail {

using tensor_visitor = std::function<void(::onnx::TensorProto&)>;

inline void visit_tensors(::onnx::GraphProto& graph, const tensor_visitor& visit);

inline void visit_tensors(::onnx::NodeProto& node, const tensor_visitor& visit) {
  for (auto& attribute : *node.mutable_attribute()) {
    if (attribute.has_t()) visit(*attribute.mutable_t());
    for (auto& t : *attribute.mutable_tensors()) visit(t);
    if (attribute.has_g()) visit_tensors(*attribute.mutable_g(), visit);
    for (auto& body : *attribute.mutable_graphs()) visit_tensors(body, visit);
  }
}

// Bodies nest no deeper than protobuf's parser allows, so the recursion is bounded.
inline void visit_tensors(::onnx::GraphProto& graph, const tensor_visitor& visit) {
  for (auto& t : *graph.mutable_initializer()) visit(t);
  for (auto& sparse : *graph.mutable_sparse_initializer()) {
    visit(*sparse.mutable_values());
    visit(*sparse.mutable_indices());
  }
  for (auto& node : *graph.mutable_node()) visit_tensors(node, visit);
}

inline bool is_external(const ::onnx::TensorProto& t) { return t.data_location() == ::onnx::TensorProto::EXTERNAL; }

inline void visit_external(::onnx::ModelProto& proto, const tensor_visitor& visit) {
  const tensor_visitor filtered = [&](::onnx::TensorProto& t) {
    if (is_external(t)) visit(t);
  };
  visit_tensors(*proto.mutable_graph(), filtered);
  for (auto& function : *proto.mutable_functions()) {
    for (auto& node : *function.mutable_node()) visit_tensors(node, filtered);
  }
}

struct external_span {
  std::string location;
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> length;

  static external_span of(const ::onnx::TensorProto& t) {
    external_span out;
    const auto number = [&](const ::onnx::StringStringEntryProto& entry) {
      std::uint64_t parsed = 0;
      const char* end = entry.value().data() + entry.value().size();
      const auto [stop, problem] = std::from_chars(entry.value().data(), end, parsed);
      if (problem == std::errc() && stop == end) return parsed;
      throw bad_input("tensor " + quote(t.name()) + " has the external " + entry.key() + ' ' + quote(entry.value()) +
                      "; expected a number");
    };
    for (const auto& entry : t.external_data()) {
      if (entry.key() == "location") out.location = entry.value();
      if (entry.key() == "offset") out.offset = number(entry);
      if (entry.key() == "length") out.length = number(entry);
    }
    return out;
  }

  void write_to(::onnx::TensorProto& t) const {
    t.clear_raw_data();
    t.clear_external_data();
    t.set_data_location(::onnx::TensorProto::EXTERNAL);
    const auto add = [&](const char* key, const std::string& text) {
      auto* entry = t.add_external_data();
      entry->set_key(key);
      entry->set_value(text);
    };
    add("location", location);
    add("offset", std::to_string(offset));
    if (length) add("length", std::to_string(*length));
  }
};

/// Checks every external tensor, and gives the folder that their locations are then relative to, if there are any.
/// A model hub's cache links both the model and its data into one other folder, which counts too.
inline std::optional<std::filesystem::path> check_external(::onnx::ModelProto& proto,
                                                           const std::filesystem::path& model_file) {
  namespace fs = std::filesystem;
  const fs::path named = fs::canonical(fs::absolute(model_file).parent_path());
  const fs::path linked = fs::canonical(model_file).parent_path();
  std::optional<fs::path> folder;
  visit_external(proto, [&](::onnx::TensorProto& t) {
    external_span span = external_span::of(t);
    const std::string what = "the external data " + quote(span.location) + " of tensor " + quote(t.name());
    const auto outside = [&] { return bad_input(what + " is outside the model's folder; expected a file inside it"); };
    if (!is_within((named / span.location).lexically_normal(), named)) throw outside();
    std::error_code problem;
    const fs::path file = fs::canonical(named / span.location, problem);
    if (problem || !fs::is_regular_file(file))
      throw bad_input(what + " is missing; expected it in " + quote(named.string()));
    if (!folder) folder = is_within(file, named) ? named : linked;
    if (!is_within(file, *folder)) throw outside();
    const std::uint64_t size = fs::file_size(file);
    // ONNX and its runtimes take a length of 0 for none.
    if (span.length.value_or(0) == 0) span.length = bytes_claimed(t);
    if (span.offset > size || span.length.value_or(0) > size - span.offset) {
      throw bad_input(what + " is cut short: it has " + counted(size, "byte") + "; expected " +
                      std::to_string(span.length.value_or(0)) + " from offset " + std::to_string(span.offset));
    }
    span.location = file.lexically_relative(*folder).string();
    if (!span.length) span.length = size - span.offset;
    check_claim(t, *span.length);
    span.write_to(t);
    if (*span.length > 0) return;
    t.clear_external_data();
    t.clear_data_location();
  });
  return folder;
}

inline void check_internal(::onnx::ModelProto& proto) {
  visit_tensors(*proto.mutable_graph(), [](const ::onnx::TensorProto& t) {
    if (!is_external(t)) check_claim(t);
  });
}

inline std::string read_external(const ::onnx::TensorProto& t, const std::filesystem::path& folder) {
  const external_span span = external_span::of(t);
  std::string bytes(span.length.value_or(0), '\0');
  std::ifstream stream(folder / span.location, std::ios::binary);
  if (!stream.seekg(static_cast<std::streamoff>(span.offset))
           .read(bytes.data(), static_cast<std::streamsize>(bytes.size()))) {
    throw bad_input("cannot read the external data " + quote(span.location) + " of tensor " + quote(t.name()));
  }
  return bytes;
}

inline void make_internal(::onnx::TensorProto& t, const std::filesystem::path& folder) {
  if (!is_external(t)) return;
  t.set_raw_data(read_external(t, folder));
  t.clear_external_data();
  t.clear_data_location();
}

/// A little under the 2 GB that one protobuf message can hold.
inline constexpr std::uint64_t largest_message = 2'000'000'000;

inline std::uint64_t size_with_external(::onnx::ModelProto& proto) {
  std::uint64_t total = proto.ByteSizeLong();
  visit_external(proto, [&](const ::onnx::TensorProto& t) { total += external_span::of(t).length.value_or(0); });
  return total;
}

}  // namespace culprit::detail

namespace culprit::onnx {

/// Writes a model that stands alone. Its external tensors, which lie in `data_folder`, are taken
/// into it; if it is then too large for one file, the big ones go to "<file>.data".
inline void save_model(::onnx::ModelProto proto, const std::filesystem::path& data_folder,
                       const std::filesystem::path& file) {
  if (detail::size_with_external(proto) > detail::largest_message) {
    const std::filesystem::path side = std::filesystem::path(file) += ".data";
    // Written apart, because the tensors may be coming from the very file that it replaces.
    const std::filesystem::path draft = std::filesystem::path(side) += ".part";
    std::ofstream stream(draft, std::ios::binary);
    detail::visit_tensors(*proto.mutable_graph(), [&](::onnx::TensorProto& t) {
      detail::make_internal(t, data_folder);
      if (t.raw_data().size() < 1024) return;
      const detail::external_span span{side.filename().string(), static_cast<std::uint64_t>(stream.tellp()),
                                       t.raw_data().size()};
      stream << *std::unique_ptr<std::string>(t.release_raw_data()) << std::string(-*span.length % 4096, '\0');
      span.write_to(t);
    });
    stream.close();
    if (stream.fail()) {
      std::filesystem::remove(draft);
      throw harness_error("cannot write " + detail::quote(side.string()));
    }
    std::filesystem::rename(draft, side);
    for (auto& function : *proto.mutable_functions()) {
      for (auto& node : *function.mutable_node())
        detail::visit_tensors(node, [&](::onnx::TensorProto& t) { detail::make_internal(t, data_folder); });
    }
  } else {
    detail::visit_external(proto, [&](::onnx::TensorProto& t) { detail::make_internal(t, data_folder); });
  }
  detail::write_file(file, proto.SerializeAsString());
}

}  // namespace culprit::onnx
