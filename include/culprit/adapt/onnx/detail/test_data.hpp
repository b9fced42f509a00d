#pragma once

#include <onnx/onnx-data_pb.h>

#include <culprit/adapt/onnx/value.hpp>
#include <culprit/tensor/detail/file.hpp>
#include <filesystem>

// The .pb files of a test_data_set_0 folder.
namespace culprit::detail {

inline void write_test_data(const std::filesystem::path& file, const std::string& name, const onnx::value& held) {
  std::string bytes;
  if (const auto* dense = std::get_if<buffer>(&held)) bytes = to_proto(name, *dense).SerializeAsString();
  if (const auto* raw = std::get_if<onnx::raw_tensor>(&held)) bytes = to_proto(name, *raw).SerializeAsString();
  if (const auto* items = std::get_if<onnx::sequence>(&held)) {
    ::onnx::SequenceProto list;
    list.set_name(name);
    list.set_elem_type(::onnx::SequenceProto::TENSOR);
    for (const buffer& item : *items) *list.add_tensor_values() = to_proto("", item);
    bytes = list.SerializeAsString();
  }
  if (bytes.empty() && !std::holds_alternative<std::monostate>(held))
    throw harness_error("cannot write " + quote(file.string()) + "; expected a value under 2 GB");
  write_file(file, bytes);
}

inline onnx::value read_test_data(const std::filesystem::path& file, const ::onnx::ValueInfoProto& declared) {
  const std::string bytes = read_file(file);
  if (bytes.empty()) return {};
  const auto refuse = [&] {
    return bad_input("cannot read " + quote(file.string()) + ": expected a whole ONNX value");
  };
  const ::onnx::TypeProto& type =
      declared.type().has_optional_type() ? declared.type().optional_type().elem_type() : declared.type();
  if (!type.has_sequence_type()) {
    ::onnx::TensorProto proto;
    if (!proto.ParseFromString(bytes)) throw refuse();
    return from_proto(proto);
  }
  ::onnx::SequenceProto list;
  if (!list.ParseFromString(bytes)) throw refuse();
  onnx::sequence items;
  for (const auto& item : list.tensor_values()) {
    onnx::value held = from_proto(item);
    if (!std::holds_alternative<buffer>(held)) throw refuse();
    items.push_back(std::get<buffer>(held));
  }
  return items;
}

}  // namespace culprit::detail
