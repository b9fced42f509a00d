#pragma once

#include <immintrin.h>

#include <culprit/compare/detail/cpu/avx2.hpp>

namespace culprit::detail::avx512 {

#define CULPRIT_TARGET __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,avx2,fma,f16c")))

// The zero-masking forms below, with every lane set, compile to the plain instructions. The plain
// intrinsics read an undefined vector, about which g++ 12 warns in the user's build.
CULPRIT_TARGET inline std::int64_t add_up(__m512i counts) {
  return avx2::add_up(_mm256_add_epi32(_mm512_maskz_extracti64x4_epi64(0xff, counts, 0),
                                       _mm512_maskz_extracti64x4_epi64(0xff, counts, 1)));
}

/// A vector of any elements, made of pieces of 16 bytes.
struct bytes {
  using vector = __m512i;
  static constexpr int pieces = 4;

  CULPRIT_TARGET static vector load(const std::byte* at) { return _mm512_loadu_si512(at); }
  CULPRIT_TARGET static void store(std::byte* at, vector x) { _mm512_storeu_si512(at, x); }
  CULPRIT_TARGET static bool any(vector x) { return _mm512_test_epi64_mask(x, x) != 0; }

  template <int Size>
  CULPRIT_TARGET static void zip(vector x, vector y, vector& low, vector& high) {
    if constexpr (Size == 1) low = _mm512_unpacklo_epi8(x, y), high = _mm512_unpackhi_epi8(x, y);
    if constexpr (Size == 2) low = _mm512_unpacklo_epi16(x, y), high = _mm512_unpackhi_epi16(x, y);
    if constexpr (Size == 4)
      low = _mm512_maskz_unpacklo_epi32(0xffff, x, y), high = _mm512_maskz_unpackhi_epi32(0xffff, x, y);
    if constexpr (Size == 8)
      low = _mm512_maskz_unpacklo_epi64(0xff, x, y), high = _mm512_maskz_unpackhi_epi64(0xff, x, y);
  }

  CULPRIT_TARGET static void unzip_pieces(vector x, vector y, vector& even, vector& odd) {
    even = _mm512_maskz_shuffle_i64x2(0xff, x, y, 0x88);
    odd = _mm512_maskz_shuffle_i64x2(0xff, x, y, 0xdd);
  }
};

template <class Real>
struct lanes;

template <>
struct lanes<double> {
  using vector = __m512d;
  using mask = __mmask8;
  using counter = __m512i;
  using half = avx2::lanes<double>;
  static constexpr std::int64_t width = 8;
  static constexpr mask every = 0xff;

