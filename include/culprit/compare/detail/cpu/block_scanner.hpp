#pragma once

#include <array>
#include <culprit/compare/detail/axes.hpp>
#include <culprit/compare/detail/cpu/packing.hpp>

namespace culprit::detail {

/// Tallies one block with the fastest kernel that gets it right: that of the stored type, float lanes or
/// double lanes.
class block_scanner {
 public:
  block_scanner(const bound_test& test, const kernel_set& kernels) : test_(test), kernels_(kernels) {}

  /// False if no vector kernel can give the right figures.
  bool scan(const tile_side& expected, const tile_side& actual, std::int64_t rows, std::int64_t columns,
            double max_rel_so_far, tally& out) {
    if (test_.by_ulps || is_complex(expected.type) != is_complex(actual.type)) return false;
    types_ = {expected.type, actual.type};
    stored_ = {dense_block(kernels_, expected, rows, columns, packed_[0].data()),
               dense_block(kernels_, actual, rows, columns, packed_[1].data()),
               divide_up(rows * columns, block_step) * block_step,
               max_rel_so_far,
               expected.lead(columns),
               actual.lead(columns)};
    // A row that does not start a cache line ends in one more than the kernel prefetches.
    if (expected.row_by_row) {
      prefetch_past(stored_.expected, stored_.expected_ahead + columns * expected.size() - 1);
      prefetch_past(stored_.actual, stored_.actual_ahead + columns * actual.size() - 1);
    }
    const dtype lanes = lane_type(expected.type);
    in_floats_ = lanes != double_lanes();
    if (expected.type == actual.type && kernels_[expected.type].scan != nullptr) {
      if (decide(stored_, expected.type, last_, out)) return true;
      if (lanes == double_lanes()) return false;
    } else if (lanes == lane_type(actual.type) && lanes != double_lanes() && decide_widened(lanes, last_, out)) {
      return true;
    }
    in_floats_ = false;
    return decide_widened(double_lanes(), last_, out);
  }

  /// The largest error of a mismatch in the last block, as `mismatch_error` gives it; or -1 if that takes
  /// scalar code. Float lanes can round two errors to one.
  double exact_worst_error(const tally& scanned) {
    const double exact_below = (std::min)(exact_differences(types_[0]), exact_differences(types_[1]));
    if (!in_floats_ || scanned.worst_error == infinity || scanned.worst_error < exact_below) return scanned.worst_error;
    // Blocks often tie for the worst error, and this costs a fraction of a scan in doubles.
    if (!is_complex(types_[0]) &&
        kernels_.is_exact_error(in_lanes(dtype::float32), static_cast<float>(scanned.worst_error)))
      return scanned.worst_error;
    tally again;
    roughness bet = (std::max)(last_, roughness::finite);
    stored_.max_rel_so_far = infinity;
    return decide_widened(double_lanes(), bet, again) ? again.worst_error : -1;
  }

 private:
  /// Every value is a multiple of the smallest, so a float holds any difference below 2^24 of those.
  static double exact_differences(dtype type) {
    if (is_complex(type)) return 0;
    return std::ldexp(0x1p24, is_floating(type) ? facts(type).min_exponent - facts(type).digits + 1 : 0);
  }

  [[nodiscard]] dtype double_lanes() const { return is_complex(types_[0]) ? dtype::complex128 : dtype::float64; }

  bool decide(const block& in, dtype type, roughness& bet, tally& out) const {
    bet = kernels_[type].scan(in, test_, bet, out);
    if (bet == roughness::undecided) out = {};
    return bet != roughness::undecided;
  }

  bool decide_widened(dtype lanes, roughness& bet, tally& out) {
    const block in = in_lanes(lanes);
    return in.expected != nullptr && in.actual != nullptr && decide(in, lanes, bet, out);
  }

  block in_lanes(dtype lanes) {
    block in = stored_;
    in.expected = widened(in.expected, types_[0], lanes, widened_[0].data());
    in.actual = widened(in.actual, types_[1], lanes, widened_[1].data());
    return in;
  }

  /// Null if that would round a value.
  const std::byte* widened(const std::byte* from, dtype type, dtype lanes, std::byte* to) {
    if (type != lane_type(type)) {
      std::byte* into = lane_type(type) == lanes ? to : floats_.data();
      if (!kernels_[type].widen(from, stored_.count, into)) return nullptr;
      from = into;
    }
    if (lane_type(type) == lanes) return from;
    kernels_.floats_to_doubles(from, stored_.count * (is_complex(type) ? 2 : 1), to);
    return to;
  }

  const bound_test& test_;
  const kernel_set& kernels_;
  roughness last_ = roughness::equal;
  block stored_{};
  std::array<dtype, 2> types_{};
  bool in_floats_ = false;
  // Left uninitialized: clearing them would cost more than a small comparison does.
  alignas(64) std::array<std::array<std::byte, block_size * 8>, 2> packed_, widened_;
  alignas(64) std::array<std::byte, block_size * 4> floats_;
};

}  // namespace culprit::detail
