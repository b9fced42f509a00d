#pragma once

#include <algorithm>
#include <cstring>
#include <culprit/tensor/detail/number.hpp>
#include <culprit/tensor/traits.hpp>
#include <memory>
#include <span>
#include <utility>

namespace culprit {

/// A row-major tensor in host memory, for adapters whose framework has no owning type to offer.
/// Copies share their memory, as tensors do in most frameworks; `buffer(view)` makes a deep one.
class buffer {
 public:
  /// Filled with zeros.
  buffer(dtype type, dims shape) : type_(type), shape_(std::move(shape)), bytes_(detail::checked_bytes(type, shape_)) {
    data_ = {std::calloc(std::max<std::size_t>(bytes_, 1), 1), [](void* memory) { std::free(memory); }};
    if (!data_) throw std::bad_alloc();
  }

  /// Takes over memory that `data` keeps alive.
  buffer(dtype type, dims shape, std::shared_ptr<void> data)
      : type_(type), shape_(std::move(shape)), bytes_(detail::checked_bytes(type, shape_)), data_(std::move(data)) {}

  explicit buffer(const tensor_view& source) : buffer(source.type, source.shape) {
    detail::check_host_view(source);
    if (bytes_ == 0) return;
    const dims strides = detail::strides_of(source);
    if (strides == row_major_strides(shape_)) {
      std::memcpy(data(), source.data, bytes_);
      return;
    }
    const std::size_t size = size_of(type_);
    for (std::size_t i = 0; i < bytes_ / size; ++i) {
      const std::int64_t offset = detail::offset_of(static_cast<std::int64_t>(i), shape_, strides);
      std::memcpy(data() + i * size, detail::element_at(source, offset), size);
    }
  }

  [[nodiscard]] dtype type() const { return type_; }
  [[nodiscard]] const dims& shape() const { return shape_; }
  [[nodiscard]] std::size_t size() const { return bytes_ / size_of(type_); }
  [[nodiscard]] std::size_t size_bytes() const { return bytes_; }
  [[nodiscard]] std::byte* data() { return static_cast<std::byte*>(data_.get()); }
  [[nodiscard]] const std::byte* data() const { return static_cast<const std::byte*>(data_.get()); }

  template <detail::scalar T>
  [[nodiscard]] std::span<T> as() const {
    if (detail::dtype_for<T> != type_) {
      throw bad_input("a " + std::string(to_string(type_)) + " tensor was read as " +
                      std::string(to_string(detail::dtype_for<T>)));
    }
    return {static_cast<T*>(data_.get()), size()};
  }

 private:
  dtype type_;
  dims shape_;
  std::size_t bytes_;
  std::shared_ptr<void> data_;
};

template <>
struct tensor_traits<buffer> {
  static tensor_view view(const buffer& t) { return {t.data(), t.type(), t.shape(), {}, device::cpu}; }
  static buffer clone(const buffer& t) { return buffer(view(t)); }
  static buffer make(const tensor_view& v, const std::shared_ptr<void>& owner) {
    const bool is_aligned = reinterpret_cast<std::uintptr_t>(v.data) % size_of(v.type) == 0;
    if (!is_aligned || detail::strides_of(v) != row_major_strides(v.shape)) return buffer(v);
    return {v.type, v.shape, std::shared_ptr<void>(owner, const_cast<void*>(v.data))};
  }
};

}  // namespace culprit
