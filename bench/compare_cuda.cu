// bench-compare-cuda [BYTES [DTYPE]...]: the speed of the GPU kernel, and of a plain thrust::transform_reduce, as
// a share of a device-to-device copy's. A copy reads one tensor and writes another, so all move as many bytes.
#include <thrust/execution_policy.h>
#include <thrust/iterator/zip_iterator.h>
#include <thrust/transform_reduce.h>

#include <cstdio>
#include <culprit/compare/thrust.hpp>
#include <set>

#include "timing.hpp"
#include "values.hpp"

namespace {

using bench::likeness;
using culprit::buffer;
using culprit::dtype;
using culprit::tensor_view;

struct uploaded {
  explicit uploaded(const buffer& source, const culprit::dims& strides = {})
      : memory(source.size_bytes()),
        view{memory.data().get(), source.type(), source.shape(), strides, culprit::device::cuda} {
    culprit::detail::check_cuda(cudaMemcpy(memory.data().get(), source.data(), memory.size(), cudaMemcpyDefault));
  }

  thrust::device_vector<char> memory;
  tensor_view view;
};

struct is_off {
  template <class Pair>
  __host__ __device__ int operator()(const Pair& pair) const {
    const auto e = static_cast<float>(thrust::get<0>(pair)), a = static_cast<float>(thrust::get<1>(pair));
    return fabsf(a - e) <= 1e-2F + 1e-2F * fabsf(e) ? 0 : 1;
  }
};

/// It counts the mismatches, and no more.
template <class T>
void plain_reduction(const tensor_view& e, const tensor_view& a) {
  const auto pairs =
      thrust::make_zip_iterator(thrust::make_tuple(static_cast<const T*>(e.data), static_cast<const T*>(a.data)));
  bench::keep(thrust::transform_reduce(thrust::device, pairs, pairs + e.shape[0], is_off{}, 0, cuda::std::plus<>{}));
}

void measure(dtype type, std::size_t bytes) {
  const buffer values = bench::filled(type, bytes, likeness::same);
  const buffer close_values = bench::filled(type, bytes, likeness::close);
  const uploaded expected(values), close(close_values);
  thrust::device_vector<char> target(bytes);
  const auto copy = [&] {
    cudaMemcpy(target.data().get(), expected.view.data, bytes, cudaMemcpyDeviceToDevice);
    culprit::detail::check_cuda(cudaDeviceSynchronize());
  };
  const auto print_share = [&](const auto& work, double covered = 1) {
    work();
    std::printf(" %9.0f%%", 100 * covered * bench::speed_against(copy, work, 31));
  };
  const auto print_share_of = [&](const tensor_view& e, const tensor_view& a) {
    const double covered = static_cast<double>(element_count(e.shape)) / static_cast<double>(values.size());
    print_share([&] { bench::keep(culprit::compare(e, a, culprit::rules::allclose{}, culprit::thrust_kernel{})); },
                covered);
  };

  copy();
  std::printf("%-12s %11zu %9.0f", to_string(type).data(), bytes,
              2e-9 * static_cast<double>(bytes) / bench::seconds(copy, 9));
  print_share_of(expected.view, close.view);
  print_share_of(expected.view, uploaded(bench::filled(type, bytes, likeness::different)).view);
  if (is_floating(type)) {
    print_share_of(expected.view, uploaded(bench::filled(type, bytes, likeness::nan)).view);
  } else {
    std::printf(" %10s", "-");
  }
  for (const auto& layout : {bench::layout::transposed(values.size()), bench::layout::nhwc(values.size())}) {
    print_share_of({expected.view.data, type, layout.shape, {}, culprit::device::cuda},
                   uploaded(layout.stored(close_values), layout.strides).view);
  }
  if (type == dtype::float32) print_share([&] { plain_reduction<float>(expected.view, close.view); });
  if (type == dtype::float16) print_share([&] { plain_reduction<__half>(expected.view, close.view); });
  if (type == dtype::bfloat16) print_share([&] { plain_reduction<__nv_bfloat16>(expected.view, close.view); });
  std::printf("\n");
  std::fflush(stdout);
}

/// Whether tensors in host memory would be quicker to compare on the GPU.
void measure_upload(std::size_t bytes) {
  const buffer e = bench::filled(dtype::float32, bytes, likeness::same);
  const buffer a = bench::filled(dtype::float32, bytes, likeness::close);
  thrust::device_vector<char> target(bytes);
  const auto upload = [&] {
    for (const buffer* side : {&e, &a}) cudaMemcpy(target.data().get(), side->data(), bytes, cudaMemcpyDefault);
    culprit::detail::check_cuda(cudaDeviceSynchronize());
  };
  for (const unsigned threads : {1U, 0U}) {
    const auto on_host = [&] { bench::keep(compare(e, a, culprit::rules::allclose{}, culprit::cpu_kernel{threads})); };
    std::printf("on %s, the CPU kernel is %.1f times as quick as uploading both float32 tensors\n",
                threads == 1 ? "one core" : "all cores", bench::speed_against(upload, on_host, 7));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  int devices = 0;
  if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) throw culprit::error("there is no GPU");
  const std::size_t bytes = argc > 1 ? std::max<std::size_t>(64, std::stoull(argv[1]) / 64 * 64) : 1U << 28U;
  const std::set<std::string_view> named(argv + std::min(argc, 2), argv + argc);
  std::printf("dtype              bytes copy GB/s      close  different        NaN transposed       NHWC     Thrust\n");
  for (auto code = static_cast<int>(dtype::complex128); code >= 0; --code) {
    const auto type = static_cast<dtype>(code);
    if (named.empty() || named.contains(to_string(type))) measure(type, bytes);
  }
  measure_upload(bytes);
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "bench-compare-cuda: %s\n", failure.what());
  return 2;
}
