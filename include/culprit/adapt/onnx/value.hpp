#pragma once

#include <onnx/onnx_pb.h>

#include <array>
#include <cstring>
#include <culprit/adapt/onnx/detail/tensor_size.hpp>
#include <culprit/tensor/buffer.hpp>
#include <culprit/tensor/convert.hpp>
#include <optional>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

namespace culprit::onnx {

/// A tensor of strings, or of a type that has no dtype, such as int4. It is compared exactly.
struct raw_tensor {
  int element_type = 0;
  dims shape;
  std::vector<std::string> items;  ///< the strings, or else one item with all the bytes

  bool operator==(const raw_tensor&) const = default;
};

using sequence = std::vector<buffer>;

/// What flows in an ONNX graph. The first alternative is an empty optional.
using value = std::variant<std::monostate, buffer, sequence, raw_tensor>;

}  // namespace culprit::onnx

template <>
struct culprit::tensor_traits<culprit::onnx::raw_tensor> {
  using parts = std::tuple<int, std::vector<std::int64_t>, std::vector<std::string>>;

  static parts unpack(const onnx::raw_tensor& t) { return {t.element_type, {t.shape.begin(), t.shape.end()}, t.items}; }
  static std::string type_name(const onnx::raw_tensor& t) {
    return t.element_type < 0 ? "a sequence of strings"
                              : detail::name_of_onnx_type(t.element_type) + to_string(t.shape);
  }
  static onnx::raw_tensor pack(const parts& p) {
    return {std::get<0>(p), {std::get<1>(p).begin(), std::get<1>(p).end()}, std::get<2>(p)};
  }
};

namespace culprit::detail {

/// The `element_type` of a raw tensor that stands for a sequence of string tensors. Its shape has the rank and
/// then the extents of each, and its items are all their strings.
inline constexpr int string_sequence = -::onnx::TensorProto::STRING;

inline void add_to_sequence(onnx::raw_tensor& all, const onnx::raw_tensor& strings) {
  all.shape.push_back(static_cast<std::int64_t>(strings.shape.size()));
  for (const std::int64_t extent : strings.shape) all.shape.push_back(extent);
  all.items.insert(all.items.end(), strings.items.begin(), strings.items.end());
}

inline std::vector<onnx::raw_tensor> tensors_of_sequence(const onnx::raw_tensor& all) {
  std::vector<onnx::raw_tensor> out;
  auto item = all.items.begin();
  for (const std::int64_t* rank = all.shape.begin(); rank != all.shape.end(); rank += *rank + 1) {
    const dims shape(rank + 1, rank + 1 + *rank);
    out.push_back({::onnx::TensorProto::STRING, shape, {item, item + element_count(shape)}});
    item += element_count(shape);
  }
  return out;
}

// By number, because Debian's ONNX predates the float8 types.
inline constexpr std::array<std::pair<int, dtype>, 17> onnx_types{{
    {1, dtype::float32},
    {2, dtype::uint8},
    {3, dtype::int8},
    {4, dtype::uint16},
    {5, dtype::int16},
    {6, dtype::int32},
    {7, dtype::int64},
    {9, dtype::boolean},
    {10, dtype::float16},
    {11, dtype::float64},
    {12, dtype::uint32},
    {13, dtype::uint64},
    {14, dtype::complex64},
    {15, dtype::complex128},
    {16, dtype::bfloat16},
    {17, dtype::float8_e4m3},
    {19, dtype::float8_e5m2},
}};

}  // namespace culprit::detail

namespace culprit::onnx {

/// Between dtypes and the numbers of `TensorProto::DataType`.
inline std::optional<dtype> to_dtype(int code) {
  for (const auto& [known, type] : detail::onnx_types) {
    if (known == code) return type;
  }
  return std::nullopt;
}

inline int to_element_type(dtype type) {
  return std::find_if(detail::onnx_types.begin(), detail::onnx_types.end(),
                      [&](const auto& known) { return known.second == type; })
      ->first;
}

}  // namespace culprit::onnx

