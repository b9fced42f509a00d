#pragma once

#include <cstdint>
#include <culprit/compare/detail/device/lane_tally.hpp>
#include <culprit/compare/detail/device/tile_walk.hpp>

namespace culprit::detail {

inline bool starts_on(const tensor_view& view, std::size_t bytes) {
  return reinterpret_cast<std::uintptr_t>(view.data) % bytes == 0;
}

/// Reads the patches of one tensor as floats. Its dtype fits a float, and its elements are aligned.
class patch_reader {
 public:
  patch_reader(const tensor_view& view, const tile_walk& walk, std::int64_t steps::* side)
      : data_(static_cast<const char*>(view.data)), type_(view.type), size_(static_cast<int>(size_of(view.type))) {
    const memory_axes& axes = walk.axes();
    transposed_ = walk.is_square() && axes.rows().step.*side == 1 && axes.columns().step.*side != 1;
    inner_step_ = (transposed_ ? walk.run_step() : walk.column_step()).*side;
    outer_step_ = (transposed_ ? walk.column_step() : walk.run_step()).*side;
    in_vectors_ = inner_step_ == 1 && starts_on(view, 4 * size_of(type_));
    for (int i = 0; i < axes.rank; ++i) {
      if (i != (transposed_ ? 1 : 0)) in_vectors_ = in_vectors_ && axes.axes[i].step.*side % 4 == 0;
    }
  }

  /// Apart from `decode`, so that the loads of both tensors are under way before the first wait.
  CULPRIT_HOST_DEVICE void load(const tile_walk& walk, const patch& p, std::int64_t offset, packet (&out)[4]) const {
    switch (size_) {
      case 1: return load_as<1>(walk, p, offset, out);
      case 2: return load_as<2>(walk, p, offset, out);
      default: return load_as<4>(walk, p, offset, out);
    }
  }

  CULPRIT_HOST_DEVICE void decode(const packet (&from)[4], float (&out)[4][4]) const {
    switch (type_) {
      case dtype::boolean: decode_as<dtype::boolean>(from, out); break;
      case dtype::int8: decode_as<dtype::int8>(from, out); break;
      case dtype::int16: decode_as<dtype::int16>(from, out); break;
      case dtype::uint8: decode_as<dtype::uint8>(from, out); break;
      case dtype::uint16: decode_as<dtype::uint16>(from, out); break;
      case dtype::float8_e4m3: decode_as<dtype::float8_e4m3>(from, out); break;
      case dtype::float8_e5m2: decode_as<dtype::float8_e5m2>(from, out); break;
      case dtype::float16: decode_as<dtype::float16>(from, out); break;
      case dtype::bfloat16: decode_as<dtype::bfloat16>(from, out); break;
      default: decode_as<dtype::float32>(from, out); break;
    }
    if (!transposed_) return;
    CULPRIT_UNROLL
    for (int i = 0; i < 16; ++i) {
      if (i / 4 >= i % 4) continue;
      const float kept = out[i / 4][i % 4];
      out[i / 4][i % 4] = out[i % 4][i / 4];
      out[i % 4][i / 4] = kept;
    }
  }

 private:
  template <int Size>
  CULPRIT_HOST_DEVICE void load_as(const tile_walk& walk, const patch& p, std::int64_t offset, packet (&out)[4]) const {
    if (in_vectors_ && walk.holds(p, 3, 3)) {
      CULPRIT_UNROLL
      for (int i = 0; i < 4; ++i) out[i] = load_packet<4 * Size>(data_ + (offset + i * outer_step_) * Size);
      return;
    }
    CULPRIT_UNROLL
    for (int i = 0; i < 4; ++i) {
      out[i] = {};
      CULPRIT_UNROLL
      for (int j = 0; j < 4; ++j) {
        if (!walk.holds(p, transposed_ ? j : i, transposed_ ? i : j)) continue;
        const packet one = load_packet<Size>(data_ + (offset + i * outer_step_ + j * inner_step_) * Size);
        out[i].words[j * Size / 4] |= one.words[0] << (j * Size % 4 * 8);
      }
    }
  }

  template <dtype Type>
  CULPRIT_HOST_DEVICE static void decode_as(const packet (&from)[4], float (&out)[4][4]) {
    CULPRIT_UNROLL
    for (int i = 0; i < 16; ++i) out[i / 4][i % 4] = element_of<Type>(from[i / 4], i % 4);
  }

  const char* data_;
  dtype type_;
  int size_;
  bool transposed_, in_vectors_;
  std::int64_t inner_step_, outer_step_;
};

/// Any layouts, and any two dtypes that fit a float.
struct tiled_scan {
  static constexpr int threads = 512;

  tile_walk source;
  patch_reader expected, actual;
  screened_test<float> test;

  CULPRIT_HOST_DEVICE tally operator()(std::int64_t first, std::int64_t last, std::int64_t step,
                                       rare_counts& counts) const {
    lane_tally<float, value_range::wide> out(counts);
    for (std::int64_t unit = first; unit < last; unit += step) {
      const patch p = source[unit];
      if (!source.holds(p, 0, 0)) continue;
      packet stored_e[4], stored_a[4];
      expected.load(source, p, p.start.expected, stored_e);
      actual.load(source, p, p.start.actual, stored_a);
      float e[4][4], a[4][4];
      expected.decode(stored_e, e);
      actual.decode(stored_a, a);
      CULPRIT_UNROLL
      for (int run = 0; run < 4; ++run)
        out.add(e[run], a[run], p.start.index + run * source.run_step().index, source.column_step().index, test);
    }
    return out.result();
  }
};

/// Reads one element of any dtype, at any address.
class number_reader {
 public:
  explicit number_reader(const tensor_view& view)
      : data_(static_cast<const char*>(view.data)),
        type_(view.type),
        size_(static_cast<int>(size_of(view.type))),
        aligned_(starts_on(view, size_of(view.type))) {}

  CULPRIT_HOST_DEVICE number operator[](std::int64_t offset) const {
    const char* at = data_ + offset * size_;
    packet stored;
    switch (aligned_ ? size_ : 0) {
      case 2: stored = load_packet<2>(at); break;
      case 4: stored = load_packet<4>(at); break;
      case 8: stored = load_packet<8>(at); break;
      case 16: stored = load_packet<16>(at); break;
      default: stored = load_bytes(at, size_); break;
    }
    return load_number(stored.words, type_);
  }

 private:
  const char* data_;
  dtype type_;
  int size_;
  bool aligned_;
};

/// Any layouts, dtypes, test and values, one element at a time.
struct exact_scan {
  static constexpr int threads = 512;

  tile_walk source;
  number_reader expected, actual;
  bound_test test;

  CULPRIT_HOST_DEVICE tally operator()(std::int64_t first, std::int64_t last, std::int64_t step, rare_counts&) const {
    tally out;
    for (std::int64_t unit = first; unit < last; unit += step) {
      const patch p = source[unit];
      CULPRIT_ROLLED
      for (int i = 0; i < 16; ++i) {
        if (!source.holds(p, i / 4, i % 4)) continue;
        const steps at = p.start + source.run_step() * (i / 4) + source.column_step() * (i % 4);
        out.add(expected[at.expected], actual[at.actual], at.index, test);
      }
    }
    return out;
  }
};

}  // namespace culprit::detail