  CULPRIT_TARGET static vector load(const std::byte* at, double) { return _mm512_loadu_pd(at); }
  CULPRIT_TARGET static vector load(const std::byte* at, float) {
    return _mm512_maskz_cvtps_pd(every, _mm256_castsi256_ps(avx2::bytes::load(at)));
  }
  CULPRIT_TARGET static vector load(const std::byte* at, std::int32_t) {
    return _mm512_maskz_cvtepi32_pd(every, avx2::bytes::load(at));
  }
  CULPRIT_TARGET static vector load(const std::byte* at, std::uint32_t) {
    return _mm512_maskz_cvtepu32_pd(every, avx2::bytes::load(at));
  }
  CULPRIT_TARGET static vector load(const std::byte* at, std::int64_t) {
    return _mm512_maskz_cvtepi64_pd(every, bytes::load(at));
  }
  CULPRIT_TARGET static vector load(const std::byte* at, std::uint64_t) {
    return _mm512_maskz_cvtepu64_pd(every, bytes::load(at));
  }
  CULPRIT_TARGET static void store(std::byte* at, vector x) { _mm512_storeu_pd(at, x); }
  CULPRIT_TARGET static vector evens(vector x, vector y) { return _mm512_maskz_unpacklo_pd(every, x, y); }
  CULPRIT_TARGET static vector odds(vector x, vector y) { return _mm512_maskz_unpackhi_pd(every, x, y); }
  CULPRIT_TARGET static vector norm(vector x, vector y) { return fma(x, x, y * y); }
  CULPRIT_TARGET static vector sqrt(vector x) { return _mm512_maskz_sqrt_pd(every, x); }
  CULPRIT_TARGET static vector splat(double x) { return _mm512_set1_pd(x); }
  CULPRIT_TARGET static vector abs(vector x) { return _mm512_andnot_pd(splat(-0.0), x); }
  CULPRIT_TARGET static vector subtract(vector x, vector y) { return _mm512_sub_pd(x, y); }
  CULPRIT_TARGET static vector divide(vector x, vector y) { return _mm512_div_pd(x, y); }
  CULPRIT_TARGET static vector fma(vector x, vector y, vector z) { return _mm512_fmadd_pd(x, y, z); }
  CULPRIT_TARGET static vector larger(vector x, vector y) { return _mm512_maskz_max_pd(every, x, y); }
  CULPRIT_TARGET static mask less(vector x, vector y) { return _mm512_cmp_pd_mask(x, y, _CMP_LT_OQ); }
  CULPRIT_TARGET static mask equal(vector x, vector y) { return _mm512_cmp_pd_mask(x, y, _CMP_EQ_OQ); }
  CULPRIT_TARGET static mask unordered(vector x, vector y) { return _mm512_cmp_pd_mask(x, y, _CMP_UNORD_Q); }
  static mask all_if(bool set) { return set ? every : 0; }
  CULPRIT_TARGET static mask both(mask x, mask y) { return _kand_mask8(x, y); }
  static bool any(mask x) { return x != 0; }
  CULPRIT_TARGET static mask either(mask x, mask y) { return _kor_mask8(x, y); }
  CULPRIT_TARGET static mask only_first(mask x, mask y) { return _kandn_mask8(y, x); }
  CULPRIT_TARGET static vector keep(mask where, vector x) { return _mm512_maskz_mov_pd(where, x); }
  CULPRIT_TARGET static vector choose(mask where, vector x, vector y) { return _mm512_mask_blend_pd(where, y, x); }
  CULPRIT_TARGET static void count(counter& so_far, mask where) {
    so_far = _mm512_mask_add_epi64(so_far, where, so_far, _mm512_set1_epi64(1));
  }
  CULPRIT_TARGET static std::int64_t total(counter so_far) { return add_up(so_far); }
  CULPRIT_TARGET static __m256d low(vector x) { return _mm512_maskz_extractf64x4_pd(every, x, 0); }
  CULPRIT_TARGET static __m256d high(vector x) { return _mm512_maskz_extractf64x4_pd(every, x, 1); }
  CULPRIT_TARGET static double sum(vector x) { return half::sum(_mm256_add_pd(low(x), high(x))); }
  CULPRIT_TARGET static double largest(vector x) { return half::largest(_mm256_max_pd(low(x), high(x))); }
};

template <>
struct lanes<float> {
  using vector = __m512;
  using mask = __mmask16;
  using counter = __m512i;
  using half = avx2::lanes<float>;
  static constexpr std::int64_t width = 16;
  static constexpr mask every = 0xffff;

