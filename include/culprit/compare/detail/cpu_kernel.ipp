#pragma once

#include <algorithm>
#include <atomic>
#include <culprit/compare/cpu_kernel.hpp>
#include <culprit/compare/detail/conclusion.hpp>
#include <culprit/compare/detail/cpu/scanner.hpp>
#include <memory>
#include <system_error>
#include <thread>
#include <vector>

#ifdef __x86_64__
#include <cpuid.h>

#include <culprit/compare/detail/cpu/avx512.hpp>
#else
#include <culprit/compare/detail/cpu/portable.hpp>
#endif

namespace culprit {

namespace detail {

#ifdef __x86_64__
/// __builtin_cpu_supports needs a runtime library that not every clang links.
inline instruction_set widest_on_this_cpu() {
  const auto has = [](unsigned word, unsigned bits) { return (word & bits) == bits; };
  unsigned a = 0, b = 0, c = 0, d = 0, saved_state = 0;
  if (__get_cpuid(1, &a, &b, &c, &d) == 0 || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
    return instruction_set::portable;
  __asm__ volatile("xgetbv" : "=a"(saved_state), "=d"(d) : "c"(0));
  constexpr unsigned ymm_state = 0x06, zmm_state = 0xe6;
  if (__get_cpuid_count(7, 0, &a, &b, &c, &d) == 0 || !has(b, bit_AVX2) || !has(saved_state, ymm_state))
    return instruction_set::portable;
  return has(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL) && has(saved_state, zmm_state)
             ? instruction_set::avx512
             : instruction_set::avx2;
}
#endif

inline const kernel_set& kernels_up_to([[maybe_unused]] instruction_set widest) {
#ifdef __x86_64__
  static const instruction_set here = widest_on_this_cpu();
  if (widest >= instruction_set::avx512 && here >= instruction_set::avx512) return avx512::kernels;
  if (widest >= instruction_set::avx2 && here >= instruction_set::avx2) return avx2::kernels;
#endif
  return portable::kernels;
}

inline tally scan_tensors(const cpu_kernel& kernel, const tensor_view& expected, const tensor_view& actual,
                          const bound_test& test) {
  const tiling tiles(expected, actual);
  const kernel_set& kernels = kernels_up_to(kernel.widest);
  // The chunks and the order of their sum depend on the shape alone, so threads change no bit.
  const std::int64_t count = element_count(expected.shape);
  const std::int64_t wanted =
      (std::max)(std::min<std::int64_t>(count >> 19, 32), std::min<std::int64_t>(count >> 21, 1024));
  const std::int64_t chunks = std::clamp<std::int64_t>(wanted, 1, tiles.size());
  const std::int64_t chunk_tiles = (tiles.size() + chunks - 1) / chunks;
  const std::int64_t workers =
      chunks < 4 ? 1
                 : std::clamp<std::int64_t>(kernel.threads == 0 ? std::thread::hardware_concurrency() : kernel.threads,
                                            1, chunks / 2);
  // Taken here, where running out of memory can be reported.
  const std::size_t room = (tiles.spare_bytes() + 63) / 64;
  struct alignas(64) cache_line {
    std::byte bytes[64];
  };
  std::unique_ptr<cache_line[]> spare;
  if (room > 0) spare = std::make_unique_for_overwrite<cache_line[]>(room * static_cast<std::size_t>(workers));
  const auto scan_chunk = [&](std::int64_t chunk, std::int64_t worker) {
    auto* own = reinterpret_cast<std::byte*>(spare.get() + room * static_cast<std::size_t>(worker));
    return scanner(expected, actual, tiles, test, kernels, own)
        .run(chunk * chunk_tiles, (std::min)(tiles.size(), (chunk + 1) * chunk_tiles));
  };
  if (chunks == 1) return scan_chunk(0, 0);

  std::vector<tally> parts(static_cast<std::size_t>(chunks));
  std::atomic<std::int64_t> next = 0;
  const auto work = [&](std::int64_t worker) {
    for (std::int64_t chunk = next++; chunk < chunks; chunk = next++)
      parts[static_cast<std::size_t>(chunk)] = scan_chunk(chunk, worker);
  };
  std::vector<std::thread> helpers;
  for (std::int64_t i = 1; i < workers; ++i) {
    try {
      helpers.emplace_back(work, i);
    } catch (const std::system_error&) {
      break;  // no more threads to be had: those that run take the rest
    }
  }
  work(0);
  for (std::thread& helper : helpers) helper.join();
  tally total;
  for (const tally& part : parts) total.merge(part);
  return total;
}

}  // namespace detail

comparison cpu_kernel::operator()(const tensor_view& expected, const tensor_view& actual,
                                  const element_test& test) const {
  detail::check_host_view(expected);
  detail::check_host_view(actual);
  if (expected.shape != actual.shape) return detail::shape_mismatch(expected, actual);
  const detail::tally total =
      element_count(expected.shape) == 0
          ? detail::tally{}
          : detail::scan_tensors(*this, expected, actual, detail::bind_test(test, expected.type, actual.type));
  return detail::conclude(total, expected, actual);
}

}  // namespace culprit
