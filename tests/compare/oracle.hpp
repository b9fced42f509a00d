#pragma once

#include <cfloat>
#include <cmath>
#include <complex>
#include <culprit/compare/compare.hpp>
#include <culprit/tensor/convert.hpp>
#include <numeric>
#include <vector>

#include "support/dice.hpp"

// Random pairs of tensors, and what a plain long double loop says of them.
namespace test {

using wide = std::complex<long double>;
using culprit::dtype;

inline long double decode_float(std::uint64_t bits, int exponent_bits, int fraction_bits, bool has_infinity) {
  const std::uint64_t fraction = bits % (1ULL << fraction_bits);
  const auto exponent = static_cast<int>((bits >> fraction_bits) % (1ULL << exponent_bits));
  const long double sign = (bits >> (exponent_bits + fraction_bits)) != 0 ? -1 : 1;
  const int top = (1 << exponent_bits) - 1;
  if (exponent == top && has_infinity) return fraction == 0 ? sign * HUGE_VALL : NAN;
  if (exponent == top && fraction + 1 == 1ULL << fraction_bits) return NAN;
  const auto significand = static_cast<long double>(fraction + (exponent == 0 ? 0 : 1ULL << fraction_bits));
  return sign * std::ldexp(significand, std::max(exponent, 1) - top / 2 - fraction_bits);
}

inline wide decode(const std::byte* at, dtype type) {
  if (type == dtype::complex64) return {decode(at, dtype::float32).real(), decode(at + 4, dtype::float32).real()};
  if (type == dtype::complex128) return {decode(at, dtype::float64).real(), decode(at + 8, dtype::float64).real()};
  std::uint64_t bits = 0;
  std::memcpy(&bits, at, size_of(type));
  const std::size_t spare = 64 - 8 * size_of(type);
  if (type == dtype::boolean) return bits != 0 ? 1 : 0;
  if (type <= dtype::int64) return static_cast<long double>(static_cast<std::int64_t>(bits << spare) >> spare);
  if (type <= dtype::uint64) return static_cast<long double>(bits);
  if (type == dtype::float8_e4m3) return decode_float(bits, 4, 3, false);
  if (type == dtype::float8_e5m2) return decode_float(bits, 5, 2, true);
  if (type == dtype::float16) return decode_float(bits, 5, 10, true);
  if (type == dtype::bfloat16) return decode_float(bits, 8, 7, true);
  return type == dtype::float32 ? decode_float(bits, 8, 23, true) : decode_float(bits, 11, 52, true);
}

/// A tensor in a random layout: permuted, padded, reversed or broadcast, and unaligned.
struct laid_out {
  std::vector<std::byte> memory;
  std::size_t origin = 0;
  culprit::tensor_view view;

  laid_out(dice& random, const culprit::buffer& source, bool plain)
      : view{nullptr, source.type(), source.shape(), source.shape()} {
    std::vector<std::size_t> axes(view.shape.size());
    std::iota(axes.rbegin(), axes.rend(), 0U);
    const bool odd = !plain && random.one_in(2);
    for (std::size_t i = axes.size(); !plain && i > 1; --i) std::swap(axes[i - 1], axes[random.bits() % i]);
    std::int64_t span = odd ? random.between(1, 2) : 1;
    std::int64_t first = 0;
    for (const std::size_t axis : axes) {
      view.strides[axis] = odd ? span * random.pick({1, 1, 1, -1, -1, 0}) : span;
      if (view.strides[axis] < 0) first += span * std::max<std::int64_t>(view.shape[axis] - 1, 0);
      span = span * std::max<std::int64_t>(view.shape[axis], 1) + (odd ? random.below(2) : 0);
    }
    const std::size_t size = size_of(view.type);
    origin = static_cast<std::size_t>(first) * size + (odd ? random.bits() % 4 : 0);
    memory.resize(static_cast<std::size_t>(span) * size + 3);
    view.data = memory.data() + origin;
    for (std::size_t i = 0; i < source.size(); ++i)
      std::memcpy(const_cast<std::byte*>(at(static_cast<std::int64_t>(i))), source.data() + i * size, size);
  }