  CULPRIT_TARGET static vector from_halves(__m256i x) { return _mm512_maskz_cvtph_ps(every, x); }
  CULPRIT_TARGET static vector from_integers(__m512i x) { return _mm512_maskz_cvtepi32_ps(every, x); }
  CULPRIT_TARGET static vector load(const std::byte* at, float) { return _mm512_loadu_ps(at); }
  CULPRIT_TARGET static vector load(const std::byte* at, half_bits) { return from_halves(avx2::bytes::load(at)); }
  CULPRIT_TARGET static vector load(const std::byte* at, bfloat_bits) {
    return _mm512_castsi512_ps(
        _mm512_maskz_slli_epi32(every, _mm512_maskz_cvtepu16_epi32(every, avx2::bytes::load(at)), 16));
  }
  CULPRIT_TARGET static vector load(const std::byte* at, e5m2_bits) {
    return from_halves(_mm256_slli_epi16(_mm256_cvtepu8_epi16(avx2::load_16_bytes(at)), 8));
  }
  CULPRIT_TARGET static vector load(const std::byte* at, e4m3_bits) {
    const __m256i x = _mm256_slli_epi16(_mm256_cvtepi8_epi16(avx2::load_16_bytes(at)), 7);
    return from_halves(x ^ (_mm256_add_epi16(x, _mm256_set1_epi16(0x80)) & _mm256_set1_epi16(0x4000))) * splat(256);
  }
  CULPRIT_TARGET static vector load(const std::byte* at, bool_bits) {
    const __m128i x = avx2::load_16_bytes(at);
    return keep(_mm_test_epi8_mask(x, x), splat(1));
  }
  CULPRIT_TARGET static vector load(const std::byte* at, std::int8_t) {
    return from_integers(_mm512_maskz_cvtepi8_epi32(every, avx2::load_16_bytes(at)));
  }
  CULPRIT_TARGET static vector load(const std::byte* at, std::uint8_t) {
    return from_integers(_mm512_maskz_cvtepu8_epi32(every, avx2::load_16_bytes(at)));
  }
  CULPRIT_TARGET static vector load(const std::byte* at, std::int16_t) {
    return from_integers(_mm512_maskz_cvtepi16_epi32(every, avx2::bytes::load(at)));
  }
  CULPRIT_TARGET static vector load(const std::byte* at, std::uint16_t) {
    return from_integers(_mm512_maskz_cvtepu16_epi32(every, avx2::bytes::load(at)));
  }
  CULPRIT_TARGET static void store(std::byte* at, vector x) { _mm512_storeu_ps(at, x); }
  CULPRIT_TARGET static vector evens(vector x, vector y) { return _mm512_maskz_shuffle_ps(every, x, y, 0x88); }
  CULPRIT_TARGET static vector odds(vector x, vector y) { return _mm512_maskz_shuffle_ps(every, x, y, 0xdd); }
  CULPRIT_TARGET static vector norm(vector x, vector y) { return fma(x, x, y * y); }
  CULPRIT_TARGET static vector sqrt(vector x) { return _mm512_maskz_sqrt_ps(every, x); }
  CULPRIT_TARGET static vector splat(float x) { return _mm512_set1_ps(x); }
  CULPRIT_TARGET static vector abs(vector x) { return _mm512_andnot_ps(splat(-0.0F), x); }
  CULPRIT_TARGET static vector subtract(vector x, vector y) { return _mm512_sub_ps(x, y); }
  CULPRIT_TARGET static vector divide(vector x, vector y) { return _mm512_div_ps(x, y); }
  CULPRIT_TARGET static vector fma(vector x, vector y, vector z) { return _mm512_fmadd_ps(x, y, z); }
  CULPRIT_TARGET static vector larger(vector x, vector y) { return _mm512_maskz_max_ps(every, x, y); }
  CULPRIT_TARGET static mask less(vector x, vector y) { return _mm512_cmp_ps_mask(x, y, _CMP_LT_OQ); }
  CULPRIT_TARGET static mask equal(vector x, vector y) { return _mm512_cmp_ps_mask(x, y, _CMP_EQ_OQ); }
  CULPRIT_TARGET static mask unordered(vector x, vector y) { return _mm512_cmp_ps_mask(x, y, _CMP_UNORD_Q); }
  static mask all_if(bool set) { return set ? every : 0; }
  CULPRIT_TARGET static mask both(mask x, mask y) { return _kand_mask16(x, y); }
  static bool any(mask x) { return x != 0; }
  CULPRIT_TARGET static mask either(mask x, mask y) { return _kor_mask16(x, y); }
  CULPRIT_TARGET static mask only_first(mask x, mask y) { return _kandn_mask16(y, x); }
  CULPRIT_TARGET static vector keep(mask where, vector x) { return _mm512_maskz_mov_ps(where, x); }
  CULPRIT_TARGET static vector choose(mask where, vector x, vector y) { return _mm512_mask_blend_ps(where, y, x); }
  CULPRIT_TARGET static void count(counter& so_far, mask where) {
    so_far = _mm512_mask_add_epi32(so_far, where, so_far, _mm512_set1_epi32(1));
  }
  CULPRIT_TARGET static std::int64_t total(counter so_far) { return add_up(so_far); }
  CULPRIT_TARGET static __m256 low(vector x) { return _mm512_maskz_extractf32x8_ps(0xff, x, 0); }
  CULPRIT_TARGET static __m256 high(vector x) { return _mm512_maskz_extractf32x8_ps(0xff, x, 1); }
  CULPRIT_TARGET static double sum(vector x) { return half::sum(_mm256_add_ps(low(x), high(x))); }
  CULPRIT_TARGET static double largest(vector x) { return half::largest(_mm256_max_ps(low(x), high(x))); }
};

namespace narrower = avx2;

#include <culprit/compare/detail/cpu/scan.inc>
#include <culprit/compare/detail/cpu/transpose.inc>
#undef CULPRIT_TARGET

#include <culprit/compare/detail/cpu/kernel_table.inc>

}  // namespace culprit::detail::avx512
