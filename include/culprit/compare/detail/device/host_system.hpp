#pragma once

#include <thrust/execution_policy.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/transform.h>

#include <algorithm>
#include <culprit/compare/detail/axes.hpp>
#include <culprit/compare/detail/device/lane_tally.hpp>
#include <culprit/compare/detail/sample.hpp>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace culprit::detail {

/// Runs the GPU's scans on one of Thrust's CPU backends, whose "device" is host memory.
class host_system {
 public:
  host_system(const tensor_view&, void*) {}

  template <class Scan>
  [[nodiscard]] tally reduce(const Scan& scan) const {
    const std::int64_t units = scan.source.units();
    const std::int64_t share = std::clamp<std::int64_t>(units / 256, 256, 1 << 24);
    return sum_of(divide_up(units, share), [&](std::int64_t n) {
      rare_counts counts{};
      return scan(n * share, (std::min)(units, (n + 1) * share), 1, counts);
    });
  }

  static void fetch(std::span<wanted_element> wanted) { fetch_from_host(wanted); }
  static bool reaches(const tensor_view& view) { return view.location != device::cpu; }

  static std::shared_ptr<void> copy_here(const tensor_view&, std::span<const std::byte> bytes) {
    const auto copy = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
    return {copy, copy->data()};
  }

 private:
  static tally sum_of(std::int64_t count, const std::function<tally(std::int64_t)>& part) {
    std::vector<tally> parts(static_cast<std::size_t>(count));
    const thrust::counting_iterator<std::int64_t> first(0);
    thrust::transform(thrust::device, first, first + count, parts.data(), [&](std::int64_t n) { return part(n); });
    tally total;
    for (const tally& one : parts) total.merge(one);
    return total;
  }
};

using device_system = host_system;

}  // namespace culprit::detail
