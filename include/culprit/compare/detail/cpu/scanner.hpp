#pragma once

#include <array>
#include <cstring>
#include <culprit/compare/detail/cpu/block.hpp>
#include <culprit/compare/detail/cpu/tiling.hpp>

namespace culprit::detail {

/// Tallies a run of tiles. Each goes to the fastest kernel that gets it exactly right: the stored
/// type's own lanes, float lanes, double lanes, or one element at a time.
class scanner {
 public:
  scanner(const tensor_view& expected, const tensor_view& actual, const tiling& tiles, const bound_test& test,
          const kernel_set& kernels)
      : expected_(expected), actual_(actual), tiles_(tiles), test_(test), kernels_(kernels) {}

  tally run(std::int64_t from, std::int64_t to) && {
    for (std::int64_t n = from; n < to; ++n) scan(tiles_[n]);
    settle_worst();
    return total_;
  }

 private:
  void scan(const tile& t) {
    const std::int64_t count = t.rows * t.columns;
    const std::int64_t bulk = count / block_step * block_step;
    tally part;
    const std::int64_t done = scan_vectors(t, bulk, part) ? bulk : 0;
    if (done > 0) take(t, part);
    if (done == count) return;
    tally rest;
    for (std::int64_t row = done / t.columns, column = done % t.columns; row < t.rows; ++row, column = 0) {
      for (; column < t.columns; ++column) {
        const steps at = place(t, row, column);
        rest.add(load(expected_, at.expected), load(actual_, at.actual), at.index, test_);
      }
    }
    total_.merge(rest);
  }

  /// False if no vector kernel can give the right figures for the first `count` elements.
  bool scan_vectors(const tile& t, std::int64_t count, tally& part) {
    if (count == 0 || test_.by_ulps || is_complex(expected_.type) || is_complex(actual_.type)) return false;
    const std::byte* e = dense(expected_, &steps::expected, t, packed_[0].data());
    const std::byte* a = dense(actual_, &steps::actual, t, packed_[1].data());
    const auto decided = [&](const void* x, const void* y, dtype type) {
      const block in{static_cast<const std::byte*>(x), static_cast<const std::byte*>(y), count, total_.max_rel};
      last_ = kernels_.scan(in, type, test_, last_, part);
      if (last_ == roughness::undecided) part = {};
      return last_ != roughness::undecided;
    };
    const auto widened = [&](auto widen, auto& lanes, dtype type) {
      return widen(e, expected_.type, count, lanes[0].data()) && widen(a, actual_.type, count, lanes[1].data()) &&
             decided(lanes[0].data(), lanes[1].data(), type);
    };
    const bool native = expected_.type == actual_.type && expected_.type >= dtype::float16;
    if (native ? decided(e, a, expected_.type) : widened(kernels_.widen_to_float, floats_, dtype::float32)) return true;
    return !(native && expected_.type == dtype::float64) && widened(kernels_.widen_to_double, doubles_, dtype::float64);
  }

  void take(const tile& t, const tally& part) {
    total_.merge(part);
    if (part.mismatches == 0) return;
    if (t.start.index < total_.first) locate(t, total_.first, true);
    // Only the tile that holds the worst error is searched for it, and only at the end.
    if (part.worst_error > worst_error_) {
      worst_error_ = part.worst_error;
      worst_tile_ = t;
    } else if (part.worst_error == worst_error_ && t.start.index < worst_bound()) {
      settle_worst();
      locate(t, total_.worst, false);
    }
  }

  [[nodiscard]] std::int64_t worst_bound() const {
    return worst_tile_.rows == 0 ? total_.worst
                                 : place(worst_tile_, worst_tile_.rows - 1, worst_tile_.columns - 1).index;
  }

