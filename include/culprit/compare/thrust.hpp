#pragma once

#include <thrust/device_ptr.h>
#include <thrust/device_vector.h>

#include <culprit/compare/compare.hpp>
#include <culprit/compare/detail/as_meant.hpp>
#include <culprit/compare/detail/conclusion.hpp>
#include <culprit/compare/detail/device/choose_scan.hpp>
#include <culprit/compare/device_comparator.hpp>
#include <culprit/error.hpp>
#include <culprit/tensor/buffer.hpp>
#include <memory>

#if THRUST_DEVICE_SYSTEM == THRUST_DEVICE_SYSTEM_CUDA
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <culprit/compare/detail/device/cuda_system.hpp>
#else
#include <culprit/compare/detail/device/host_system.hpp>
#endif

namespace culprit {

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

/// Measures device tensors on `stream`, on the device that holds them, and waits for the result. Host
/// tensors go to the CPU kernel. Throws device_error.
struct thrust_kernel {
  device_stream stream = nullptr;
  cpu_kernel host{};

  comparison operator()(const tensor_view& expected, const tensor_view& actual, const element_test& test) const {
    if (expected.location == device::cpu && actual.location == device::cpu) return host(expected, actual, test);
    detail::check_view(expected);
    detail::check_view(actual);
    if (expected.shape != actual.shape) return detail::shape_mismatch(expected, actual);
    if (element_count(expected.shape) == 0) return detail::conclude({}, expected, actual);
    try {
      const detail::device_system system(actual.location != device::cpu ? actual : expected, stream);
      std::shared_ptr<void> expected_copy, actual_copy;
      return measure(system, within_reach(system, expected, expected_copy), within_reach(system, actual, actual_copy),
                     test);
    } catch (const device_error& failure) {
      throw device_error("comparing two " + to_string(expected) + " tensors on the device failed: " + failure.what());
    }
  }

  /// For the rules that look at a sample of a tensor first.
  void fetch(const tensor_view& view, std::span<detail::wanted_element> wanted) const {
    detail::device_system(view, stream).fetch(wanted);
  }

 private:
  static comparison measure(const detail::device_system& system, const tensor_view& expected, const tensor_view& actual,
                            const element_test& test) {
    const detail::tally total =
        detail::scan_on_device(system, expected, actual, detail::bind_test(test, expected.type, actual.type));
    return detail::conclude(total, expected, actual,
                            [&](std::span<detail::wanted_element> wanted) { system.fetch(wanted); });
  }

  /// A reference on the CPU, or on another GPU, is copied over into `memory`.
  static tensor_view within_reach(const detail::device_system& system, tensor_view view,
                                  std::shared_ptr<void>& memory) {
    if (system.reaches(view)) return view;
    const std::span<const std::byte> range = detail::byte_range(view);
    if (view.location == device::cpu && range.size() > 2 * detail::checked_bytes(view.type, view.shape))
      return within_reach(system, view_of(buffer(view)), memory);
    memory = system.copy_here(view, range);
    view.data = static_cast<const std::byte*>(memory.get()) + (static_cast<const std::byte*>(view.data) - range.data());
    return view;
  }
};

template <rule Rule = rules::scaled>
device_comparator make_device_comparator(Rule decide = {}, device_stream stream = nullptr) {
  return device_comparator(
      [decide, measure = thrust_kernel{stream}](const tensor_view& expected, const tensor_view& actual) {
        return detail::as_meant<Rule>{decide}.apply(expected, actual, measure);
      });
}

}  // namespace culprit
