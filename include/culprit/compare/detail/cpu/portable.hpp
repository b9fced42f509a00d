#pragma once

#include <cmath>
#include <culprit/compare/detail/cpu/block.hpp>

namespace culprit::detail::portable {

#define CULPRIT_TARGET

/// One lane. It always computes in double, where thousands of terms sum without loss.
template <class Real>
struct lanes {
  using vector = double;
  using mask = bool;
  using counter = std::int64_t;
  static constexpr std::int64_t width = 1;

  template <class Stored>
  static vector load(const std::byte* at, Stored) {
    return decode(load_unaligned<Stored>(at));
  }
  static void store(float* at, vector x) { *at = static_cast<float>(x); }
  static vector splat(Real x) { return x; }
  static vector abs(vector x) { return std::fabs(x); }
  static vector subtract(vector x, vector y) { return x - y; }
  static vector divide(vector x, vector y) { return x / y; }
  static vector fma(vector x, vector y, vector z) { return x * y + z; }
  static vector max(vector x, vector y) { return x > y ? x : y; }
  static mask less(vector x, vector y) { return x < y; }
  static mask equal(vector x, vector y) { return x == y; }
  static mask unordered(vector x, vector y) { return is_nan({x, y}); }
  static mask all_if(bool set) { return set; }
  static mask both(mask x, mask y) { return x && y; }
  static bool any(mask x) { return x; }
  static mask either(mask x, mask y) { return x || y; }
  static mask only_first(mask x, mask y) { return x && !y; }
  static vector keep(mask where, vector x) { return where ? x : 0; }
  static vector choose(mask where, vector x, vector y) { return where ? x : y; }
  static void count(counter& so_far, mask where) { so_far += where ? 1 : 0; }
  static std::int64_t total(counter so_far) { return so_far; }
  static double sum(vector x) { return x; }
  static double largest(vector x) { return x; }
};

#include <culprit/compare/detail/cpu/kernels.inc>
#undef CULPRIT_TARGET

}  // namespace culprit::detail::portable
