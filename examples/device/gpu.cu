#include <thrust/transform.h>

#include <culprit/compare/thrust.hpp>

#include "gpu.hpp"

namespace {

gpu_array own(thrust::device_vector<float> values) {
  const auto owner = std::make_shared<thrust::device_vector<float>>(std::move(values));
  return {{owner, thrust::raw_pointer_cast(owner->data())}, static_cast<std::int64_t>(owner->size())};
}

template <class Function>
gpu_array mapped(const gpu_array& x, Function function) {
  thrust::device_vector<float> out(static_cast<std::size_t>(x.size));
  const thrust::device_ptr<const float> first(x.data.get());
  thrust::transform(first, first + x.size, out.begin(), function);
  return own(std::move(out));
}

struct times {
  float factor;
  CULPRIT_HOST_DEVICE float operator()(float x) const { return x * factor; }
};

struct soft {
  bool naively;
  CULPRIT_HOST_DEVICE float operator()(float x) const { return naively || x < 20 ? log1pf(expf(x)) : x; }
};

}  // namespace

gpu_array upload(const std::vector<float>& values) { return own({values.begin(), values.end()}); }
gpu_array copy_of(const gpu_array& x) { return mapped(x, times{1}); }
gpu_array scaled(const gpu_array& x, float factor) { return mapped(x, times{factor}); }
gpu_array softplus(const gpu_array& x, bool naively) { return mapped(x, soft{naively}); }

culprit::device_comparator gpu_comparator() { return culprit::make_device_comparator(culprit::rules::scaled{}); }