  [[nodiscard]] const std::byte* at(std::int64_t index) const {
    std::int64_t offset = 0;
    for (std::size_t axis = view.shape.size(); axis-- > 0; index /= view.shape[axis])
      offset += index % view.shape[axis] * view.strides[axis];
    return memory.data() + origin + offset * static_cast<std::int64_t>(size_of(view.type));
  }

  wide operator[](std::int64_t index) const { return decode(at(index), view.type); }
};

struct sample {
  laid_out expected, actual;
  culprit::element_test test;
};

/// More than one tile of a transposition, or more than one unit for each thread of a small GPU.
inline culprit::dims large_shape(dice& random) {
  return random.pick<culprit::dims>({{random.between(260, 330), random.between(260, 330)},
                                     {2, random.pick({3, 16, 64}), 28, 28},
                                     {4L * random.between(20, 40), 4L * random.between(130, 160)}});
}

/// `shape` is drawn too, unless it is given.
inline sample random_sample(dice& random, const std::optional<culprit::dims>& given = {}) {
  const auto any_type = [&] {
    return random.one_in(2) ? random.pick({dtype::float16, dtype::bfloat16, dtype::float32, dtype::float64})
                            : static_cast<dtype>(random.below(17));
  };
  const dtype type = any_type();
  const dtype other = random.one_in(4) ? any_type() : type;
  const culprit::dims drawn = random.pick<culprit::dims>({{},
                                                          {0, 3},
                                                          {random.between(1, 40)},
                                                          {random.between(2000, 7000)},
                                                          {random.between(30, 130), random.between(30, 90)},
                                                          {3, 1, random.between(1, 9), 37},
                                                          {2, 2100}});
  const culprit::dims shape = given.value_or(drawn);
  const double scale = random.pick({1.0, 1.0, 1.0, 100.0, 0.0, 1e-6, 1e-30, 1e30, 3e38, 1e18, 1e-300, 1.7e308});
  const int one_special_in = random.pick({1 << 30, 1 << 30, 3000, 5, 1});
  const int one_off_in = random.pick({1 << 30, 3000, 100, 1});
  const double offset = random.pick({1e-7, 1e-3, 0.4});
  const bool ties = random.one_in(4);
  // The same sum in each place, whose errors differ by less than a float can tell.
  const double shift = random.one_in(6) ? 3 * scale : 0;
  const culprit::buffer e(dtype::complex128, shape), a(dtype::complex128, shape);
  const auto special = [&](double x) {
    return random.one_in(one_special_in) ? random.pick<double>({NAN, HUGE_VAL, -HUGE_VAL, 0, -x}) : x;
  };
  for (std::size_t i = 0; i < e.size(); ++i) {
    const double x = special(ties ? scale : scale * random.signed_unit());
    const double y = random.one_in(one_off_in) ? x * (1 - offset * (ties ? 1 : random.signed_unit())) : x;
    e.as<std::complex<double>>()[i] = {x, x / 4};
    a.as<std::complex<double>>()[i] = {special(y + shift), x / (random.one_in(one_off_in) ? 4 + offset : 4)};
  }
  culprit::buffer actual = convert(a, other);
  // A step too small for a double to see.
  if (size_of(other) == 8 && !is_floating(other) && actual.size() > 0 && random.one_in(2))
    actual.data()[random.bits() % actual.size() * 8] ^= std::byte{1};
  const bool plain = random.one_in(2);
  return {laid_out(random, convert(e, type), plain),
          laid_out(random, actual, plain),
          {.rtol = random.pick({0.0, 0x1p-20, 0x1p-11, 0.25}),
           .atol = random.pick({0.0, 0.0, 0x1p-10}),
           .equal_nan = random.one_in(2),
           .relative_to_actual = random.one_in(5)}};
}

/// The first way in which `got` differs from the oracle, or nothing.
inline std::string disagreement(const sample& s, const culprit::comparison& got) {
  static_assert(LDBL_MANT_DIG >= 64 && LDBL_MAX_EXP > 4 * DBL_MAX_EXP);
  const auto is_nan = [](wide x) { return std::isnan(x.real()) || std::isnan(x.imag()); };
  const auto is_finite = [](wide x) { return std::isfinite(x.real()) && std::isfinite(x.imag()); };
  const bool integers = !is_floating(s.expected.view.type) && !is_floating(s.actual.view.type);
  std::int64_t mismatches = 0, finite = 0, first = -1, worst = -1;
  std::array<std::int64_t, 4> odd{};
  long double worst_error = -1, max_abs = 0, max_rel = 0, dd = 0, ee = 0, aa = 0, ea = 0;
  std::vector<long double> errors;
  for (std::int64_t i = 0; i < element_count(s.expected.view.shape); ++i) {
    const wide e = s.expected[i], a = s.actual[i];
    const bool both = is_finite(e) && is_finite(a);
    const long double error = errors.emplace_back(both ? std::abs(a - e) : HUGE_VALL);
    const long double allowed = integers ? 0 : s.test.atol + s.test.rtol * std::abs(s.test.relative_to_actual ? a : e);
    if (!(both ? error <= allowed : e == a || (s.test.equal_nan && is_nan(e) && is_nan(a)))) {
      if (mismatches++ == 0) first = i;
      if (error > worst_error) worst = i;
      worst_error = std::max(worst_error, error);
    }
    if (!is_finite(e)) ++odd[is_nan(e) ? 0 : 1];
    if (!is_finite(a)) ++odd[is_nan(a) ? 2 : 3];
    if (!both) continue;
    ++finite;
    max_abs = std::max(max_abs, error);
    if (error > 0) max_rel = std::max(max_rel, error / std::abs(e));
    dd += error * error;
    ee += std::norm(e);
    aa += std::norm(a);
    ea += e.real() * a.real() + e.imag() * a.imag();
  }
  const auto near = [](long double x, long double truth) {
    return x == truth || std::fabs(x - truth) <= 1e-5L * truth + DBL_MIN || (x >= DBL_MAX && truth >= DBL_MAX);
  };
  if (got.mismatches != mismatches || got.passed != (mismatches == 0) || got.finite_pairs != finite) return "counts";
  if (odd != std::array{got.expected.nans, got.expected.infinities, got.actual.nans, got.actual.infinities})
    return "non-finite counts";
  if ((got.first ? got.first->index : -1) != first || got.worst.has_value() != (worst >= 0)) return "first";
  if (got.worst && got.worst->index != worst) {
    const long double chosen = errors[static_cast<std::size_t>(got.worst->index)];
    const bool beyond_double = chosen >= DBL_MAX && got.worst->index < worst;
    const bool same_in_double = chosen != worst_error && worst_error - chosen <= 1e-15L * worst_error + DBL_TRUE_MIN;
    if (!beyond_double && !same_in_double) return "worst";
  }
  if (!near(got.max_abs_error, max_abs)) return "max_abs_error";
  if (!near(got.max_rel_error, max_rel) && !(max_rel > FLT_MAX && got.max_rel_error > FLT_MAX)) return "max_rel_error";
  if (!near(got.rmse, finite == 0 ? 0 : std::sqrt(dd / static_cast<long double>(finite)))) return "rmse";
  if (!near(got.nmse, dd == 0 ? 0 : dd / ee)) return "nmse";
  const long double cosine = dd == 0 ? 1 : ee == 0 || aa == 0 ? 0 : ea / std::sqrt(ee) / std::sqrt(aa);
  return std::fabs(got.cosine - cosine) <= 1e-5L ? "" : "cosine";
}

}  // namespace test
