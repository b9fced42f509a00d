#pragma once

#include <cmath>
#include <culprit/tensor/convert.hpp>
#include <numbers>
#include <random>

namespace culprit::detail {

/// The most bytes that are made up for one tensor.
inline constexpr std::size_t largest_made_up = std::size_t{1} << 32U;

/// Standard normal floats, the same with every standard library. Anything else is zero, which is a
/// valid index.
inline void fill_made_up(std::span<std::byte> bytes, dtype type, std::uint64_t seed) {
  std::ranges::fill(bytes, std::byte{});
  if (!is_floating(type)) return;
  std::mt19937_64 engine(seed);
  const auto uniform = [&] { return static_cast<double>((engine() >> 11U) + 1) * 0x1p-53; };
  for (std::size_t at = 0; at + size_of(type) <= bytes.size(); at += size_of(type)) {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    const double angle = 2 * std::numbers::pi * uniform();
    store_number(bytes.data() + at, type, {radius * std::cos(angle), is_complex(type) ? radius * std::sin(angle) : 0});
  }
}

inline buffer made_up(dtype type, const dims& shape, std::uint64_t seed) {
  if (checked_bytes(type, shape) > largest_made_up)
    throw bad_input("cannot make up a tensor of shape " + to_string(shape) + "; expected at most 4 GiB");
  buffer out(type, shape);
  fill_made_up({out.data(), out.size_bytes()}, type, seed);
  return out;
}

}  // namespace culprit::detail
