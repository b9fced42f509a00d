#pragma once

#include <onnxruntime_cxx_api.h>

#include <culprit/adapt/onnx/value.hpp>
#include <culprit/graph/ids.hpp>
#include <memory>
#include <vector>

// Between ONNX Runtime's values and ours. Dense tensors are not copied either way.
namespace culprit::detail {

// ONNX has float8e8m0, uint2 and int2 as 24, 25 and 26. ONNX Runtime's C API has them as 26, 24 and 25.
inline int code_from_ort(ONNXTensorElementDataType type) {
  const int code = type;
  return code == 24 || code == 25 ? code + 1 : code == 26 ? 24 : code;
}

inline ONNXTensorElementDataType code_for_ort(int code) {
  if (code < 24 || code > 26) return static_cast<ONNXTensorElementDataType>(code);
  // Version 1.24 gives out its own numbers, and takes in ONNX's.
  const auto own_int2 = static_cast<ONNXTensorElementDataType>(25);
  const Ort::Value trial = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), nullptr, 0, own_int2);
  const bool takes_own = trial.GetTensorTypeAndShapeInfo().GetElementType() == own_int2;
  return static_cast<ONNXTensorElementDataType>(!takes_own ? code : code == 24 ? 26 : code - 1);
}

inline Ort::Value borrow_as_ort(const void* data, std::size_t bytes, const dims& shape, int code) {
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  return Ort::Value::CreateTensor(memory, const_cast<void*>(data), bytes, shape.begin(), shape.size(),
                                  code_for_ort(code));
}

inline Ort::Value to_ort(const buffer& t) {
  return borrow_as_ort(t.data(), t.size_bytes(), t.shape(), onnx::to_element_type(t.type()));
}

inline Ort::Value to_ort(const onnx::value& held) {
  if (const auto* dense = std::get_if<buffer>(&held)) return to_ort(*dense);
  if (const auto* raw = std::get_if<onnx::raw_tensor>(&held)) {
    if (raw->element_type == string_sequence) {
      std::vector<Ort::Value> tensors;
      for (const onnx::raw_tensor& strings : tensors_of_sequence(*raw)) tensors.push_back(to_ort(onnx::value(strings)));
      return Ort::Value::CreateSequence(tensors);
    }
    if (raw->element_type != ::onnx::TensorProto::STRING) {
      return borrow_as_ort(raw->items.at(0).data(), raw->items.at(0).size(), raw->shape, raw->element_type);
    }
    Ort::Value out = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), raw->shape.begin(), raw->shape.size(),
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
    for (std::size_t i = 0; i < raw->items.size(); ++i) out.FillStringTensorElement(raw->items[i].c_str(), i);
    return out;
  }
  const auto* items = std::get_if<onnx::sequence>(&held);
  if (items == nullptr || items->empty())
    throw unsupported("ONNX Runtime cannot be given an empty sequence or optional");
  std::vector<Ort::Value> tensors;
  for (const buffer& item : *items) tensors.push_back(to_ort(item));
  return Ort::Value::CreateSequence(tensors);
}

inline onnx::value tensor_from_ort(Ort::Value source) {
  const auto info = source.GetTensorTypeAndShapeInfo();
  const std::vector<std::int64_t> extents = info.GetShape();
  const dims shape(extents.begin(), extents.end());
  const int code = code_from_ort(info.GetElementType());
  if (const auto type = onnx::to_dtype(code)) {
    if (element_count(shape) == 0) return buffer(*type, shape);
    const auto owner = std::make_shared<Ort::Value>(std::move(source));
    return buffer(*type, shape, std::shared_ptr<void>(owner, owner->GetTensorMutableRawData()));
  }
  onnx::raw_tensor raw{code, shape, {}};
  if (code == ::onnx::TensorProto::STRING) {
    for (std::size_t i = 0; i < info.GetElementCount(); ++i) raw.items.push_back(source.GetStringTensorElement(i));
  } else {
    raw.items.emplace_back(static_cast<const char*>(source.GetTensorRawData()), source.GetTensorSizeInBytes());
    clear_padding(raw.items.back(), code, shape);
  }
  return raw;
}

/// A map, and a sequence of maps, flatten to their numeric keys and values.
inline void flatten_from_ort(Ort::Value source, onnx::sequence& out, onnx::raw_tensor& strings) {
  if (source.IsTensor()) {
    onnx::value item = tensor_from_ort(std::move(source));
    if (auto* dense = std::get_if<buffer>(&item)) out.push_back(std::move(*dense));
    if (const auto* raw = std::get_if<onnx::raw_tensor>(&item);
        raw != nullptr && raw->element_type == ::onnx::TensorProto::STRING)
      add_to_sequence(strings, *raw);
    return;
  }
  const auto count = static_cast<int>(source.GetCount());
  for (int i = 0; i < count; ++i)
    flatten_from_ort(source.GetValue(i, Ort::AllocatorWithDefaultOptions()), out, strings);
}

inline onnx::value from_ort(Ort::Value source) {
  if (source == nullptr || !source.HasValue()) return {};
  if (source.IsTensor()) return tensor_from_ort(std::move(source));
  onnx::sequence items;
  onnx::raw_tensor strings{string_sequence, {}, {}};
  flatten_from_ort(std::move(source), items, strings);
  if (!items.empty() || strings.shape.empty()) return items;
  return strings;
}

}  // namespace culprit::detail
