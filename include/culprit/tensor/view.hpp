#pragma once

#include <culprit/error.hpp>
#include <culprit/tensor/dims.hpp>
#include <culprit/tensor/dtype.hpp>
#include <span>
#include <utility>

namespace culprit {

enum class device : std::uint8_t { cpu, cuda };

/// A borrowed look at a tensor's memory.
struct tensor_view {
  const void* data = nullptr;  ///< the element whose coordinates are all 0; any alignment
  dtype type = dtype::float32;
  dims shape{};
  dims strides{};  ///< in elements; may be 0 or negative; empty means row-major
  device location = device::cpu;
  int ordinal = -1;  ///< which CUDA device; if negative, CUDA is asked where `data` lies
};

template <detail::scalar T>
tensor_view view_of(const T* data, dims shape, dims strides = {}) {
  return {data, detail::dtype_for<T>, std::move(shape), std::move(strides), device::cpu};
}

/// "float32[2, 3]".
inline std::string to_string(const tensor_view& view) {
  return std::string(to_string(view.type)) + to_string(view.shape);
}

namespace detail {

/// The bytes that a dense tensor takes. Refuses a shape that no memory could hold.
inline std::size_t checked_bytes(dtype type, const dims& shape) {
  constexpr std::int64_t limit = std::int64_t{1} << 62;
  auto bytes = static_cast<std::int64_t>(size_of(type));
  for (const std::int64_t extent : shape) {
    if (extent < 0 || (extent > 0 && bytes > limit / extent)) {
      throw bad_input("the shape " + to_string(shape) + " is negative or too large");
    }
    bytes *= extent;
  }
  return static_cast<std::size_t>(bytes);
}

inline dims strides_of(const tensor_view& view) {
  return view.strides.empty() ? row_major_strides(view.shape) : view.strides;
}

inline void check_view(const tensor_view& view) {
  if (!view.strides.empty() && view.strides.size() != view.shape.size()) {
    throw bad_input("a tensor of shape " + to_string(view.shape) + " has the strides " + to_string(view.strides) +
                    "; expected one for each axis");
  }
  if (checked_bytes(view.type, view.shape) > 0 && view.data == nullptr) {
    throw bad_input("a tensor of shape " + to_string(view.shape) + " has no data");
  }
}

inline void check_host_view(const tensor_view& view) {
  check_view(view);
  if (view.location != device::cpu) {
    throw bad_input("a tensor is in device memory; expected host memory, or a device_comparator");
  }
}

inline const std::byte* element_at(const tensor_view& view, std::int64_t offset) {
  return static_cast<const std::byte*>(view.data) + offset * static_cast<std::int64_t>(size_of(view.type));
}

/// From the lowest byte of a tensor's elements to the highest.
inline std::span<const std::byte> byte_range(const tensor_view& view) {
  if (element_count(view.shape) == 0) return {};
  const dims strides = strides_of(view);
  std::int64_t low = 0, high = 0;
  for (std::size_t axis = 0; axis < strides.size(); ++axis)
    (strides[axis] < 0 ? low : high) += (view.shape[axis] - 1) * strides[axis];
  return {element_at(view, low), element_at(view, high + 1)};
}

}  // namespace detail
}  // namespace culprit
