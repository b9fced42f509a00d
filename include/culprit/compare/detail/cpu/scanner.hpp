#pragma once

#include <culprit/compare/detail/cpu/block_scanner.hpp>
#include <culprit/compare/detail/cpu/tiling.hpp>
#include <utility>

// The kernels are written once, in the .inc files, and included for each instruction set. A block is first tried with
// the kernel that the block before it needed. One whose squares leave float32's range, or that has an element too near
// the tolerance, goes to double lanes and then to scalar code. Where the two layouts cross, one side is transposed in
// registers, a tile at a time.
namespace culprit::detail {

/// Tallies a run of tiles, and finds the first and the worst mismatch in them.
class scanner {
 public:
  /// `spare` has the room that the tiling asks for.
  scanner(const tensor_view& expected, const tensor_view& actual, const tiling& tiles, const bound_test& test,
          const kernel_set& kernels, std::byte* spare)
      : expected_(expected),
        actual_(actual),
        tiles_(tiles),
        test_(test),
        kernels_(kernels),
        spare_(spare),
        blocks_(test, kernels) {}

  tally run(std::int64_t from, std::int64_t to) && {
    for (std::int64_t n = from; n < to; ++n) scan_tile(tiles_[n]);
    settle_worst();
    return total_;
  }

 private:
  static constexpr double rounding = 1e-6;  // of an error in float lanes, generously

  void scan_tile(const tile& t) {
    tile_side e = side(expected_, &steps::expected, t), a = side(actual_, &steps::actual, t);
    if (t.rows * t.columns <= tiles_.block_elements()) return scan_block(t, e, a);
    tile_side& transposed = tiles_.transposes_actual() ? a : e;
    pack(kernels_, transposed, t.rows, t.columns, spare_);
    transposed = {spare_, transposed.type, t.columns, 1};
    // A long row is a block by itself, which needs no copy.
    const bool by_row = t.columns >= 512 && t.columns % block_step == 0 && e.column_step == 1 && a.column_step == 1;
    e.row_by_row = a.row_by_row = by_row;
    const std::int64_t rows = by_row ? 1 : tiles_.block_elements() / t.columns;
    for (std::int64_t row = 0; row < t.rows; row += rows)
      scan_block({place(t, row, 0), (std::min)(rows, t.rows - row), t.columns}, e.from_row(row), a.from_row(row));
  }

  void scan_block(const tile& t, const tile_side& e, const tile_side& a) {
    tally part;
    if (blocks_.scan(e, a, t.rows, t.columns, total_.max_rel, part)) return take(t, part);
    for (std::int64_t row = 0; row < t.rows; ++row) {
      for (std::int64_t column = 0; column < t.columns; ++column) {
        const steps at = place(t, row, column);
        part.add(load(expected_, at.expected), load(actual_, at.actual), at.index, test_);
      }
    }
    total_.merge(part);
  }

  void take(const tile& t, const tally& part) {
    total_.merge_sums(part, as_it_is{});
    if (part.mismatches == 0 && part.nonfinite_pairs == 0) return;
    total_.merge_counts(part, as_it_is{});
    if (part.mismatches == 0) return;
    if (t.start.index < total_.first) locate(t, total_.first, true);
    if (part.worst_error < worst_error_ * (1 - rounding)) return;
    // Only the block that holds the worst error is searched for it, and only at the end.
    const double error = blocks_.exact_worst_error(part);
    if (error < 0) {
      locate(t, nowhere, false);
    } else if (error > worst_error_) {
      worst_error_ = error;
      worst_block_ = t;
    } else if (error == worst_error_ && t.start.index < worst_bound()) {
      settle_worst();
      worst_block_ = t;
    }
  }

  [[nodiscard]] std::int64_t worst_bound() const {
    const std::int64_t settled = total_.worst_error >= worst_error_ ? total_.worst : nowhere;
    if (worst_block_.rows == 0) return settled;
    return (std::min)(settled, place(worst_block_, worst_block_.rows - 1, worst_block_.columns - 1).index);
  }

  /// The vector kernel says which pieces of the block are worth a look at each element.
  void settle_worst() {
    const tile t = std::exchange(worst_block_, {});
    for (std::int64_t row = 0; row < t.rows; ++row) {
      for (std::int64_t column = 0; column < t.columns; column += block_step) {
        const tile piece{place(t, row, column), 1, (std::min)(block_step, t.columns - column)};
        if (total_.worst_error >= worst_error_ && piece.start.index > total_.worst) break;
        tally part;
        if (piece.columns == block_step &&
            blocks_.scan(side(expected_, &steps::expected, piece), side(actual_, &steps::actual, piece), 1, block_step,
                         infinity, part) &&
            part.worst_error < worst_error_ * (1 - rounding))
          continue;
        locate(piece, nowhere, false);
      }
    }
  }

  /// Notes the mismatches of a block whose index is below `limit`.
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

  [[nodiscard]] tile_side side(const tensor_view& view, std::int64_t steps::* of, const tile& t) const {
    return {element_at(view, t.start.*of), view.type, tiles_.row_step().*of, tiles_.column_step().*of};
  }

  static number load(const tensor_view& view, std::int64_t offset) {
    return load_number(element_at(view, offset), view.type);
  }

  const tensor_view& expected_;
  const tensor_view& actual_;
  const tiling& tiles_;
  const bound_test& test_;
  const kernel_set& kernels_;
  std::byte* spare_;
  tally total_;
  double worst_error_ = -1;
  tile worst_block_;  // no rows once it has been searched
  block_scanner blocks_;
};

}  // namespace culprit::detail
