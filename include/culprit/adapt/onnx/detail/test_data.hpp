#pragma once

#include <onnx/onnx-data_pb.h>

#include <culprit/adapt/onnx/detail/external_data.hpp>
#include <culprit/adapt/onnx/value.hpp>
#include <culprit/tensor/npy.hpp>
#include <filesystem>

// The .pb files of a test_data_set_0 folder.
namespace culprit::detail {

inline void write_test_data(const std::filesystem::path& file, const std::string& name, const onnx::value& held) {
  const auto list_of = [&](const auto& items) {
    ::onnx::SequenceProto list;
    list.set_name(name);
    list.set_elem_type(::onnx::SequenceProto::TENSOR);
    for (const auto& item : items) *list.add_tensor_values() = to_proto("", item);
    return list.SerializeAsString();
  };
  std::string bytes;
  if (const auto* dense = std::get_if<buffer>(&held)) bytes = to_proto(name, *dense).SerializeAsString();
  if (const auto* raw = std::get_if<onnx::raw_tensor>(&held)) {
    bytes = raw->element_type == string_sequence ? list_of(tensors_of_sequence(*raw))
                                                 : to_proto(name, *raw).SerializeAsString();
  }
  if (const auto* items = std::get_if<onnx::sequence>(&held)) bytes = list_of(*items);
  if (bytes.empty() && !std::holds_alternative<std::monostate>(held))
    throw harness_error("cannot write " + quote(file.string()) + "; expected a value under 2 GB");
  write_file(file, bytes);
}

inline onnx::value from_proto(const ::onnx::SequenceProto& list) {
  onnx::sequence items;
  onnx::raw_tensor strings{string_sequence, {}, {}};
  for (const auto& item : list.tensor_values()) {
    const onnx::value held = from_proto(item);
    if (const auto* dense = std::get_if<buffer>(&held)) {
      items.push_back(*dense);
    } else if (item.data_type() == ::onnx::TensorProto::STRING) {
      add_to_sequence(strings, std::get<onnx::raw_tensor>(held));
    } else {
      throw bad_input("expected a sequence of numbers or strings");
    }
  }
  return strings.shape.empty() ? onnx::value(items) : strings;
}

/// An optional value may be saved as an OptionalProto, as in ONNX's own tests, or as what it holds.
inline onnx::value parse_test_data(const std::string& bytes, const ::onnx::TypeProto& declared) {
  // A field of the wrong wire type is parsed as an unknown one, which tells these messages apart.
  const auto is_wholly = [&](auto& message) {
    return message.ParseFromString(bytes) && message.unknown_fields().empty();
  };
  const bool is_optional = declared.has_optional_type();
  const bool is_sequence = (is_optional ? declared.optional_type().elem_type() : declared).has_sequence_type();
  if (::onnx::OptionalProto wrapped; is_optional && is_wholly(wrapped)) {
    if (wrapped.has_sequence_value()) return from_proto(wrapped.sequence_value());
    if (!is_sequence && wrapped.has_tensor_value()) return from_proto(wrapped.tensor_value());
    if (!is_sequence || wrapped.elem_type() != ::onnx::OptionalProto::TENSOR) return {};
  }
  if (::onnx::SequenceProto list; is_sequence && is_wholly(list)) return from_proto(list);
  ::onnx::TensorProto proto;
  if (is_sequence || !proto.ParseFromString(bytes) || proto.data_type() == 0 || is_external(proto))
    throw bad_input(is_sequence ? "expected a whole ONNX sequence" : "expected a whole ONNX tensor");
  return from_proto(proto);
}

inline onnx::value read_test_data(const std::filesystem::path& file, const ::onnx::ValueInfoProto& declared) {
  return parse_file(file, [&](const std::string& bytes) {
    return bytes.empty() ? onnx::value() : parse_test_data(bytes, declared.type());
  });
}

}  // namespace culprit::detail
