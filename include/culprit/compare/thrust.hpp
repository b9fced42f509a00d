#pragma once

#include <thrust/device_ptr.h>
#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/transform_reduce.h>

#include <algorithm>
#include <array>
#include <culprit/compare/compare.hpp>
#include <culprit/compare/device_comparator.hpp>
#include <culprit/error.hpp>
#include <culprit/tensor/buffer.hpp>
#include <exception>
#include <string>

#if THRUST_DEVICE_SYSTEM == THRUST_DEVICE_SYSTEM_CUDA
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#endif

namespace culprit {

/// The CUDA runtime, or Thrust's other backend, failed during a comparison.
struct device_error : error {
  using error::error;
};

/// A view of device memory.
template <detail::scalar T>
tensor_view device_view(const T* data, dims shape, dims strides = {}) {
  tensor_view view = view_of(data, std::move(shape), std::move(strides));
  view.location = device::cuda;
  return view;
}

template <detail::scalar T, class Allocator>
struct tensor_traits<thrust::device_vector<T, Allocator>> {
  static tensor_view view(const thrust::device_vector<T, Allocator>& t) {
    return device_view(thrust::raw_pointer_cast(t.data()), {static_cast<std::int64_t>(t.size())});
  }
};

#if THRUST_DEVICE_SYSTEM == THRUST_DEVICE_SYSTEM_CUDA
template <>
struct dtype_of<__half> : detail::dtype_constant<dtype::float16> {};
template <>
struct dtype_of<__nv_bfloat16> : detail::dtype_constant<dtype::bfloat16> {};
template <>
struct dtype_of<__nv_fp8_e4m3> : detail::dtype_constant<dtype::float8_e4m3> {};
template <>
struct dtype_of<__nv_fp8_e5m2> : detail::dtype_constant<dtype::float8_e5m2> {};

using device_stream = cudaStream_t;
#else
using device_stream = void*;  // Thrust's CPU backends have no streams
#endif

namespace detail {

// Thrust unrolls its loops many times over. Inlined into each copy, these take minutes to compile.
#ifdef __CUDACC__
#define CULPRIT_OUT_OF_LINE __noinline__
#else
#define CULPRIT_OUT_OF_LINE
#endif

/// Counted after axes of length 1 are dropped, and those that lie side by side are joined.
inline constexpr int most_device_axes = 12;

/// One work item: the elements `item`, `item + items`, ..., so that neighbouring threads read
/// neighbouring memory and the large tally is merged once for many elements.
struct tally_item {
  struct operand {
    const char* data;
    dtype type;
    std::int64_t size;
    bool aligned;
    std::int64_t strides[most_device_axes];

    CULPRIT_HOST_DEVICE number at(std::int64_t offset) const {
      const char* address = data + offset * size;
      if (!aligned) return load_number(address, type);
      // A GPU copies memory of unknown alignment byte by byte.
      std::uint64_t bits = 0;
      switch (size) {
        case 2: bits = load_unaligned<std::uint16_t>(__builtin_assume_aligned(address, 2)); break;
        case 4: bits = load_unaligned<std::uint32_t>(__builtin_assume_aligned(address, 4)); break;
        case 8: bits = load_unaligned<std::uint64_t>(__builtin_assume_aligned(address, 8)); break;
        default: return load_number(address, type);
      }
      return load_number(&bits, type);
    }
  };

  operand expected, actual;
  std::int64_t extents[most_device_axes];  // innermost first, without the axes of length 1
  int rank;
  std::int64_t count, items;
  bound_test test;

