#pragma once

#include <cmath>
#include <cstring>
#include <culprit/compare/detail/cpu/block.hpp>

namespace culprit::detail::portable {

#define CULPRIT_TARGET

struct bytes {
  using vector = std::uint64_t;

  static vector load(const std::byte* at) { return load_unaligned<vector>(at); }
  static bool any(vector x) { return x != 0; }
};

/// One lane. It always computes in double, where thousands of terms sum without loss.
template <class Real>
struct lanes {
  using vector = double;
  using mask = bool;
  using counter = std::int64_t;
  static constexpr std::int64_t width = 1;

  template <class Stored>
  static vector load(const std::byte* at, Stored) {
    return static_cast<double>(decode(load_unaligned<Stored>(at)));
  }
  static void store(std::byte* at, vector x) {
    const auto rounded = static_cast<Real>(x);
    std::memcpy(at, &rounded, sizeof rounded);
  }
  static vector evens(vector x, vector) { return x; }
  static vector odds(vector, vector y) { return y; }
  static vector norm(vector x, vector y) { return std::fma(x, x, y * y); }
  static vector sqrt(vector x) { return std::sqrt(x); }
  static vector splat(Real x) { return x; }
  static vector abs(vector x) { return std::fabs(x); }
  static vector subtract(vector x, vector y) { return x - y; }
  static vector divide(vector x, vector y) { return x / y; }
  static vector fma(vector x, vector y, vector z) { return x * y + z; }
  static vector larger(vector x, vector y) { return x > y ? x : y; }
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

#include <culprit/compare/detail/cpu/scan.inc>
#undef CULPRIT_TARGET

template <int Size>
void transpose(const matrix& source, std::byte* to) {
  const matrix from = source;  // a copy, which no store of bytes can change
  // Sixteen rows at a time, so that the lines of both sides are used whole.
  for (std::int64_t band = 0; band < from.rows; band += 16) {
    const std::int64_t end = (std::min)(from.rows, band + 16);
    const auto copy = [&](std::int64_t row, std::int64_t column) {
      std::memcpy(to + (column * from.rows + row) * Size, from.data + row * from.pitch + column * Size, Size);
    };
    prefetch_past(from.data + band * from.pitch);
    for (std::int64_t column = 0; column < from.columns; ++column) {
      for (std::int64_t row = band; row < end; ++row) copy(row, column);
    }
  }
}

#include <culprit/compare/detail/cpu/kernel_table.inc>

}  // namespace culprit::detail::portable
