#pragma once

#include <onnx/onnx_pb.h>

#include <culprit/adapt/onnx/value.hpp>
#include <culprit/compare/comparison.hpp>
#include <string>

// How reports describe a node and a weight.
namespace culprit::detail {

inline std::string type_text(const ::onnx::TensorProto& tensor) {
  const auto type = onnx::to_dtype(tensor.data_type());
  return (type ? std::string(to_string(*type)) : name_of_onnx_type(tensor.data_type())) +
         to_string(dims(tensor.dims().begin(), tensor.dims().end()));
}

inline std::string attributes_text(const ::onnx::NodeProto& node) {
  std::string out;
  for (const ::onnx::AttributeProto& attribute : node.attribute()) {
    out += (out.empty() ? "" : " ") + attribute.name() + '=';
    if (attribute.has_s()) {
      out += attribute.s();
    } else if (attribute.type() == ::onnx::AttributeProto::INT) {
      out += std::to_string(attribute.i());
    } else if (attribute.type() == ::onnx::AttributeProto::FLOAT) {
      out += brief(attribute.f(), 6);
    } else if (attribute.type() == ::onnx::AttributeProto::INTS) {
      out += to_string(dims(attribute.ints().begin(), attribute.ints().end()));
    } else {
      out += attribute.has_t() ? type_text(attribute.t()) : "...";
    }
  }
  return out;
}

}  // namespace culprit::detail
