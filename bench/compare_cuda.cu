// bench-compare-cuda: the speed of the Thrust kernel as a share of a device-to-device copy's.
// A copy reads one tensor and writes another, so both move the same number of bytes.
#include <cstdio>
#include <culprit/compare/thrust.hpp>
#include <culprit/tensor/convert.hpp>
#include <random>

#include "timing.hpp"

namespace {

void measure(culprit::dtype type, std::size_t bytes) {
  std::mt19937 random(1);
  std::normal_distribution<double> normal(0, 5);
  std::vector<double> pattern(std::min<std::size_t>(bytes / size_of(type), 1 << 20));
  for (double& x : pattern) x = normal(random);
  const culprit::buffer piece = culprit::convert(pattern, type);
  const auto* host = reinterpret_cast<const char*>(piece.data());
  thrust::device_vector<char> expected(bytes), actual(bytes);
  for (std::size_t at = 0; at < bytes; at += piece.size_bytes())
    thrust::copy_n(host, piece.size_bytes(), expected.begin() + at);

  const auto view = [&](const thrust::device_vector<char>& memory) {
    return culprit::tensor_view{
        memory.data().get(), type, {static_cast<std::int64_t>(bytes / size_of(type))}, {}, culprit::device::cuda};
  };
  const auto copy = [&] {
    cudaMemcpy(actual.data().get(), expected.data().get(), bytes, cudaMemcpyDeviceToDevice);
    cudaDeviceSynchronize();
  };
  const auto compare = [&] {
    bench::keep(culprit::compare(view(expected), view(actual), culprit::rules::allclose{}, culprit::thrust_kernel{}));
  };
  copy();
  compare();
  std::printf("%-12s %11zu %9.1f %6.0f%%\n", to_string(type).data(), bytes,
              2e-9 * static_cast<double>(bytes) / bench::seconds(copy, 5),
              100 * bench::speed_against(copy, compare, 9));
}

}  // namespace

int main() try {
  int devices = 0;
  if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) throw culprit::error("there is no GPU");
  std::printf("dtype              bytes copy GB/s compare\n");
  for (auto code = static_cast<int>(culprit::dtype::complex128); code >= 0; --code) {
    for (const unsigned power : {10U, 15U, 20U, 25U, 28U, 30U})
      measure(static_cast<culprit::dtype>(code), std::size_t{1} << power);
  }
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "bench-compare-cuda: %s\n", failure.what());
  return 2;
}
