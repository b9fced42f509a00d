#pragma once

#include <algorithm>
#include <culprit/compare/detail/tally.hpp>
#include <culprit/tensor/view.hpp>
#include <span>
#include <vector>

// Reading a few elements of a tensor, wherever its memory is.
namespace culprit::detail {

inline constexpr std::int64_t sample_size = 1024;

/// An element that a device is to copy to the host.
struct alignas(16) wanted_element {
  std::byte bytes[16];
  const void* address;
  std::size_t size;
};

inline void fetch_from_host(std::span<wanted_element> wanted) {
  for (wanted_element& one : wanted) std::memcpy(one.bytes, one.address, one.size);
}

/// Calls `visit(index, magnitude)` for up to `sample_size` elements, the same ones under every kernel.
void sample_magnitudes(const tensor_view& view, const auto& measure, const auto& visit) {
  check_view(view);
  const std::int64_t count = element_count(view.shape), samples = std::min(count, sample_size);
  const dims strides = strides_of(view);
  const auto index = [&](std::int64_t i) {
    // The jitter keeps the sample from following one column.
    const std::int64_t gap = count / samples;
    return i * gap + i * (count % samples) / samples + i * 7919 % gap;
  };
  const auto address = [&](std::int64_t i) { return element_at(view, offset_of(index(i), view.shape, strides)); };
  const auto take = [&](std::int64_t i, const void* at) { visit(index(i), magnitude(load_number(at, view.type))); };
  if (view.location == device::cpu) {
    for (std::int64_t i = 0; i < samples; ++i) take(i, address(i));
  } else if constexpr (requires(std::span<wanted_element> wanted) { measure.fetch(view, wanted); }) {
    std::vector<wanted_element> wanted;
    for (std::int64_t i = 0; i < samples; ++i) wanted.push_back({{}, address(i), size_of(view.type)});
    if (samples > 0) measure.fetch(view, wanted);
    for (std::int64_t i = 0; i < samples; ++i) take(i, wanted[static_cast<std::size_t>(i)].bytes);
  } else {
    // A user's kernel can only measure. An element that is not finite then reads as zero.
    for (std::int64_t i = 0; i < samples; ++i) {
      const tensor_view one{address(i), view.type, {}, {}, view.location, view.ordinal};
      visit(index(i), measure(one, one, element_test{}).expected.rms);
    }
  }
}

}  // namespace culprit::detail
