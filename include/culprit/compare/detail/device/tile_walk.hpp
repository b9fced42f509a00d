#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <culprit/compare/detail/axes.hpp>

namespace culprit::detail {

/// Four runs of four elements along the columns. Some may lie past the tensor's edge.
struct patch {
  steps start;
  int rows, columns;  // what is left of the tensor from `start`, capped
};

/// Covers two tensors in any layout with patches, numbered so that neighbouring threads read
/// neighbouring memory of both. Where the layouts cross, a patch is a square, and a thread transposes
/// it by no more than the way it names its registers. Otherwise its runs lie in one row, a warp apart.
class tile_walk {
 public:
  explicit tile_walk(const memory_axes& axes) : axes_(axes) {
    const std::int64_t columns = axes.columns().extent, rows = axes.rows().extent;
    const auto bits_for = [](std::int64_t count, int most) {
      return (std::min)(most, static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count - 1))));
    };
    square_ = axes.crossed || (columns < 16 && rows > 1);
    column_bits_ = square_ ? bits_for(divide_up(columns, 4), 3) : bits_for(divide_up(columns, 16), 5);
    row_bits_ = square_ ? bits_for(divide_up(rows, 4), 4) : 0;
    run_columns_ = square_ ? 0 : 4 << column_bits_;
    run_step_ = square_ ? axes.rows().step : axes.columns().step * run_columns_;
    tile_columns_ = (square_ ? 4 : 16) << column_bits_;
    tile_rows_ = square_ ? 4 << row_bits_ : 1;
    across_ = divide_up(columns, tile_columns_);
    down_ = divide_up(rows, tile_rows_);
  }

  [[nodiscard]] std::int64_t units() const { return across_ * down_ * axes_.planes() << (column_bits_ + row_bits_); }
  [[nodiscard]] const memory_axes& axes() const { return axes_; }
  [[nodiscard]] bool is_square() const { return square_; }
  [[nodiscard]] CULPRIT_HOST_DEVICE const steps& run_step() const { return run_step_; }
  [[nodiscard]] CULPRIT_HOST_DEVICE const steps& column_step() const { return axes_.columns().step; }

  CULPRIT_HOST_DEVICE patch operator[](std::int64_t unit) const {
    const std::int64_t tile = unit >> (column_bits_ + row_bits_);
    const std::int64_t band = across_ == 1 ? tile : tile / across_, plane = axes_.rank == 2 ? 0 : band / down_;
    const auto low = static_cast<int>(unit & 1023);
    const int column_in_tile = (low & ((1 << column_bits_) - 1)) * 4;
    const int row_in_tile = (low >> column_bits_ & ((1 << row_bits_) - 1)) * 4;
    const std::int64_t column = (tile - band * across_) * tile_columns_ + column_in_tile;
    const std::int64_t row = (band - plane * down_) * tile_rows_ + row_in_tile;
    const auto capped = [](std::int64_t left) { return left < 1024 ? static_cast<int>(left) : 1024; };
    return {axes_.place(plane, row, column), capped(axes_.rows().extent - row),
            capped(axes_.columns().extent - column)};
  }

  [[nodiscard]] CULPRIT_HOST_DEVICE bool holds(const patch& p, int run, int slot) const {
    return (square_ ? run : 0) < p.rows && run * run_columns_ + slot < p.columns;
  }

 private:
  memory_axes axes_;
  bool square_;
  int column_bits_, row_bits_;  // of a unit's number: its place in a tile
  int run_columns_, tile_columns_, tile_rows_;
  steps run_step_;
  std::int64_t across_, down_;
};

}  // namespace culprit::detail
