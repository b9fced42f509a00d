#pragma once

#include <algorithm>
#include <cstdint>
#include <culprit/compare/detail/axes.hpp>
#include <culprit/compare/detail/cpu/block.hpp>

namespace culprit::detail {

struct tile {
  steps start;
  std::int64_t rows = 0, columns = 0;
};

/// Covers two tensors of one shape with tiles, in the order in which they lie in memory. A tile is one
/// block, unless the layouts cross. It is then as large as the second-level cache can hold transposed,
/// because memory is only quick when it is read in long runs, on both sides.
class tiling {
 public:
  tiling(const tensor_view& expected, const tensor_view& actual)
      : axes_(expected, actual),
        block_(is_complex(expected.type) || is_complex(actual.type) ? block_size / 2 : block_size) {
    // Either side can be the one that is transposed. The other is best read along the longer axis.
    if (axes_.crossed && axes_.columns().extent < std::min<std::int64_t>(256, axes_.rows().extent)) {
      std::swap(axes_.axes[0], axes_.axes[1]);
      transposed_ = &steps::expected;
    }
    const std::int64_t width = axes_.columns().extent, height = axes_.rows().extent;
    columns_ = (std::min)(width, block_);
    rows_ = (std::min)(height, block_ / columns_);
    if (axes_.crossed) {
      const auto size = static_cast<std::int64_t>(size_of((transposed_ == &steps::actual ? actual : expected).type));
      rows_ = (std::min)(height, transposed_run / size);
      // As many whole steps as make the tiles of a row about equally wide.
      const std::int64_t widest = (std::min)(block_, transposed_bytes / size / rows_);
      columns_ = (std::min)(width, divide_up(divide_up(width, divide_up(width, widest)), block_step) * block_step);
      if (rows_ * columns_ > block_) spare_bytes_ = static_cast<std::size_t>(rows_ * columns_ * size);
    }
    across_ = divide_up(width, columns_);
    down_ = divide_up(height, rows_);
  }

  [[nodiscard]] std::int64_t size() const { return across_ * down_ * axes_.planes(); }
  [[nodiscard]] std::int64_t block_elements() const { return block_; }
  [[nodiscard]] const steps& column_step() const { return axes_.columns().step; }
  [[nodiscard]] const steps& row_step() const { return axes_.rows().step; }
  /// The side that is to be transposed, and the room that this takes if a tile is more than a block.
  [[nodiscard]] bool transposes_actual() const { return transposed_ == &steps::actual; }
  [[nodiscard]] std::size_t spare_bytes() const { return spare_bytes_; }

  tile operator[](std::int64_t n) const {
    const std::int64_t band = n / across_, column = n % across_ * columns_, row = band % down_ * rows_;
    return {axes_.place(band / down_, row, column), (std::min)(rows_, axes_.rows().extent - row),
            (std::min)(columns_, axes_.columns().extent - column)};
  }

 private:
  // The bytes of a run of the transposed side, and of its whole tile. Measured: twice or half is no quicker.
  static constexpr std::int64_t transposed_run = 1024, transposed_bytes = 512 << 10;

  memory_axes axes_;
  std::int64_t block_;
  std::int64_t steps::* transposed_ = &steps::actual;
  std::size_t spare_bytes_ = 0;
  std::int64_t columns_, rows_, across_, down_;
};

}  // namespace culprit::detail
