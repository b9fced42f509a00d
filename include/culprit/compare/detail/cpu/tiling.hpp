#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <culprit/compare/detail/cpu/block.hpp>
#include <culprit/tensor/view.hpp>

namespace culprit::detail {

/// A distance in each tensor's memory, in elements, and in the row-major numbering.
struct steps {
  std::int64_t expected = 0, actual = 0, index = 0;

  steps operator+(const steps& other) const {
    return {expected + other.expected, actual + other.actual, index + other.index};
  }
  steps operator*(std::int64_t times) const { return {expected * times, actual * times, index * times}; }
  bool operator==(const steps&) const = default;
};

struct tile {
  steps start;
  std::int64_t rows = 0, columns = 0;
};

/// Covers two tensors of one shape with tiles of at most block_size elements, in the order in which
/// they lie in memory. Two column-major tensors are read as straight as two row-major ones.
class tiling {
 public:
  tiling(const tensor_view& expected, const tensor_view& actual) {
    const dims e = strides_of(expected), a = strides_of(actual), index = row_major_strides(expected.shape);
    for (std::size_t i = expected.shape.size(); i-- > 0;) {
      if (expected.shape[i] > 1) insert({expected.shape[i], {e[i], a[i], index[i]}});
    }
    coalesce();
    while (rank_ < 2) axes_[rank_++] = {1, {}};
    const auto nearest = std::min_element(axes_.begin(), axes_.begin() + rank_, [](const axis& x, const axis& y) {
      return reach(x.step.actual) < reach(y.step.actual);
    });
    // Where the two disagree, a near-square tile uses whole cache lines of both.
    const bool crossed = nearest != axes_.begin() && axes_[0].step.actual != 0;
    if (crossed) std::rotate(axes_.begin() + 1, nearest, nearest + 1);
    columns_ =
        std::min(axes_[0].extent, crossed ? std::max<std::int64_t>(64, block_size / axes_[1].extent) : block_size);
    rows_ = std::min(axes_[1].extent, block_size / columns_);
    across_ = (axes_[0].extent + columns_ - 1) / columns_;
    down_ = (axes_[1].extent + rows_ - 1) / rows_;
    count_ = across_ * down_;
    for (std::size_t i = 2; i < rank_; ++i) count_ *= axes_[i].extent;
  }

  [[nodiscard]] std::int64_t size() const { return count_; }
  [[nodiscard]] const steps& column_step() const { return axes_[0].step; }
  [[nodiscard]] const steps& row_step() const { return axes_[1].step; }

  tile operator[](std::int64_t n) const {
    const std::int64_t column = n % across_ * columns_;
    n /= across_;
    const std::int64_t row = n % down_ * rows_;
    n /= down_;
    steps start = column_step() * column + row_step() * row;
    for (std::size_t i = 2; i < rank_; ++i) {
      start = start + axes_[i].step * (n % axes_[i].extent);
      n /= axes_[i].extent;
    }
    return {start, std::min(rows_, axes_[1].extent - row), std::min(columns_, axes_[0].extent - column)};
  }

 private:
  struct axis {
    std::int64_t extent;
    steps step;
  };

  /// A broadcast axis goes outermost, as if its elements lay far apart.
  static std::int64_t reach(std::int64_t stride) { return stride == 0 ? INT64_MAX : std::abs(stride); }

  void insert(const axis& added) {
    std::size_t at = rank_++;
    for (; at > 0 && reach(axes_[at - 1].step.expected) > reach(added.step.expected); --at) axes_[at] = axes_[at - 1];
    axes_[at] = added;
  }

  void coalesce() {
    std::size_t kept = 0;
    for (std::size_t i = 0; i < rank_; ++i) {
      if (kept > 0 && axes_[i].step == axes_[kept - 1].step * axes_[kept - 1].extent) {
        axes_[kept - 1].extent *= axes_[i].extent;
      } else {
        axes_[kept++] = axes_[i];
      }
    }
    rank_ = kept;
  }

  std::array<axis, 64> axes_;  // innermost first; 64 axes longer than 1 would not fit any index
  std::size_t rank_ = 0;
  std::int64_t columns_ = 1, rows_ = 1, across_ = 1, down_ = 1, count_ = 1;
};

}  // namespace culprit::detail
