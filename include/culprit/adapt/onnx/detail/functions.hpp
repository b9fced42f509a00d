#pragma once

#include <google/protobuf/unknown_field_set.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <string>
#include <vector>

namespace culprit::detail {

// Local functions. Debian's ONNX predates their overloads and default attributes, so those are read by number.

inline std::vector<std::string> payloads_of(const google::protobuf::Message& message, int number) {
  google::protobuf::UnknownFieldSet fields;
  fields.ParseFromString(message.SerializeAsString());
  std::vector<std::string> out;
  for (int i = 0; i < fields.field_count(); ++i) {
    const auto& field = fields.field(i);
    if (field.number() == number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED)
      out.emplace_back(field.length_delimited());
  }
  return out;
}

/// Null if the node calls none.
inline const ::onnx::FunctionProto* function_of(const ::onnx::NodeProto& call, const ::onnx::ModelProto& header) {
  constexpr int overload_of_node = 8, overload_of_function = 13;
  const auto overload = [](const std::vector<std::string>& given) {
    return given.empty() ? std::string() : given.back();
  };
  for (const auto& function : header.functions()) {
    if (function.name() == call.op_type() && function.domain() == call.domain() &&
        overload(payloads_of(function, overload_of_function)) == overload(payloads_of(call, overload_of_node)))
      return &function;
  }
  return nullptr;
}

/// The function as one call sees it: with that call's attributes, and without the inputs that it leaves out.
inline ::onnx::FunctionProto specialized(::onnx::FunctionProto function, const ::onnx::NodeProto& call) {
  constexpr int default_attributes = 11;
  std::vector<::onnx::AttributeProto> given(call.attribute().begin(), call.attribute().end());
  for (const std::string& bytes : payloads_of(function, default_attributes))
    given.emplace_back().ParseFromString(bytes);
  std::vector<::onnx::NodeProto*> pending;
  for (auto& node : *function.mutable_node()) pending.push_back(&node);
  while (!pending.empty()) {
    ::onnx::NodeProto& node = *pending.back();
    pending.pop_back();
    for (std::string& name : *node.mutable_input()) {
      const auto place = static_cast<int>(std::ranges::find(function.input(), name) - function.input().begin());
      if (place < function.input_size() && (place >= call.input_size() || call.input(place).empty())) name.clear();
    }
    for (int i = node.attribute_size(); i-- > 0;) {
      ::onnx::AttributeProto& attribute = *node.mutable_attribute(i);
      for (int k = 0; k < attribute.g().node_size(); ++k) pending.push_back(attribute.mutable_g()->mutable_node(k));
      if (attribute.ref_attr_name().empty()) continue;
      const auto value =
          std::ranges::find_if(given, [&](const auto& one) { return one.name() == attribute.ref_attr_name(); });
      if (value == given.end()) {
        node.mutable_attribute()->DeleteSubrange(i, 1);
        continue;
      }
      const std::string name = attribute.name();
      (attribute = *value).set_name(name);
    }
  }
  return function;
}

}  // namespace culprit::detail
