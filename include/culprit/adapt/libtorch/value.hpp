#pragma once

#include <ATen/core/ivalue.h>
#include <ATen/ops/empty_strided.h>

#include <culprit/compare/compare.hpp>
#include <culprit/tensor/buffer.hpp>
#include <variant>

namespace culprit::detail {

/// By dtype.
inline constexpr std::array<at::ScalarType, dtype_table.size()> torch_types{
    at::kBool,     at::kChar,   at::kShort,  at::kInt,           at::kLong,         at::kByte,
    at::kUInt16,   at::kUInt32, at::kUInt64, at::kFloat8_e4m3fn, at::kFloat8_e5m2,  at::kHalf,
    at::kBFloat16, at::kFloat,  at::kDouble, at::kComplexFloat,  at::kComplexDouble};

/// The same value with `change(tensor)` in place of each tensor.
inline c10::IValue map_tensors(const c10::IValue& value, const std::function<at::Tensor(const at::Tensor&)>& change) {
  if (value.isTensor()) return value.toTensor().defined() ? change(value.toTensor()) : value;
  if (value.isTuple()) {
    std::vector<c10::IValue> items;
    for (const c10::IValue& item : value.toTupleRef().elements()) items.push_back(map_tensors(item, change));
    const auto type = value.toTupleRef().type();
    return type->name() ? c10::ivalue::Tuple::createNamed(std::move(items), type)
                        : c10::ivalue::Tuple::create(std::move(items));
  }
  if (value.isGenericDict()) {
    c10::impl::GenericDict items = value.toGenericDict().copy();
    for (const auto& entry : items) entry.setValue(map_tensors(entry.value(), change));
    return items;
  }
  if (!value.isList()) return value;
  c10::impl::GenericList items(value.toList().elementType());
  for (const c10::IValue& item : value.toListRef()) items.push_back(map_tensors(item, change));
  return items;
}

}  // namespace culprit::detail

template <>
struct culprit::tensor_traits<at::Tensor> {
  static tensor_view view(const at::Tensor& t) {
    if (!t.defined()) return {nullptr, dtype::float32, {0}};
    const auto type = std::ranges::find(detail::torch_types, t.scalar_type());
    if (type == detail::torch_types.end() || t.layout() != at::kStrided || t.is_conj() || t.is_neg() || t.is_nested() ||
        !(t.is_cpu() || t.is_cuda()))
      throw bad_input("cannot read the memory of a " + t.toString() +
                      "; expected a plain strided tensor on the CPU or CUDA");
    return {t.const_data_ptr(),
            static_cast<dtype>(type - detail::torch_types.begin()),
            {t.sizes().begin(), t.sizes().end()},
            {t.strides().begin(), t.strides().end()},
            t.is_cuda() ? device::cuda : device::cpu,
            t.is_cuda() ? t.get_device() : -1};
  }

  /// With the same strides, on which kernels and `view` depend.
  static at::Tensor clone(const at::Tensor& t) {
    if (!t.defined()) return t;
    if (t.layout() != at::kStrided || t.numel() == 0 || t.is_non_overlapping_and_dense()) return t.clone();
    std::int64_t span = 1;
    for (std::int64_t axis = 0; axis < t.dim(); ++axis) span += (t.size(axis) - 1) * t.stride(axis);
    return t.as_strided({span}, {1}).clone().as_strided(t.sizes(), t.strides());
  }

  static at::Tensor make(const tensor_view& v, const std::shared_ptr<void>& owner) {
    const dims strides = detail::strides_of(v);
    if (std::ranges::any_of(strides, [](std::int64_t stride) { return stride < 0; }))
      return make(view_of(buffer(v)), owner);
    at::Tensor out = at::empty_strided({v.shape.begin(), v.shape.size()}, {strides.begin(), strides.size()},
                                       detail::torch_types[static_cast<std::size_t>(v.type)]);
    std::ranges::copy(detail::byte_range(v), static_cast<std::byte*>(out.mutable_data_ptr()));
    return out;
  }
};