  CULPRIT_OUT_OF_LINE CULPRIT_HOST_DEVICE tally operator()(std::int64_t item) const {
    tally out;
    for (std::int64_t index = item; index < count; index += items) {
      std::int64_t rest = index, e = 0, a = 0;
      for (int axis = 0; axis < rank; ++axis) {
        const std::int64_t outer = axis + 1 == rank ? 0 : rest / extents[axis];
        e += (rest - outer * extents[axis]) * expected.strides[axis];
        a += (rest - outer * extents[axis]) * actual.strides[axis];
        rest = outer;
      }
      out.add(expected.at(e), actual.at(a), index, test);
    }
    return out;
  }
};

struct merge_tallies {
  CULPRIT_OUT_OF_LINE CULPRIT_HOST_DEVICE tally operator()(tally x, const tally& y) const {
    x.merge(y);
    return x;
  }
};

#undef CULPRIT_OUT_OF_LINE

inline tally_item plan_items(const tensor_view& expected, const tensor_view& actual, const element_test& test) {
  const auto operand = [](const tensor_view& view) {
    const std::size_t size = size_of(view.type);
    return tally_item::operand{static_cast<const char*>(view.data),
                               view.type,
                               static_cast<std::int64_t>(size),
                               reinterpret_cast<std::uintptr_t>(view.data) % size == 0,
                               {}};
  };
  const std::int64_t count = element_count(expected.shape);
  tally_item item{operand(expected),
                  operand(actual),
                  {},
                  0,
                  count,
                  std::min<std::int64_t>(count, 1 << 19),
                  bind_test(test, expected.type, actual.type)};
  const dims e = strides_of(expected), a = strides_of(actual);
  for (std::size_t axis = e.size(); count > 0 && axis-- > 0;) {
    if (expected.shape[axis] == 1) continue;
    const int last = item.rank - 1;
    if (last >= 0 && e[axis] == item.expected.strides[last] * item.extents[last] &&
        a[axis] == item.actual.strides[last] * item.extents[last]) {
      item.extents[last] *= expected.shape[axis];
      continue;
    }
    if (item.rank == most_device_axes)
      throw bad_input("a strided tensor has too many axes; expected at most " + std::to_string(most_device_axes));
    item.extents[item.rank] = expected.shape[axis];
    item.expected.strides[item.rank] = e[axis];
    item.actual.strides[item.rank++] = a[axis];
  }
  return item;
}

}  // namespace detail

/// Measures device tensors in one reduction on `stream`, and waits for it. Host tensors go to the
/// CPU kernel. Throws device_error.
struct thrust_kernel {
  device_stream stream = nullptr;
  cpu_kernel host{};

  comparison operator()(const tensor_view& expected, const tensor_view& actual, const element_test& test) const {
    if (expected.location == device::cpu && actual.location == device::cpu) return host(expected, actual, test);
    detail::check_view(expected);
    detail::check_view(actual);
    if (expected.shape != actual.shape) return detail::shape_mismatch(expected, actual);
    try {
      thrust::device_vector<char> uploaded;
      return measure(on_device(expected, uploaded), on_device(actual, uploaded), test);
    } catch (const std::exception& failure) {
      throw device_error(std::string("comparing two ") + to_string(expected) +
                         " tensors on the device failed: " + failure.what());
    }
  }

 private:
  [[nodiscard]] comparison measure(const tensor_view& expected, const tensor_view& actual,
                                   const element_test& test) const {
    const detail::tally_item item = detail::plan_items(expected, actual, test);
#if THRUST_DEVICE_SYSTEM == THRUST_DEVICE_SYSTEM_CUDA
    const auto policy = thrust::cuda::par.on(stream);
#else
    const auto policy = thrust::device;
#endif
    const thrust::counting_iterator<std::int64_t> first(0);
    const detail::tally total =
        thrust::transform_reduce(policy, first, first + item.items, item, detail::tally{}, detail::merge_tallies{});
    return detail::conclude(total, expected, actual, [&](const tensor_view& view, const void* at) {
      std::array<char, 16> bytes{};
      copy(bytes.data(), at, size_of(view.type));
      return detail::read_element(bytes.data(), view.type);
    });
  }

  /// A reference on the CPU is often compared with a candidate on the GPU: the host side goes up.
  [[nodiscard]] tensor_view on_device(const tensor_view& view, thrust::device_vector<char>& memory) const {
    if (view.location != device::cpu) return view;
    const buffer dense(view);
    memory.resize(dense.size_bytes());
    char* target = thrust::raw_pointer_cast(memory.data());
    copy(target, dense.data(), dense.size_bytes());
    return {target, view.type, view.shape, {}, device::cuda};
  }

  void copy(void* to, const void* from, std::size_t bytes) const {
    if (bytes == 0) return;
#if THRUST_DEVICE_SYSTEM == THRUST_DEVICE_SYSTEM_CUDA
    cudaError_t status = cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream);
    if (status == cudaSuccess) status = cudaStreamSynchronize(stream);
    if (status != cudaSuccess) throw device_error(cudaGetErrorString(status));
#else
    std::memcpy(to, from, bytes);
#endif
  }
};

template <rule Rule = rules::scaled>
device_comparator make_device_comparator(Rule decide = {}, device_stream stream = nullptr) {
  return device_comparator(
      [decide, measure = thrust_kernel{stream}](const tensor_view& expected, const tensor_view& actual) {
        return decide.apply(expected, actual, measure);
      });
}

}  // namespace culprit
