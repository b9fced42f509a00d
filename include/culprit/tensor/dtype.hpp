#pragma once

#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace culprit {

enum class dtype : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float8_e4m3,  ///< the "fn" kind: no infinities, largest value 448
  float8_e5m2,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
};

namespace detail {

struct dtype_facts {
  std::string_view name;
  std::size_t size;
  int digits;        // of the significand, or of the integer
  int min_exponent;  // the smallest normal value is 2^min_exponent
};

inline constexpr std::array<dtype_facts, 17> dtype_table{{
    {"bool", 1, 1, 0},
    {"int8", 1, 7, 0},
    {"int16", 2, 15, 0},
    {"int32", 4, 31, 0},
    {"int64", 8, 63, 0},
    {"uint8", 1, 8, 0},
    {"uint16", 2, 16, 0},
    {"uint32", 4, 32, 0},
    {"uint64", 8, 64, 0},
    {"float8_e4m3", 1, 4, -6},
    {"float8_e5m2", 1, 3, -14},
    {"float16", 2, 11, -14},
    {"bfloat16", 2, 8, -126},
    {"float32", 4, 24, -126},
    {"float64", 8, 53, -1022},
    {"complex64", 8, 24, -126},
    {"complex128", 16, 53, -1022},
}};

constexpr const dtype_facts& facts(dtype type) { return dtype_table[static_cast<std::size_t>(type)]; }

template <class T>
constexpr dtype integer_dtype() {
  constexpr int steps = sizeof(T) == 1 ? 0 : sizeof(T) == 2 ? 1 : sizeof(T) == 4 ? 2 : 3;
  return static_cast<dtype>(static_cast<int>(std::is_signed_v<T> ? dtype::int8 : dtype::uint8) + steps);
}

template <dtype Type>
using dtype_constant = std::integral_constant<dtype, Type>;

}  // namespace detail

constexpr std::string_view to_string(dtype type) { return detail::facts(type).name; }
constexpr std::size_t size_of(dtype type) { return detail::facts(type).size; }
/// True of the complex types too.
constexpr bool is_floating(dtype type) { return type >= dtype::float8_e4m3; }
constexpr bool is_complex(dtype type) { return type >= dtype::complex64; }

/// Specialize this, with a member `value`, for a scalar type of your own such as a half.
template <class T>
struct dtype_of {};

template <class T>
  requires(std::is_integral_v<T> && sizeof(T) <= 8)
struct dtype_of<T> : detail::dtype_constant<std::is_same_v<T, bool> ? dtype::boolean : detail::integer_dtype<T>()> {};
template <>
struct dtype_of<float> : detail::dtype_constant<dtype::float32> {};
template <>
struct dtype_of<double> : detail::dtype_constant<dtype::float64> {};
template <>
struct dtype_of<std::complex<float>> : detail::dtype_constant<dtype::complex64> {};
template <>
struct dtype_of<std::complex<double>> : detail::dtype_constant<dtype::complex128> {};

namespace detail {

template <class T>
concept scalar = requires { dtype_of<std::remove_cv_t<T>>::value; };

template <scalar T>
inline constexpr dtype dtype_for = dtype_of<std::remove_cv_t<T>>::value;

/// The less precise of two types; of a float and an integer, the float.
constexpr dtype coarser(dtype a, dtype b) {
  if (is_floating(a) != is_floating(b)) return is_floating(a) ? a : b;
  return facts(a).digits <= facts(b).digits ? a : b;
}

}  // namespace detail
}  // namespace culprit
