#pragma once

#include <immintrin.h>

#include <culprit/compare/detail/cpu/portable.hpp>

namespace culprit::detail::avx2 {

#define CULPRIT_TARGET __attribute__((target("avx2,fma,f16c")))

/// Counts are small, so this serves 64-bit lanes as well as 32-bit ones.
CULPRIT_TARGET inline std::int64_t add_up(__m256i counts) {
  const __m128i four = _mm_add_epi32(_mm256_castsi256_si128(counts), _mm256_extracti128_si256(counts, 1));
  const __m128i two = _mm_add_epi32(four, _mm_unpackhi_epi64(four, four));
  return _mm_cvtsi128_si32(_mm_add_epi32(two, _mm_srli_epi64(two, 32)));
}

CULPRIT_TARGET inline __m128i load_8_bytes(const std::byte* at) {
  return _mm_loadl_epi64(reinterpret_cast<const __m128i*>(at));
}
CULPRIT_TARGET inline __m128i load_16_bytes(const std::byte* at) {
  return _mm_loadu_si128(reinterpret_cast<const __m128i*>(at));
}

/// A vector of any elements, made of pieces of 16 bytes.
struct bytes {
  using vector = __m256i;
  static constexpr int pieces = 2;

  CULPRIT_TARGET static vector load(const std::byte* at) {
    return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(at));
  }
  CULPRIT_TARGET static void store(std::byte* at, vector x) { _mm256_storeu_si256(reinterpret_cast<__m256i*>(at), x); }
  CULPRIT_TARGET static bool any(vector x) { return _mm256_testz_si256(x, x) == 0; }

  /// Within each piece, takes elements from `x` and `y` in turn.
  template <int Size>
  CULPRIT_TARGET static void zip(vector x, vector y, vector& low, vector& high) {
    if constexpr (Size == 1) low = _mm256_unpacklo_epi8(x, y), high = _mm256_unpackhi_epi8(x, y);
    if constexpr (Size == 2) low = _mm256_unpacklo_epi16(x, y), high = _mm256_unpackhi_epi16(x, y);
    if constexpr (Size == 4) low = _mm256_unpacklo_epi32(x, y), high = _mm256_unpackhi_epi32(x, y);
    if constexpr (Size == 8) low = _mm256_unpacklo_epi64(x, y), high = _mm256_unpackhi_epi64(x, y);
  }

  /// The even pieces of `x` and then `y`, and the odd ones.
  CULPRIT_TARGET static void unzip_pieces(vector x, vector y, vector& even, vector& odd) {
    even = _mm256_permute2x128_si256(x, y, 0x20);
    odd = _mm256_permute2x128_si256(x, y, 0x31);
  }
};

template <class Real>
struct lanes;

template <>
struct lanes<double> {
  using vector = __m256d;
  using mask = __m256d;
  using counter = __m256i;
  static constexpr std::int64_t width = 4;

