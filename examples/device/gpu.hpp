#pragma once

// What main.cpp needs from the GPU. It names no CUDA type, so any compiler can read it.
#include <culprit/compare/device_comparator.hpp>
#include <memory>
#include <vector>

struct gpu_array {
  std::shared_ptr<float> data;
  std::int64_t size = 0;
};

gpu_array upload(const std::vector<float>& values);
gpu_array copy_of(const gpu_array& x);
gpu_array scaled(const gpu_array& x, float factor);
/// log(1 + exp(x)). Written just so, it overflows from x = 89 on.
gpu_array softplus(const gpu_array& x, bool naively);

culprit::device_comparator gpu_comparator();

template <>
struct culprit::tensor_traits<gpu_array> {
  static tensor_view view(const gpu_array& t) { return {t.data.get(), dtype::float32, {t.size}, {}, device::cuda}; }
  static gpu_array clone(const gpu_array& t) { return copy_of(t); }
};
