#pragma once

#include <cstdint>
#include <culprit/tensor/detail/number.hpp>

// A loop with a fixed count is unrolled, so that its arrays stay in a GPU's registers.
#ifdef __CUDA_ARCH__
#define CULPRIT_UNROLL _Pragma("unroll")
#define CULPRIT_ROLLED _Pragma("unroll 1")
#else
#define CULPRIT_UNROLL
#define CULPRIT_ROLLED
#endif

namespace culprit::detail {

/// The most that one GPU thread loads at once.
struct packet {
  std::uint32_t words[4];
};

/// `at` is a multiple of `Bytes`. A GPU reads memory of unknown alignment byte by byte.
template <int Bytes>
CULPRIT_HOST_DEVICE packet load_packet(const char* at) {
  packet out{};
#ifdef __CUDA_ARCH__
  if constexpr (Bytes == 16) {
    const uint4 x = __ldg(reinterpret_cast<const uint4*>(at));
    out = {{x.x, x.y, x.z, x.w}};
  } else if constexpr (Bytes == 8) {
    const uint2 x = __ldg(reinterpret_cast<const uint2*>(at));
    out = {{x.x, x.y}};
  } else if constexpr (Bytes == 4) {
    out.words[0] = __ldg(reinterpret_cast<const std::uint32_t*>(at));
  } else if constexpr (Bytes == 2) {
    out.words[0] = __ldg(reinterpret_cast<const std::uint16_t*>(at));
  } else {
    out.words[0] = __ldg(reinterpret_cast<const std::uint8_t*>(at));
  }
#else
  memcpy(out.words, at, Bytes);
#endif
  return out;
}

/// The first `bytes` at any address, and zeros after them.
CULPRIT_HOST_DEVICE inline packet load_bytes(const char* at, int bytes) {
  packet out{};
  CULPRIT_ROLLED
  for (int i = bytes; i-- > 0;) {
    CULPRIT_UNROLL
    for (int word = 3; word > 0; --word) out.words[word] = out.words[word] << 8U | out.words[word - 1] >> 24U;
    out.words[0] = out.words[0] << 8U | load_packet<1>(at + i).words[0];
  }
  return out;
}

template <dtype Type>
inline constexpr int bytes_of = static_cast<int>(size_of(Type));

template <int Bytes>
CULPRIT_HOST_DEVICE std::uint32_t field_of(const packet& from, int slot) {
  return from.words[slot * Bytes / 4] >> (slot * Bytes % 4 * 8) & (0xffffffffU >> (32 - 8 * Bytes));
}

/// An element of a real dtype, as a float where that holds it and otherwise as a double.
template <dtype Type>
CULPRIT_HOST_DEVICE auto element_of(const packet& from, int slot) {
  constexpr int bytes = bytes_of<Type>;
  if constexpr (bytes == 8) {
    const int low = 2 * slot;
    const std::uint64_t bits = std::uint64_t{from.words[low + 1]} << 32U | from.words[low];
    if constexpr (Type == dtype::int64) return static_cast<double>(static_cast<std::int64_t>(bits));
    if constexpr (Type == dtype::uint64) return static_cast<double>(bits);
    if constexpr (Type == dtype::float64) return load_unaligned<double>(&bits);
  } else {
    const std::uint32_t bits = field_of<bytes>(from, slot);
    if constexpr (Type == dtype::float32) {
      return float_from_bits(bits);
    } else if constexpr (Type == dtype::bfloat16) {
      return from_bfloat16(bits);
    } else if constexpr (Type == dtype::float16) {
      return from_float16(bits);
    } else if constexpr (Type == dtype::float8_e5m2) {
      return from_float16(bits << 8U);
    } else if constexpr (Type == dtype::float8_e4m3) {
#if __CUDA_ARCH__ >= 890
      std::uint32_t halves = 0;
      asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(static_cast<std::uint16_t>(field_of<2>(from, slot / 2))));
      return from_float16(halves >> (slot % 2 * 16));
#else
      return from_float8_e4m3(bits);
#endif
    } else if constexpr (Type == dtype::boolean) {
      return bits != 0 ? 1.0F : 0.0F;
    } else if constexpr (Type == dtype::int32) {
      return static_cast<double>(static_cast<std::int32_t>(bits));
    } else if constexpr (Type == dtype::uint32) {
      return static_cast<double>(bits);
    } else {
      // A GPU converts integers at an eighth of the rate at which it adds. The last bits of 2^23 count ones.
      constexpr std::uint32_t sign = Type <= dtype::int64 ? 1U << (8 * bytes - 1) : 0;
      return float_from_bits(bits ^ (0x4b000000U | sign)) - (0x1p23F + static_cast<float>(sign));
    }
  }
}

}  // namespace culprit::detail