  CULPRIT_TARGET static vector load(const std::byte* at, double) {
    return _mm256_loadu_pd(reinterpret_cast<const double*>(at));
  }
  CULPRIT_TARGET static vector load(const std::byte* at, float) {
    return _mm256_cvtps_pd(_mm_castsi128_ps(load_16_bytes(at)));
  }
  CULPRIT_TARGET static vector load(const std::byte* at, std::int32_t) { return _mm256_cvtepi32_pd(load_16_bytes(at)); }
  CULPRIT_TARGET static vector load(const std::byte* at, std::uint32_t) {
    return _mm256_cvtepi32_pd(_mm_xor_si128(load_16_bytes(at), _mm_set1_epi32(INT32_MIN))) + splat(0x1p31);
  }
  CULPRIT_TARGET static vector load(const std::byte* at, std::int64_t) { return load_64_bits(at, 0x1p63); }
  CULPRIT_TARGET static vector load(const std::byte* at, std::uint64_t) { return load_64_bits(at, 0); }
  /// AVX2 cannot convert these. Each half is put into the last bits of a power of two, which is then taken off.
  CULPRIT_TARGET static vector load_64_bits(const std::byte* at, double sign) {
    const __m256i x = bytes::load(at);
    const __m256i low = _mm256_blend_epi32(_mm256_castpd_si256(splat(0x1p52)), x, 0x55);
    const __m256i high = _mm256_srli_epi64(x, 32) ^ _mm256_castpd_si256(splat(0x1p84 + sign));
    return (_mm256_castsi256_pd(high) - splat(0x1p84 + sign + 0x1p52)) + _mm256_castsi256_pd(low);
  }
  CULPRIT_TARGET static void store(std::byte* at, vector x) { bytes::store(at, _mm256_castpd_si256(x)); }
  CULPRIT_TARGET static vector evens(vector x, vector y) { return _mm256_unpacklo_pd(x, y); }
  CULPRIT_TARGET static vector odds(vector x, vector y) { return _mm256_unpackhi_pd(x, y); }
  CULPRIT_TARGET static vector norm(vector x, vector y) { return fma(x, x, y * y); }
  CULPRIT_TARGET static vector sqrt(vector x) { return _mm256_sqrt_pd(x); }
  CULPRIT_TARGET static vector splat(double x) { return _mm256_set1_pd(x); }
  CULPRIT_TARGET static vector abs(vector x) { return _mm256_andnot_pd(splat(-0.0), x); }
  CULPRIT_TARGET static vector subtract(vector x, vector y) { return _mm256_sub_pd(x, y); }
  CULPRIT_TARGET static vector divide(vector x, vector y) { return _mm256_div_pd(x, y); }
  CULPRIT_TARGET static vector fma(vector x, vector y, vector z) { return _mm256_fmadd_pd(x, y, z); }
  CULPRIT_TARGET static vector larger(vector x, vector y) { return _mm256_max_pd(x, y); }
  CULPRIT_TARGET static mask less(vector x, vector y) { return _mm256_cmp_pd(x, y, _CMP_LT_OQ); }
  CULPRIT_TARGET static mask equal(vector x, vector y) { return _mm256_cmp_pd(x, y, _CMP_EQ_OQ); }
  CULPRIT_TARGET static mask unordered(vector x, vector y) { return _mm256_cmp_pd(x, y, _CMP_UNORD_Q); }
  CULPRIT_TARGET static mask all_if(bool set) { return _mm256_castsi256_pd(_mm256_set1_epi32(set ? -1 : 0)); }
  CULPRIT_TARGET static mask both(mask x, mask y) { return _mm256_and_pd(x, y); }
  CULPRIT_TARGET static bool any(mask x) { return _mm256_movemask_pd(x) != 0; }
  CULPRIT_TARGET static mask either(mask x, mask y) { return _mm256_or_pd(x, y); }
  CULPRIT_TARGET static mask only_first(mask x, mask y) { return _mm256_andnot_pd(y, x); }
  CULPRIT_TARGET static vector keep(mask where, vector x) { return _mm256_and_pd(where, x); }
  CULPRIT_TARGET static vector choose(mask where, vector x, vector y) { return _mm256_blendv_pd(y, x, where); }
  CULPRIT_TARGET static void count(counter& so_far, mask where) {
    so_far = _mm256_sub_epi64(so_far, _mm256_castpd_si256(where));
  }
  CULPRIT_TARGET static std::int64_t total(counter so_far) { return add_up(so_far); }

  CULPRIT_TARGET static double sum(vector x) {
    const __m128d half = _mm_add_pd(_mm256_castpd256_pd128(x), _mm256_extractf128_pd(x, 1));
    return _mm_cvtsd_f64(_mm_add_pd(half, _mm_unpackhi_pd(half, half)));
  }
  CULPRIT_TARGET static double largest(vector x) {
    const __m128d half = _mm_max_pd(_mm256_castpd256_pd128(x), _mm256_extractf128_pd(x, 1));
    return _mm_cvtsd_f64(_mm_max_pd(half, _mm_unpackhi_pd(half, half)));
  }
};

template <>
struct lanes<float> {
  using vector = __m256;
  using mask = __m256;
  using counter = __m256i;
  static constexpr std::int64_t width = 8;

