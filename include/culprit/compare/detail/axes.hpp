#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <culprit/tensor/detail/number.hpp>
#include <culprit/tensor/view.hpp>

namespace culprit::detail {

/// A distance in each tensor's memory, in elements, and in the row-major numbering.
struct steps {
  std::int64_t expected = 0, actual = 0, index = 0;

  CULPRIT_HOST_DEVICE steps operator+(const steps& other) const {
    return {expected + other.expected, actual + other.actual, index + other.index};
  }
  CULPRIT_HOST_DEVICE steps operator*(std::int64_t times) const {
    return {expected * times, actual * times, index * times};
  }
  bool operator==(const steps&) const = default;
};

struct axis {
  std::int64_t extent;
  steps step;
};

/// The axes of two tensors of one shape, innermost in memory first, and joined where they can be. Two
/// column-major tensors are so read as straight as two row-major ones.
struct memory_axes {
  axis axes[64];  // no index could count 64 axes that are longer than 1
  int rank = 0;   // at least 2
  /// The tensors disagree on the innermost axis. The first two axes are then theirs.
  bool crossed = false;

  memory_axes(const tensor_view& expected, const tensor_view& actual) {
    const dims e = strides_of(expected), a = strides_of(actual), index = row_major_strides(expected.shape);
    for (std::size_t i = expected.shape.size(); i-- > 0;) {
      if (expected.shape[i] > 1) insert({expected.shape[i], {e[i], a[i], index[i]}});
    }
    join();
    while (rank < 2) axes[rank++] = {1, {}};
    axis* nearest = std::min_element(
        axes, axes + rank, [](const axis& x, const axis& y) { return reach(x.step.actual) < reach(y.step.actual); });
    crossed = nearest != axes && axes[0].step.actual != 0;
    if (crossed) std::rotate(axes + 1, nearest, nearest + 1);
  }

  [[nodiscard]] CULPRIT_HOST_DEVICE const axis& columns() const { return axes[0]; }
  [[nodiscard]] CULPRIT_HOST_DEVICE const axis& rows() const { return axes[1]; }

  /// How many matrices of rows and columns there are.
  [[nodiscard]] std::int64_t planes() const {
    std::int64_t count = 1;
    for (int i = 2; i < rank; ++i) count *= axes[i].extent;
    return count;
  }

  [[nodiscard]] CULPRIT_HOST_DEVICE steps place(std::int64_t plane, std::int64_t row, std::int64_t column) const {
    steps out = columns().step * column + rows().step * row;
    for (int i = 2; i < rank; ++i) {
      const std::int64_t outer = i + 1 == rank ? 0 : plane / axes[i].extent;
      out = out + axes[i].step * (plane - outer * axes[i].extent);
      plane = outer;
    }
    return out;
  }

 private:
  /// A broadcast axis goes outermost, as if its elements lay far apart.
  static std::int64_t reach(std::int64_t stride) { return stride == 0 ? INT64_MAX : std::abs(stride); }

  void insert(const axis& added) {
    int at = rank++;
    for (; at > 0 && reach(axes[at - 1].step.expected) > reach(added.step.expected); --at) axes[at] = axes[at - 1];
    axes[at] = added;
  }

  void join() {
    int kept = 0;
    for (int i = 0; i < rank; ++i) {
      if (kept > 0 && axes[i].step == axes[kept - 1].step * axes[kept - 1].extent) {
        axes[kept - 1].extent *= axes[i].extent;
      } else {
        axes[kept++] = axes[i];
      }
    }
    rank = kept;
  }
};

constexpr std::int64_t divide_up(std::int64_t count, std::int64_t size) { return (count + size - 1) / size; }

}  // namespace culprit::detail
