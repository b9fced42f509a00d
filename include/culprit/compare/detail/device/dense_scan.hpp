#pragma once

#include <cstdint>
#include <culprit/compare/detail/axes.hpp>
#include <culprit/compare/detail/device/lane_tally.hpp>

// A scan is the work of one thread: it tallies the units `first`, `first + step`, ... below `last`.
namespace culprit::detail {

/// Two row-major tensors of one dtype that start on a packet. A unit is a packet of each.
struct packet_stream {
  const char *expected, *actual;
  std::int64_t bytes;

  [[nodiscard]] std::int64_t units() const { return divide_up(bytes, 16); }

  /// Calls `take(e, a, unit)`, with the next unit already on its way from memory.
  template <class Take>
  CULPRIT_HOST_DEVICE void walk(std::int64_t first, std::int64_t last, std::int64_t step, const Take& take) const {
    if (first >= last) return;
    packet e, a;
    load(first, e, a);
    CULPRIT_ROLLED
    for (std::int64_t unit = first; unit < last; unit += step) {
      const packet this_e = e, this_a = a;
      if (unit + step < last) load(unit + step, e, a);
      take(this_e, this_a, unit);
    }
  }

 private:
  /// The last packet is filled up with zeros, which match and add to no sum.
  CULPRIT_HOST_DEVICE void load(std::int64_t unit, packet& e, packet& a) const {
    const std::int64_t at = 16 * unit;
    if (unit < bytes >> 4U) {
      e = load_packet<16>(expected + at);
      a = load_packet<16>(actual + at);
    } else {
      e = load_bytes(expected + at, static_cast<int>(bytes & 15));
      a = load_bytes(actual + at, static_cast<int>(bytes & 15));
    }
  }
};

template <dtype Type>
inline constexpr value_range value_range_of = !is_floating(Type)       ? value_range::integers
                                              : Type <= dtype::float16 ? value_range::narrow
                                                                       : value_range::wide;

template <dtype Type, class Real>
struct dense_scan {
  static constexpr int threads = 1024;

  packet_stream source;
  screened_test<Real> test;

  CULPRIT_HOST_DEVICE tally operator()(std::int64_t first, std::int64_t last, std::int64_t step,
                                       rare_counts& counts) const {
    // As many elements at a time as leave the kernel within 64 registers.
    constexpr int count = 16 / bytes_of<Type>, group = sizeof(Real) == 4                   ? 4
                                                       : count > 2 && Type > dtype::uint64 ? 1
                                                                                           : 2;
    lane_tally<Real, value_range_of<Type>> out(counts);
    source.walk(first, last, step, [&](const packet& expected, const packet& actual, std::int64_t unit) {
      CULPRIT_UNROLL
      for (int start = 0; start < count; start += group) {
        Real e[group], a[group];
        CULPRIT_UNROLL
        for (int i = 0; i < group; ++i) {
          e[i] = element_of<Type>(expected, start + i);
          a[i] = element_of<Type>(actual, start + i);
        }
        out.add(e, a, unit * count + start, 1, test);
      }
    });
    return out.result();
  }
};

template <dtype Type>
struct dense_complex_scan {
  static constexpr int threads = 512;

  packet_stream source;
  bound_test test;

  CULPRIT_HOST_DEVICE tally operator()(std::int64_t first, std::int64_t last, std::int64_t step, rare_counts&) const {
    constexpr dtype part = Type == dtype::complex64 ? dtype::float32 : dtype::float64;
    constexpr int count = 16 / bytes_of<Type>;
    bound_test by_tolerance = test;
    by_tolerance.by_ulps = false;  // known at compile time so, which drops that code
    tally out;
    source.walk(first, last, step, [&](const packet& e, const packet& a, std::int64_t unit) {
      CULPRIT_UNROLL
      for (int i = 0; i < count; ++i) {
        out.add({element_of<part>(e, 2 * i), element_of<part>(e, 2 * i + 1)},
                {element_of<part>(a, 2 * i), element_of<part>(a, 2 * i + 1)}, unit * count + i, by_tolerance);
      }
    });
    return out;
  }
};

}  // namespace culprit::detail