  /// The vector kernel says which pieces of the tile are worth a look at each element.
  void settle_worst() {
    constexpr std::int64_t piece_size = 64;
    const tile t = std::exchange(worst_tile_, {});
    for (std::int64_t row = 0; row < t.rows; ++row) {
      for (std::int64_t column = 0; column < t.columns; column += piece_size) {
        const tile piece{place(t, row, column), 1, std::min(piece_size, t.columns - column)};
        if (total_.worst_error == infinity && piece.start.index > total_.worst) break;
        tally part;
        if (piece.columns == piece_size && scan_vectors(piece, piece_size, part) &&
            part.worst_error < worst_error_ * (1 - 1e-6))
          continue;
        locate(piece, nowhere, false);
      }
    }
  }

  /// Notes the mismatches of a tile whose index is below `limit`.
  void locate(const tile& t, std::int64_t limit, bool first_only) {
    for (std::int64_t row = 0; row < t.rows; ++row) {
      for (std::int64_t column = 0; column < t.columns; ++column) {
        const steps at = place(t, row, column);
        if (at.index >= limit) break;
        const double error = mismatch_error(load(expected_, at.expected), load(actual_, at.actual), test_);
        if (error < 0) continue;
        total_.locate(at.index, error);
        if (first_only || error == infinity) limit = at.index;
      }
    }
  }

  [[nodiscard]] steps place(const tile& t, std::int64_t row, std::int64_t column) const {
    return t.start + tiles_.row_step() * row + tiles_.column_step() * column;
  }

  static number load(const tensor_view& view, std::int64_t offset) {
    return load_number(element_at(view, offset), view.type);
  }

  /// The tile's elements side by side: where they are, or else packed into `spare`.
  const std::byte* dense(const tensor_view& view, std::int64_t steps::* side, const tile& t, std::byte* spare) const {
    const std::byte* from = element_at(view, t.start.*side);
    const std::int64_t row_step = tiles_.row_step().*side, column_step = tiles_.column_step().*side;
    if (column_step == 1 && (t.rows == 1 || row_step == t.columns)) return from;
    switch (size_of(view.type)) {
      case 1: pack<1>(from, row_step, column_step, t, spare); break;
      case 2: pack<2>(from, row_step, column_step, t, spare); break;
      case 4: pack<4>(from, row_step, column_step, t, spare); break;
      default: pack<8>(from, row_step, column_step, t, spare); break;
    }
    return spare;
  }

  template <std::int64_t Size>
  static void pack(const std::byte* from, std::int64_t row_step, std::int64_t column_step, const tile t,
                   std::byte* to) {
    const auto copy = [&](std::int64_t row, std::int64_t column, std::int64_t count) {
      std::memcpy(to + (row * t.columns + column) * Size, from + (row * row_step + column * column_step) * Size,
                  static_cast<std::size_t>(count * Size));
    };
    if (column_step == 1) {
      for (std::int64_t row = 0; row < t.rows; ++row) copy(row, 0, t.columns);
    } else if (t.rows >= 8) {
      for (std::int64_t column = 0; column < t.columns; ++column) {
        for (std::int64_t row = 0; row < t.rows; ++row) copy(row, column, 1);
      }
    } else {
      for (std::int64_t row = 0; row < t.rows; ++row) {
        for (std::int64_t column = 0; column < t.columns; ++column) copy(row, column, 1);
      }
    }
  }

  const tensor_view& expected_;
  const tensor_view& actual_;
  const tiling& tiles_;
  const bound_test& test_;
  const kernel_set& kernels_;
  tally total_;
  roughness last_ = roughness::close;
  double worst_error_ = -1;
  tile worst_tile_;  // no rows once it has been searched
  // Left uninitialized: clearing them would cost more than a small comparison does.
  alignas(64) std::array<std::array<std::byte, block_size * 8>, 2> packed_;
  alignas(64) std::array<std::array<float, block_size>, 2> floats_;
  alignas(64) std::array<std::array<double, block_size>, 2> doubles_;
};

}  // namespace culprit::detail
