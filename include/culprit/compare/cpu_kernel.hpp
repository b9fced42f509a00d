#pragma once

#include <algorithm>
#include <atomic>
#include <culprit/compare/cpu/portable.hpp>
#include <culprit/compare/cpu/scanner.hpp>
#include <system_error>
#include <thread>
#include <vector>

#ifdef __x86_64__
#include <culprit/compare/cpu/avx512.hpp>
#endif

namespace culprit {

enum class instruction_set : std::uint8_t { portable, avx2, avx512 };

namespace detail {

inline const kernel_set& kernels_up_to([[maybe_unused]] instruction_set widest) {
#ifdef __x86_64__
  if (widest >= instruction_set::avx512 && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512vl")) {
    return avx512::kernels;
  }
  // Every processor with both of these also has F16C, which clang 16 cannot ask about.
  if (widest >= instruction_set::avx2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return avx2::kernels;
  }
#endif
  return portable::kernels;
}

}  // namespace detail

/// Measures two tensors in host memory, in one pass.
struct cpu_kernel {
  unsigned threads = 0;                              ///< at most this many; 0 for one a core
  instruction_set widest = instruction_set::avx512;  ///< used only if the processor has it

  comparison operator()(const tensor_view& expected, const tensor_view& actual, const element_test& test) const {
    detail::check_host_view(expected);
    detail::check_host_view(actual);
    if (expected.shape != actual.shape) return detail::shape_mismatch(expected, actual);
    const detail::tally total = element_count(expected.shape) == 0
                                    ? detail::tally{}
                                    : scan(expected, actual, detail::bind_test(test, expected.type, actual.type));
    return detail::conclude(total, expected, actual, [](const tensor_view& view, const void* at) {
      return detail::read_element(at, view.type);
    });
  }

 private:
  [[nodiscard]] detail::tally scan(const tensor_view& expected, const tensor_view& actual,
                                   const detail::bound_test& test) const {
    const detail::tiling tiles(expected, actual);
    const detail::kernel_set& kernels = detail::kernels_up_to(widest);
    // The chunks and the order of their sum depend on the shape alone, so threads change no bit.
    const std::int64_t count = element_count(expected.shape);
    const std::int64_t wanted =
        std::max(std::min<std::int64_t>(count >> 19, 32), std::min<std::int64_t>(count >> 21, 1024));
    const std::int64_t chunks = std::clamp<std::int64_t>(wanted, 1, tiles.size());
    const std::int64_t chunk_tiles = (tiles.size() + chunks - 1) / chunks;
    const auto scan_chunk = [&](std::int64_t chunk) {
      return detail::scanner(expected, actual, tiles, test, kernels)
          .run(chunk * chunk_tiles, std::min(tiles.size(), (chunk + 1) * chunk_tiles));
    };
    if (chunks == 1) return scan_chunk(0);

    std::vector<detail::tally> parts(static_cast<std::size_t>(chunks));
    std::atomic<std::int64_t> next = 0;
    const auto work = [&] {
      for (std::int64_t chunk = next++; chunk < chunks; chunk = next++)
        parts[static_cast<std::size_t>(chunk)] = scan_chunk(chunk);
    };
    const std::int64_t workers =
        std::min<std::int64_t>(threads == 0 ? std::thread::hardware_concurrency() : threads, chunks / 2);
    std::vector<std::thread> helpers;
    for (std::int64_t i = 1; i < workers; ++i) {
      try {
        helpers.emplace_back(work);
      } catch (const std::system_error&) {
        break;  // no more threads to be had: those that run take the rest
      }
    }
    work();
    for (std::thread& helper : helpers) helper.join();
    detail::tally total;
    for (const detail::tally& part : parts) total.merge(part);
    return total;
  }
};

}  // namespace culprit
