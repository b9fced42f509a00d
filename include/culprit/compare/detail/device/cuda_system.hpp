#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <culprit/compare/detail/device/cuda_kernels.hpp>
#include <culprit/compare/detail/sample.hpp>
#include <memory>
#include <span>
#include <string>

namespace culprit::detail {

inline void check_cuda(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the caller's next check would find it too
  throw device_error(std::string(cudaGetErrorName(status)) + ": " + cudaGetErrorString(status));
}

/// Host memory that kernels write their results to, which saves a copy. Each thread keeps its own. It is
/// ours and only registered with CUDA, so it outlives a reset of the device.
struct alignas(4096) result_memory {
  static constexpr int most_blocks = 512;

  tally tallies[most_blocks];
  wanted_element elements[sample_size];

  result_memory() = default;
  result_memory(const result_memory&) = delete;
  result_memory& operator=(const result_memory&) = delete;
  ~result_memory() { cudaHostUnregister(this); }

  static result_memory& of_this_thread() {
    thread_local const auto memory = std::make_unique<result_memory>();
    return *memory;
  }

  /// Its address for the current device.
  result_memory* mapped() {
    cudaPointerAttributes known{};
    check_cuda(cudaPointerGetAttributes(&known, this));
    if (known.type != cudaMemoryTypeHost) {
      check_cuda(cudaHostRegister(this, sizeof *this, cudaHostRegisterPortable | cudaHostRegisterMapped));
      check_cuda(cudaHostGetDevicePointer(&known.devicePointer, this, 0));
    }
    return static_cast<result_memory*>(known.devicePointer);
  }
};

/// Makes a device the current one while it lives.
class current_device {
 public:
  explicit current_device(int ordinal) {
    check_cuda(cudaGetDevice(&before_));
    check_cuda(cudaSetDevice(ordinal));
  }
  current_device(const current_device&) = delete;
  current_device& operator=(const current_device&) = delete;
  ~current_device() { cudaSetDevice(before_); }

 private:
  int before_ = 0;
};

/// Runs scans on the device that holds a tensor, and waits for each.
class cuda_system {
 public:
  cuda_system(const tensor_view& on_device, cudaStream_t stream)
      : ordinal_(ordinal_of(on_device)), current_(ordinal_), stream_(usable(stream)) {}

  template <class Scan>
  [[nodiscard]] tally reduce(Scan scan) const {
    int processors = 0;
    check_cuda(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, ordinal_));
    std::int64_t units = scan.source.units();
    const auto blocks = static_cast<unsigned>(
        std::min<std::int64_t>({divide_up(units, Scan::threads), processors, result_memory::most_blocks}));
    result_memory& results = result_memory::of_this_thread();
    tally* out = results.mapped()->tallies;
    run(scan_kernel<Scan>, blocks, Scan::threads, scan, units, out);
    tally total;
    for (const tally& part : std::span(results.tallies, blocks)) total.merge(part);
    return total;
  }

  void fetch(std::span<wanted_element> wanted) const {
    result_memory& results = result_memory::of_this_thread();
    wanted_element* slots = results.mapped()->elements;
    while (!wanted.empty()) {
      auto count = static_cast<unsigned>((std::min)(wanted.size(), std::size(results.elements)));
      std::copy_n(wanted.begin(), count, results.elements);
      run(fetch_kernel<wanted_element>, (count + 63) / 64, 64, slots, count);
      std::copy_n(results.elements, count, wanted.begin());
      wanted = wanted.subspan(count);
    }
  }

  [[nodiscard]] bool reaches(const tensor_view& view) const {
    return view.location != device::cpu && ordinal_of(view) == ordinal_;
  }

  /// A copy on this device of memory that `view` lies in.
  [[nodiscard]] std::shared_ptr<void> copy_here(const tensor_view& view, std::span<const std::byte> bytes) const {
    if (view.location != device::cpu) {
      // Our stream knows nothing of the work that writes it.
      const current_device other(ordinal_of(view));
      check_cuda(cudaDeviceSynchronize());
    }
    void* memory = nullptr;
    check_cuda(cudaMalloc(&memory, bytes.size()));
    // Freeing fails after a fault on the device, which is then already being reported.
    std::shared_ptr<void> owner(memory, [](void* at) { cudaFree(at); });
    check_cuda(cudaMemcpyAsync(memory, bytes.data(), bytes.size(), cudaMemcpyDefault, stream_));
    check_cuda(cudaStreamSynchronize(stream_));
    return owner;
  }

 private:
  static int ordinal_of(const tensor_view& view) {
    if (view.ordinal >= 0) return view.ordinal;
    cudaPointerAttributes known{};
    check_cuda(cudaPointerGetAttributes(&known, view.data));
    if (known.type == cudaMemoryTypeUnregistered) check_cuda(cudaGetDevice(&known.device));
    return known.device;
  }

  /// A stream serves only its own device. On another, all work is waited for, and the default stream is used.
  [[nodiscard]] cudaStream_t usable(cudaStream_t stream) const {
    int owner = ordinal_;
#if CUDART_VERSION >= 13000  // 12.8 has the call, but may run on a driver that lacks it
    if (stream != nullptr) check_cuda(cudaStreamGetDevice(stream, &owner));
#endif
    if (owner == ordinal_) return stream;
    check_cuda(cudaDeviceSynchronize());
    return nullptr;
  }

  template <class... Arguments>
  void run(void (*function)(Arguments...), unsigned blocks, unsigned threads, Arguments&... arguments) const {
    void* addresses[]{&arguments...};
    check_cuda(cudaLaunchKernel(function, blocks, threads, addresses, 0, stream_));
    check_cuda(cudaStreamSynchronize(stream_));
  }

  int ordinal_;
  current_device current_;
  cudaStream_t stream_;
};

using device_system = cuda_system;

}  // namespace culprit::detail
