#pragma once

#include <cstring>
#include <culprit/compare/detail/axes.hpp>
#include <culprit/compare/detail/cpu/block.hpp>

namespace culprit::detail {

/// Where one tensor's part of a tile lies. The steps are in elements.
struct tile_side {
  const std::byte* data;
  dtype type;
  std::int64_t row_step, column_step;
  bool row_by_row = false;

  [[nodiscard]] std::int64_t size() const { return static_cast<std::int64_t>(size_of(type)); }
  /// For rows that are read one by one, and end before the next begins: the distance to a later row.
  [[nodiscard]] std::int64_t lead(std::int64_t columns) const {
    if (!row_by_row || row_step == columns) return usual_lead;
    return divide_up(usual_lead, columns * size()) * row_step * size();
  }
  [[nodiscard]] tile_side from_row(std::int64_t row) const {
    return {data + row * row_step * size(), type, row_step, column_step, row_by_row};
  }
};

template <std::int64_t Size>
void pack_each(const tile_side from, std::int64_t rows, std::int64_t columns, std::byte* to) {
  const auto copy = [&](std::int64_t row, std::int64_t column) {
    std::memcpy(to + (row * columns + column) * Size,
                from.data + (row * from.row_step + column * from.column_step) * Size, Size);
  };
  if (rows >= 8 && std::abs(from.row_step) < std::abs(from.column_step)) {
    for (std::int64_t column = 0; column < columns; ++column) {
      for (std::int64_t row = 0; row < rows; ++row) copy(row, column);
    }
  } else {
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < columns; ++column) copy(row, column);
    }
  }
}

/// Copies the elements to `to`, row after row.
inline void pack(const kernel_set& kernels, const tile_side& from, std::int64_t rows, std::int64_t columns,
                 std::byte* to) {
  const std::int64_t size = from.size();
  if (from.column_step == 1) {
    row_prefetcher next(from.data, from.row_step * size, columns * size, rows);
    for (std::int64_t row = 0; row < rows; ++row) {
      next.advance(columns * size);
      std::memcpy(to + row * columns * size, from.from_row(row).data, static_cast<std::size_t>(columns * size));
    }
    return;
  }
  if (from.row_step == 1 && rows > 1)
    return kernels[from.type].transpose({from.data, from.column_step * size, columns, rows}, to);
  switch (size) {
    case 1: return pack_each<1>(from, rows, columns, to);
    case 2: return pack_each<2>(from, rows, columns, to);
    case 4: return pack_each<4>(from, rows, columns, to);
    case 8: return pack_each<8>(from, rows, columns, to);
    default: return pack_each<16>(from, rows, columns, to);
  }
}

/// A block's elements side by side: where they are, or else in `spare`. Zeros fill up the last step; they
/// match, and add to no sum.
inline const std::byte* dense_block(const kernel_set& kernels, const tile_side& from, std::int64_t rows,
                                    std::int64_t columns, std::byte* spare) {
  const std::int64_t count = rows * columns, padding = -count & (block_step - 1);
  if (from.column_step != 1 || (rows > 1 && from.row_step != columns)) {
    pack(kernels, from, rows, columns, spare);
  } else if (padding == 0) {
    return from.data;
  } else {
    std::memcpy(spare, from.data, static_cast<std::size_t>(count * from.size()));
  }
  std::memset(spare + count * from.size(), 0, static_cast<std::size_t>(padding * from.size()));
  return spare;
}

}  // namespace culprit::detail
