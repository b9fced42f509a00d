#pragma once

#include <culprit/adapt/onnx/model.hpp>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace culprit::detail {

/// Clears the doc strings and the metadata of a message and of all in it. Exporters keep stack traces there.
inline void clear_notes(google::protobuf::Message& root) {
  // Where this build's ONNX does not know the field.
  static const std::map<std::string, int> metadata_numbers{
      {"NodeProto", 9}, {"ValueInfoProto", 4}, {"GraphProto", 16}, {"TensorProto", 16}, {"FunctionProto", 14}};
  constexpr int value_info_of_function = 12;
  for (std::vector<google::protobuf::Message*> pending{&root}; !pending.empty();) {
    google::protobuf::Message& message = *pending.back();
    pending.pop_back();
    const google::protobuf::Reflection& fields = *message.GetReflection();
    const std::string kind(message.GetDescriptor()->name());
    if (metadata_numbers.contains(kind))
      fields.MutableUnknownFields(&message)->DeleteByNumber(metadata_numbers.at(kind));
    if (kind == "FunctionProto") fields.MutableUnknownFields(&message)->DeleteByNumber(value_info_of_function);
    std::vector<const google::protobuf::FieldDescriptor*> present;
    fields.ListFields(message, &present);
    for (const auto* field : present) {
      if (field->name() == "metadata_props" ||
          (field->name() == "doc_string" && fields.GetString(message, field) != foldable_mark)) {
        fields.ClearField(&message, field);
      } else if (field->message_type() != nullptr && !field->is_repeated()) {
        pending.push_back(fields.MutableMessage(&message, field));
      } else if (field->message_type() != nullptr) {
        for (int i = 0; i < fields.FieldSize(message, field); ++i)
          pending.push_back(fields.MutableRepeatedMessage(&message, field, i));
      }
    }
  }
}

/// Leaves of a cut only what a runtime goes by.
inline void strip_for_sending(::onnx::ModelProto& proto) {
  const bool is_symbolic =
      std::ranges::any_of(proto.metadata_props(), [](const auto& entry) { return entry.key() == symbolic_mark; });
  std::set<const ::onnx::FunctionProto*> called;
  for (const auto& node : proto.graph().node())
    visit_nested(node, proto, [&](const ::onnx::NodeProto& inner) { called.insert(function_of(inner, proto)); });
  for (int i = proto.functions_size(); i-- > 0;) {
    if (!called.contains(&proto.functions(i))) proto.mutable_functions()->DeleteSubrange(i, 1);
  }
  clear_notes(proto);
  if (is_symbolic) proto.add_metadata_props()->set_key(std::string(symbolic_mark));
  // OpenCV pools in another way for this producer.
  if (proto.producer_name() != "pytorch") proto.clear_producer_name();
  proto.clear_producer_version();
  proto.clear_domain();
  proto.clear_model_version();
  proto.mutable_graph()->set_name("region");
}

}  // namespace culprit::detail
