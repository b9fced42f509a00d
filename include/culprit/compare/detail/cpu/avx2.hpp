#pragma once

#include <immintrin.h>

#include <culprit/compare/detail/cpu/block.hpp>

namespace culprit::detail::avx2 {

#define CULPRIT_TARGET __attribute__((target("avx2,fma,f16c")))

/// Counts are small, so this serves 64-bit lanes as well as 32-bit ones.
CULPRIT_TARGET inline std::int64_t add_up(__m256i counts) {
  const __m128i four = _mm_add_epi32(_mm256_castsi256_si128(counts), _mm256_extracti128_si256(counts, 1));
  const __m128i two = _mm_add_epi32(four, _mm_unpackhi_epi64(four, four));
  return _mm_cvtsi128_si32(_mm_add_epi32(two, _mm_srli_epi64(two, 32)));
}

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
  CULPRIT_TARGET static vector splat(double x) { return _mm256_set1_pd(x); }
  CULPRIT_TARGET static vector abs(vector x) { return _mm256_andnot_pd(splat(-0.0), x); }
  CULPRIT_TARGET static vector subtract(vector x, vector y) { return _mm256_sub_pd(x, y); }
  CULPRIT_TARGET static vector divide(vector x, vector y) { return _mm256_div_pd(x, y); }
  CULPRIT_TARGET static vector fma(vector x, vector y, vector z) { return _mm256_fmadd_pd(x, y, z); }
  CULPRIT_TARGET static vector max(vector x, vector y) { return _mm256_max_pd(x, y); }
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

  CULPRIT_TARGET static __m128i load_halves(const std::byte* at) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(at));
  }
  CULPRIT_TARGET static vector load(const std::byte* at, float) {
    return _mm256_loadu_ps(reinterpret_cast<const float*>(at));
  }
  CULPRIT_TARGET static vector load(const std::byte* at, half_bits) { return _mm256_cvtph_ps(load_halves(at)); }
  CULPRIT_TARGET static vector load(const std::byte* at, bfloat_bits) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_halves(at)), 16));
  }
  CULPRIT_TARGET static void store(float* at, vector x) { _mm256_storeu_ps(at, x); }
  CULPRIT_TARGET static vector splat(float x) { return _mm256_set1_ps(x); }
  CULPRIT_TARGET static vector abs(vector x) { return _mm256_andnot_ps(splat(-0.0F), x); }
  CULPRIT_TARGET static vector subtract(vector x, vector y) { return _mm256_sub_ps(x, y); }
  CULPRIT_TARGET static vector divide(vector x, vector y) { return _mm256_div_ps(x, y); }
  CULPRIT_TARGET static vector fma(vector x, vector y, vector z) { return _mm256_fmadd_ps(x, y, z); }
  CULPRIT_TARGET static vector max(vector x, vector y) { return _mm256_max_ps(x, y); }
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

#include <culprit/compare/detail/cpu/kernels.inc>
#undef CULPRIT_TARGET

}  // namespace culprit::detail::avx2
