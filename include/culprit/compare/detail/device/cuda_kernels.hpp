#pragma once

#include <culprit/compare/detail/device/tiled_scan.hpp>

// It spares each thread a copy of the argument, but older devices lack it.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define CULPRIT_GRID_CONSTANT
#else
#define CULPRIT_GRID_CONSTANT __grid_constant__
#endif

namespace culprit::detail {

/// Gives each field as another thread of the warp has it.
struct from_lane {
  int distance;

  template <class T>
  __device__ T operator()(T field) const {
    return __shfl_xor_sync(0xffffffffU, field, distance);
  }
};

/// Leaves the total of the first `lanes` in each of them.
__device__ inline void merge_across_warp(tally& own, int lanes) {
  const bool any_counts = __any_sync(0xffffffffU, own.mismatches != 0 || own.nonfinite_pairs != 0) != 0;
  CULPRIT_ROLLED
  for (int distance = 1; distance < lanes; distance *= 2) {
    own.merge_sums(own, from_lane{distance});
    if (any_counts) own.merge_counts(own, from_lane{distance});
  }
}

/// Writes one tally for each block.
template <class Scan>
__global__ void __launch_bounds__(Scan::threads, 1)
    scan_kernel(const CULPRIT_GRID_CONSTANT Scan scan, std::int64_t units, tally* out) {
  constexpr int warps = Scan::threads / 32;
  __shared__ std::uint64_t memory[warps * sizeof(tally) / 8];  // shared memory can have no constructor
  __shared__ rare_counts counts[Scan::threads];
  auto* by_warp = reinterpret_cast<tally*>(memory);
  tally own = scan(std::int64_t{blockIdx.x} * Scan::threads + threadIdx.x, units,
                   std::int64_t{gridDim.x} * Scan::threads, counts[threadIdx.x]);
  merge_across_warp(own, 32);
  if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32] = own;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  own = by_warp[threadIdx.x % warps];
  merge_across_warp(own, warps);
  if (threadIdx.x == 0) by_warp[0] = own;
  __syncwarp();
  // All in one write, since `out` is in host memory.
  if (threadIdx.x < sizeof(tally) / 8)
    reinterpret_cast<std::uint64_t*>(out + blockIdx.x)[threadIdx.x] = memory[threadIdx.x];
}

/// A template only so that a header may define it.
template <class Wanted>
__global__ void fetch_kernel(Wanted* wanted, unsigned count) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const packet got = load_bytes(static_cast<const char*>(wanted[i].address), static_cast<int>(wanted[i].size));
  *reinterpret_cast<uint4*>(wanted[i].bytes) = {got.words[0], got.words[1], got.words[2], got.words[3]};
}

}  // namespace culprit::detail