namespace culprit::detail {

inline ::onnx::TensorProto to_proto(const std::string& name, const buffer& t) {
  ::onnx::TensorProto out;
  out.set_name(name);
  out.set_data_type(onnx::to_element_type(t.type()));
  for (const std::int64_t extent : t.shape()) out.add_dims(extent);
  out.set_raw_data(t.data(), t.size_bytes());
  return out;
}

inline ::onnx::TensorProto to_proto(const std::string& name, const onnx::raw_tensor& t) {
  ::onnx::TensorProto out;
  out.set_name(name);
  out.set_data_type(t.element_type);
  for (const std::int64_t extent : t.shape) out.add_dims(extent);
  for (const std::string& item : t.items)
    t.element_type == ::onnx::TensorProto::STRING ? out.add_string_data(item) : out.set_raw_data(item);
  return out;
}

/// The tensor's data must be inside it, not external.
inline onnx::value from_proto(const ::onnx::TensorProto& proto) {
  const dims shape(proto.dims().begin(), proto.dims().end());
  const std::optional<dtype> type = onnx::to_dtype(proto.data_type());
  if (proto.data_type() == ::onnx::TensorProto::STRING) {
    if (checked_bytes(dtype::uint8, shape) != static_cast<std::size_t>(proto.string_data_size()))
      throw bad_input("tensor " + quote(proto.name()) + " has too few or too many strings for its shape");
    return onnx::raw_tensor{proto.data_type(), shape, {proto.string_data().begin(), proto.string_data().end()}};
  }
  if (!type) {
    std::string packed = proto.raw_data();
    for (const std::int32_t word : proto.int32_data()) packed += static_cast<char>(word);
    if (const std::uint64_t claimed = bytes_claimed(proto).value_or(packed.size()); claimed != packed.size()) {
      throw bad_input("tensor " + quote(proto.name()) + " holds " + counted(packed.size(), "byte") + "; expected " +
                      std::to_string(claimed));
    }
    clear_padding(packed, proto.data_type(), shape);
    return onnx::raw_tensor{proto.data_type(), shape, {std::move(packed)}};
  }

  const std::size_t bytes = checked_bytes(*type, shape);
  // The typed fields hold narrow types in wider words, of which the low bytes count.
  const auto unpack = [&](const void* words, std::size_t count, std::size_t word_size) {
    const std::size_t width = (std::min)(word_size, size_of(*type));
    if (count * width != bytes) {
      throw bad_input("tensor " + quote(proto.name()) + " holds " + counted(count * width, "byte") + "; expected " +
                      std::to_string(bytes));
    }
    buffer out(*type, shape);
    if (width == word_size && bytes > 0) std::memcpy(out.data(), words, bytes);
    for (std::size_t i = 0; width != word_size && i < count; ++i) {
      std::memcpy(out.data() + i * width, static_cast<const char*>(words) + i * word_size, width);
    }
    return out;
  };
  const auto field = [&](const auto& words) {
    return unpack(words.data(), static_cast<std::size_t>(words.size()), sizeof words[0]);
  };
  if (proto.has_raw_data()) return unpack(proto.raw_data().data(), proto.raw_data().size(), 1);
  if (*type == dtype::float32 || *type == dtype::complex64) return field(proto.float_data());
  if (*type == dtype::float64 || *type == dtype::complex128) return field(proto.double_data());
  if (*type == dtype::int64) return field(proto.int64_data());
  if (*type == dtype::uint32 || *type == dtype::uint64) return field(proto.uint64_data());
  return field(proto.int32_data());
}

/// The declaration of a graph input or output that holds this value.
inline ::onnx::ValueInfoProto describe(const std::string& name, const onnx::value& held) {
  ::onnx::ValueInfoProto out;
  out.set_name(name);
  const auto set_tensor = [&](int code, const dims& shape) {
    auto* type = out.mutable_type()->mutable_tensor_type();
    type->set_elem_type(code);
    auto* declared = type->mutable_shape();
    for (const std::int64_t extent : shape) declared->add_dim()->set_dim_value(extent);
  };
  const auto set_sequence = [&](int code) {
    out.mutable_type()->mutable_sequence_type()->mutable_elem_type()->mutable_tensor_type()->set_elem_type(code);
  };
  if (const auto* dense = std::get_if<buffer>(&held)) {
    set_tensor(onnx::to_element_type(dense->type()), dense->shape());
  } else if (const auto* raw = std::get_if<onnx::raw_tensor>(&held)) {
    raw->element_type == string_sequence ? set_sequence(::onnx::TensorProto::STRING)
                                         : set_tensor(raw->element_type, raw->shape);
  } else if (const auto* items = std::get_if<onnx::sequence>(&held)) {
    set_sequence(onnx::to_element_type(items->empty() ? dtype::float32 : items->front().type()));
  }
  return out;
}

}  // namespace culprit::detail