/// The values of a TorchScript graph.
template <>
struct culprit::tensor_traits<c10::IValue> {
  /// A tuple or list is a word, a count and its items.
  using token = std::variant<at::Tensor, std::int64_t, double, std::string>;
  using parts = std::variant<at::Tensor, std::vector<token>>;

  static c10::IValue clone(const c10::IValue& value) {
    return detail::map_tensors(value, tensor_traits<at::Tensor>::clone);
  }

  static parts unpack(const c10::IValue& value) {
    if (value.isTensor()) return plain(value.toTensor());
    std::vector<token> out;
    flatten(value, out);
    return out;
  }

  static c10::IValue pack(const parts& stored) {
    if (stored.index() == 0) return std::get<0>(stored);
    std::size_t next = 0;
    return rebuild(std::get<1>(stored), next);
  }

 private:
  static at::Tensor plain(const at::Tensor& t) {
    if (!t.defined()) return t;
    const at::Tensor dense = t.is_quantized() ? t.dequantize() : t.layout() == at::kStrided ? t : t.to_dense();
    return dense.resolve_conj().resolve_neg().cpu();
  }

  static void flatten(const c10::IValue& value, std::vector<token>& out) {
    const auto add_items = [&](const char* word, c10::ArrayRef<c10::IValue> items) {
      out.insert(out.end(), {std::string(word), static_cast<std::int64_t>(items.size())});
      for (const c10::IValue& item : items) flatten(item, out);
    };
    if (value.isTensor()) {
      out.emplace_back(plain(value.toTensor()));
    } else if (value.isInt()) {
      out.emplace_back(value.toInt());
    } else if (value.isDouble()) {
      out.emplace_back(value.toDouble());
    } else if (value.isTuple() || value.isList()) {
      add_items(value.isTuple()        ? "tuple"
                : value.isTensorList() ? "tensors"
                : value.isIntList()    ? "ints"
                : value.isDoubleList() ? "floats"
                                       : "list",
                value.isTuple() ? value.toTupleRef().elements().asArrayRef() : value.toListRef());
    } else if (value.isGenericDict()) {
      std::vector<c10::IValue> items;
      for (const auto& entry : value.toGenericDict()) items.insert(items.end(), {entry.key(), entry.value()});
      add_items("dict", items);
    } else {
      out.emplace_back(value.isString()   ? "=" + value.toStringRef()
                       : value.isBool()   ? (value.toBool() ? "true" : "false")
                       : value.isDevice() ? "@" + value.toDevice().str()
                                          : value.tagKind());
    }
  }

  static c10::IValue rebuild(const std::vector<token>& tokens, std::size_t& next) {
    const token& first = tokens.at(next++);
    const auto* word = std::get_if<std::string>(&first);
    if (word == nullptr) return std::visit([](const auto& held) { return c10::IValue(held); }, first);
    if (word->starts_with('=')) return word->substr(1);
    if (word->starts_with('@')) return c10::Device(word->substr(1));
    if (*word == "true" || *word == "false") return *word == "true";
    if (*word == "None") return {};
    if (*word != "tuple" && *word != "tensors" && *word != "ints" && *word != "floats")
      throw bad_input("cannot load a TorchScript value of the kind " + detail::quote(*word));
    c10::impl::GenericList items(*word == "tensors"  ? c10::TypePtr(c10::TensorType::get())
                                 : *word == "ints"   ? c10::TypePtr(c10::IntType::get())
                                 : *word == "floats" ? c10::TypePtr(c10::FloatType::get())
                                                     : c10::AnyType::get());
    for (std::int64_t count = std::get<std::int64_t>(tokens.at(next++)); count > 0; --count)
      items.push_back(rebuild(tokens, next));
    return *word == "tuple" ? c10::IValue(c10::ivalue::Tuple::create(items.vec())) : items;
  }
};
