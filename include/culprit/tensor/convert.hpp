#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <culprit/tensor/buffer.hpp>
#include <culprit/tensor/detail/number.hpp>
#include <limits>

namespace culprit {
namespace detail {

template <class T>
void store_unaligned(void* at, T value) {
  std::memcpy(at, &value, sizeof value);
}

/// `top` is the pattern that overflow gives: infinity, or NaN in a format without one.
template <class Bits>
Bits to_small_float(double x, dtype type, std::uint64_t top) {
  constexpr std::uint64_t sign = std::uint64_t{1} << (8 * sizeof(Bits) - 1);
  if (std::isnan(x)) return static_cast<Bits>(sign - 1);
  const std::uint64_t magnitude =
      std::isinf(x) ? top : (std::min)(top, float_ordinal(x, facts(type).digits, facts(type).min_exponent));
  return static_cast<Bits>(magnitude | (std::signbit(x) ? sign : 0));
}

template <class T>
T to_integer(number x) {
  using limits = std::numeric_limits<T>;
  if (std::isnan(x.real)) return 0;
  const double past_end = std::ldexp(1.0, limits::digits);
  if (x.real >= past_end)
    return static_cast<T>((limits::max)() - static_cast<T>(x.real == past_end && x.low < 0 ? -x.low - 1 : 0));
  if (x.real < static_cast<double>((limits::min)())) return (limits::min)();
  return static_cast<T>(static_cast<T>(x.real) + static_cast<T>(static_cast<std::int64_t>(x.low)));
}

inline void store_number(void* at, dtype type, number x) {
  switch (type) {
    case dtype::boolean: return store_unaligned(at, x.real != 0);
    case dtype::int8: return store_unaligned(at, to_integer<std::int8_t>(x));
    case dtype::int16: return store_unaligned(at, to_integer<std::int16_t>(x));
    case dtype::int32: return store_unaligned(at, to_integer<std::int32_t>(x));
    case dtype::int64: return store_unaligned(at, to_integer<std::int64_t>(x));
    case dtype::uint8: return store_unaligned(at, to_integer<std::uint8_t>(x));
    case dtype::uint16: return store_unaligned(at, to_integer<std::uint16_t>(x));
    case dtype::uint32: return store_unaligned(at, to_integer<std::uint32_t>(x));
    case dtype::uint64: return store_unaligned(at, to_integer<std::uint64_t>(x));
    case dtype::float8_e4m3: return store_unaligned(at, to_small_float<std::uint8_t>(x.real, type, 0x7f));
    case dtype::float8_e5m2: return store_unaligned(at, to_small_float<std::uint8_t>(x.real, type, 0x7c));
    case dtype::float16: return store_unaligned(at, to_small_float<std::uint16_t>(x.real, type, 0x7c00));
    case dtype::bfloat16: return store_unaligned(at, to_small_float<std::uint16_t>(x.real, type, 0x7f80));
    case dtype::float32: return store_unaligned(at, static_cast<float>(x.real));
    case dtype::float64: return store_unaligned(at, x.real);
    case dtype::complex64: return store_unaligned(at, std::complex<float>(std::complex<double>(x.real, x.imag)));
    case dtype::complex128: return store_unaligned(at, std::complex<double>(x.real, x.imag));
  }
}

}  // namespace detail

/// A copy in another dtype. Floats round to nearest; integers truncate and saturate.
template <tensor T>
buffer convert(const T& source, dtype type) {
  const tensor_view from = view_of(source);
  if (from.type == type) return buffer(from);
  detail::check_host_view(from);
  const dims strides = detail::strides_of(from);
  const bool dense = strides == row_major_strides(from.shape);
  buffer out(type, from.shape);
  for (std::size_t i = 0, count = out.size(); i < count; ++i) {
    const auto index = static_cast<std::int64_t>(i);
    const std::byte* at = detail::element_at(from, dense ? index : detail::offset_of(index, from.shape, strides));
    detail::store_number(out.data() + i * size_of(type), type, detail::load_number(at, from.type));
  }
  return out;
}

}  // namespace culprit
