#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <culprit/tensor/dtype.hpp>

#ifdef __CUDACC__
#define CULPRIT_HOST_DEVICE __host__ __device__
#else
#define CULPRIT_HOST_DEVICE
#endif

namespace culprit::detail {

inline constexpr double infinity = HUGE_VAL;

/// Any element of any dtype, exactly.
struct number {
  double real = 0;
  double imag = 0;
  double low = 0;  // what `real` lost of a 64-bit integer
};

template <class T>
CULPRIT_HOST_DEVICE T load_unaligned(const void* at) {
  T value;
  memcpy(&value, at, sizeof value);
  return value;
}

CULPRIT_HOST_DEVICE inline float float_from_bits(std::uint32_t bits) { return load_unaligned<float>(&bits); }

CULPRIT_HOST_DEVICE inline float from_bfloat16(std::uint32_t bits) { return float_from_bits(bits << 16U); }

CULPRIT_HOST_DEVICE inline float from_float16(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
  float out = 0;
  asm("cvt.f32.f16 %0, %1;" : "=f"(out) : "h"(static_cast<std::uint16_t>(bits)));
  return out;
#else
  const std::uint32_t rest = bits & 0x7fffU;
  const std::uint32_t bias = rest >= 0x7c00U ? 0x70000000U : 0x38000000U;
  const float magnitude = rest < 0x400U ? static_cast<float>(rest) * 0x1p-24F : float_from_bits((rest << 13U) + bias);
  return float_from_bits(load_unaligned<std::uint32_t>(&magnitude) | (bits & 0x8000U) << 16U);
#endif
}

/// The bits of the float16 that is 1/256 of the value: the fields are the same, but for the one NaN.
CULPRIT_HOST_DEVICE inline std::uint16_t e4m3_as_half(std::uint32_t bits) {
  const std::uint32_t rest = bits & 0x7fU;
  return static_cast<std::uint16_t>((bits & 0x80U) << 8U | rest << 7U | ((rest + 1) & 0x80U) << 7U);
}

CULPRIT_HOST_DEVICE inline float from_float8_e4m3(std::uint32_t bits) {
  return from_float16(e4m3_as_half(bits)) * 256.0F;
}

/// `high` is a multiple of 2^32 and `low` is below that, so the error of their sum is exact.
CULPRIT_HOST_DEVICE inline number from_halves(double high, double low) {
  const double sum = high + low;
  return {sum, 0, low - (sum - high)};
}

CULPRIT_HOST_DEVICE inline number load_number(const void* at, dtype type) {
  switch (type) {
    case dtype::boolean: return {load_unaligned<std::uint8_t>(at) != 0 ? 1.0 : 0.0};
    case dtype::int8: return {static_cast<double>(load_unaligned<std::int8_t>(at))};
    case dtype::int16: return {static_cast<double>(load_unaligned<std::int16_t>(at))};
    case dtype::int32: return {static_cast<double>(load_unaligned<std::int32_t>(at))};
    case dtype::uint8: return {static_cast<double>(load_unaligned<std::uint8_t>(at))};
    case dtype::uint16: return {static_cast<double>(load_unaligned<std::uint16_t>(at))};
    case dtype::uint32: return {static_cast<double>(load_unaligned<std::uint32_t>(at))};
    case dtype::int64:
    case dtype::uint64: {
      const auto bits = load_unaligned<std::uint64_t>(at);
      const std::uint64_t high = bits & 0xffffffff00000000U;
      return from_halves(
          type == dtype::int64 ? static_cast<double>(static_cast<std::int64_t>(high)) : static_cast<double>(high),
          static_cast<double>(bits - high));
    }
    case dtype::float8_e4m3: return {from_float8_e4m3(load_unaligned<std::uint8_t>(at))};
    case dtype::float8_e5m2: return {from_float16(std::uint32_t{load_unaligned<std::uint8_t>(at)} << 8U)};
    case dtype::float16: return {from_float16(load_unaligned<std::uint16_t>(at))};
    case dtype::bfloat16: return {from_bfloat16(load_unaligned<std::uint16_t>(at))};
    case dtype::float32: return {load_unaligned<float>(at)};
    case dtype::float64: return {load_unaligned<double>(at)};
    case dtype::complex64: return {load_unaligned<float>(at), load_unaligned<float>(static_cast<const char*>(at) + 4)};
    case dtype::complex128:
      return {load_unaligned<double>(at), load_unaligned<double>(static_cast<const char*>(at) + 8)};
  }
  return {};
}

/// How many values of a binary format lie in (0, x], with x rounded to the format, ties to even.
/// For a value that the format holds, these are its bits without the sign.
CULPRIT_HOST_DEVICE inline std::uint64_t float_ordinal(double x, int digits, int min_exponent) {
  int exponent = 0;
  frexp(x, &exponent);
  exponent = x == 0 || exponent - 1 < min_exponent ? min_exponent : exponent - 1;
  const auto significand = static_cast<std::uint64_t>(rint(ldexp(fabs(x), digits - 1 - exponent)));
  return (static_cast<std::uint64_t>(exponent - min_exponent) << (digits - 1)) + significand;
}

}  // namespace culprit::detail
