#pragma once

#include <algorithm>
#include <cstring>
#include <culprit/compare/detail/tally.hpp>
#include <culprit/tensor/view.hpp>
#include <functional>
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

/// Calls `visit(i, number)` with the element at `index(i)`, counted in row-major order, for each i below `count`.
void read_elements(const tensor_view& view, const auto& measure, std::int64_t count, const auto& index,
                   const auto& visit) {
  check_view(view);
  const dims strides = strides_of(view);
  const auto address = [&](std::int64_t i) { return element_at(view, offset_of(index(i), view.shape, strides)); };
  if (view.location == device::cpu) {
    for (std::int64_t i = 0; i < count; ++i) visit(i, load_number(address(i), view.type));
  } else if constexpr (requires(std::span<wanted_element> wanted) { measure.fetch(view, wanted); }) {
    std::vector<wanted_element> wanted;
    for (std::int64_t i = 0; i < count; ++i) wanted.push_back({{}, address(i), size_of(view.type)});
    if (count > 0) measure.fetch(view, wanted);
    for (std::int64_t i = 0; i < count; ++i)
      visit(i, load_number(wanted[static_cast<std::size_t>(i)].bytes, view.type));
  } else {
    // A user's kernel can only measure. That loses the sign, and an element that is not finite reads as zero.
    for (std::int64_t i = 0; i < count; ++i) {
      const tensor_view one{address(i), view.type, {}, {}, view.location, view.ordinal};
      visit(i, number{measure(one, one, element_test{}).expected.rms});
    }
  }
}

/// The i-th of `samples` places that are spread over `count`. The jitter keeps them from following one column.
constexpr std::int64_t spread_place(std::int64_t i, std::int64_t samples, std::int64_t count) {
  const std::int64_t gap = count / samples;
  return i * gap + i * (count % samples) / samples + i * 7919 % gap;
}

/// Calls `visit(index, magnitude)` for up to `sample_size` elements, the same ones under every kernel.
void sample_magnitudes(const tensor_view& view, const auto& measure, const auto& visit) {
  const std::int64_t count = element_count(view.shape), samples = (std::min)(count, sample_size);
  const auto index = [&](std::int64_t i) { return spread_place(i, samples, count); };
  read_elements(view, measure, samples, index, [&](std::int64_t i, number x) { visit(index(i), magnitude(x)); });
}

/// Gives the real parts of the elements with these indices.
using element_reader = std::function<std::vector<double>(const tensor_view&, const std::vector<std::int64_t>&)>;

/// It refers to the kernel.
element_reader reader_of(const auto& measure) {
  return [&measure](const tensor_view& view, const std::vector<std::int64_t>& indices) {
    std::vector<double> out;
    read_elements(
        view, measure, std::ssize(indices), [&](std::int64_t i) { return indices[static_cast<std::size_t>(i)]; },
        [&](std::int64_t, number x) { out.push_back(x.real); });
    return out;
  };
}

}  // namespace culprit::detail