  CULPRIT_TARGET static vector load(const std::byte* at, float) {
    return _mm256_loadu_ps(reinterpret_cast<const float*>(at));
  }
  CULPRIT_TARGET static vector load(const std::byte* at, half_bits) { return _mm256_cvtph_ps(load_16_bytes(at)); }
  CULPRIT_TARGET static vector load(const std::byte* at, bfloat_bits) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_16_bytes(at)), 16));
  }
  CULPRIT_TARGET static vector load(const std::byte* at, e5m2_bits) {
    return _mm256_cvtph_ps(_mm_unpacklo_epi8(_mm_setzero_si128(), load_8_bytes(at)));
  }
  /// As `e4m3_as_half`. The sign also lands in the exponent's top bit, which only a NaN's carry then leaves set.
  CULPRIT_TARGET static vector load(const std::byte* at, e4m3_bits) {
    const __m128i x = _mm_slli_epi16(_mm_cvtepi8_epi16(load_8_bytes(at)), 7);
    return _mm256_cvtph_ps(x ^ (_mm_add_epi16(x, _mm_set1_epi16(0x80)) & _mm_set1_epi16(0x4000))) * splat(256);
  }
  CULPRIT_TARGET static vector load(const std::byte* at, bool_bits) {
    return keep(less(splat(0), load(at, std::uint8_t{})), splat(1));
  }
  CULPRIT_TARGET static vector load(const std::byte* at, std::int8_t) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(load_8_bytes(at)));
  }
  CULPRIT_TARGET static vector load(const std::byte* at, std::uint8_t) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(load_8_bytes(at)));
  }
  CULPRIT_TARGET static vector load(const std::byte* at, std::int16_t) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(load_16_bytes(at)));
  }
  CULPRIT_TARGET static vector load(const std::byte* at, std::uint16_t) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(load_16_bytes(at)));
  }
  CULPRIT_TARGET static void store(std::byte* at, vector x) { bytes::store(at, _mm256_castps_si256(x)); }
  CULPRIT_TARGET static vector evens(vector x, vector y) { return _mm256_shuffle_ps(x, y, 0x88); }
  CULPRIT_TARGET static vector odds(vector x, vector y) { return _mm256_shuffle_ps(x, y, 0xdd); }
  CULPRIT_TARGET static vector norm(vector x, vector y) { return fma(x, x, y * y); }
  CULPRIT_TARGET static vector sqrt(vector x) { return _mm256_sqrt_ps(x); }
  CULPRIT_TARGET static vector splat(float x) { return _mm256_set1_ps(x); }
  CULPRIT_TARGET static vector abs(vector x) { return _mm256_andnot_ps(splat(-0.0F), x); }
  CULPRIT_TARGET static vector subtract(vector x, vector y) { return _mm256_sub_ps(x, y); }
  CULPRIT_TARGET static vector divide(vector x, vector y) { return _mm256_div_ps(x, y); }
  CULPRIT_TARGET static vector fma(vector x, vector y, vector z) { return _mm256_fmadd_ps(x, y, z); }
  CULPRIT_TARGET static vector larger(vector x, vector y) { return _mm256_max_ps(x, y); }
  CULPRIT_TARGET static mask less(vector x, vector y) { return _mm256_cmp_ps(x, y, _CMP_LT_OQ); }
  CULPRIT_TARGET static mask equal(vector x, vector y) { return _mm256_cmp_ps(x, y, _CMP_EQ_OQ); }
  CULPRIT_TARGET static mask unordered(vector x, vector y) { return _mm256_cmp_ps(x, y, _CMP_UNORD_Q); }
  CULPRIT_TARGET static mask all_if(bool set) { return _mm256_castsi256_ps(_mm256_set1_epi32(set ? -1 : 0)); }
  CULPRIT_TARGET static mask both(mask x, mask y) { return _mm256_and_ps(x, y); }
  CULPRIT_TARGET static bool any(mask x) { return _mm256_movemask_ps(x) != 0; }
  CULPRIT_TARGET static mask either(mask x, mask y) { return _mm256_or_ps(x, y); }
  CULPRIT_TARGET static mask only_first(mask x, mask y) { return _mm256_andnot_ps(y, x); }
  CULPRIT_TARGET static vector keep(mask where, vector x) { return _mm256_and_ps(where, x); }
  CULPRIT_TARGET static vector choose(mask where, vector x, vector y) { return _mm256_blendv_ps(y, x, where); }
  CULPRIT_TARGET static void count(counter& so_far, mask where) {
    so_far = _mm256_sub_epi32(so_far, _mm256_castps_si256(where));
  }
  CULPRIT_TARGET static std::int64_t total(counter so_far) { return add_up(so_far); }

  CULPRIT_TARGET static double sum(vector x) {
    return lanes<double>::sum(_mm256_cvtps_pd(_mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1))));
  }
  CULPRIT_TARGET static double largest(vector x) {
    return lanes<double>::largest(_mm256_cvtps_pd(_mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1))));
  }
};

namespace narrower = portable;

#include <culprit/compare/detail/cpu/scan.inc>
#include <culprit/compare/detail/cpu/transpose.inc>
#undef CULPRIT_TARGET

#include <culprit/compare/detail/cpu/kernel_table.inc>

}  // namespace culprit::detail::avx2
