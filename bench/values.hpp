#pragma once

#include <cmath>
#include <cstring>
#include <culprit/tensor/convert.hpp>
#include <random>
#include <vector>

// The tensors that both comparison benchmarks use.
namespace bench {

enum class likeness : std::uint8_t { same, close, different, nan };

/// Seeded normal values, repeated to fill the tensor. *Close* floats are the next value of their dtype in
/// about half of all places; close integers are equal.
inline culprit::buffer filled(culprit::dtype type, std::size_t bytes, likeness kind) {
  std::mt19937 random(1);
  std::normal_distribution<double> normal(0, 5);
  const double half_step = is_floating(type) ? std::ldexp(0.7, -culprit::detail::facts(type).digits) : 0;
  const auto next = [&] {
    const double x = normal(random);
    switch (kind) {
      case likeness::same: return x;
      case likeness::close: return x + x * half_step;
      case likeness::different: return 1.5 * x + 1;
      default: return std::nan("");
    }
  };
  std::vector<std::complex<double>> pattern(65521);
  for (auto& x : pattern) x = {next(), is_complex(type) ? next() : 0};
  const culprit::buffer piece = culprit::convert(pattern, type);
  culprit::buffer out(type, {static_cast<std::int64_t>(bytes / size_of(type))});
  for (std::size_t at = 0; at < bytes; at += piece.size_bytes())
    std::memcpy(out.data() + at, piece.data(), std::min(piece.size_bytes(), bytes - at));
  return out;
}

/// A shape with other strides than row-major ones.
struct layout {
  culprit::dims shape, strides;

  /// A square, stored by columns.
  static layout transposed(std::size_t elements) {
    const auto side = static_cast<std::int64_t>(std::sqrt(static_cast<double>(elements)));
    return {{side, side}, {1, side}};
  }

  /// Images of 56 by 56 with 64 channels, stored with the channels last. Empty if one does not fit.
  static layout nhwc(std::size_t elements) {
    constexpr std::int64_t channels = 64, side = 56, image = channels * side * side;
    return {{static_cast<std::int64_t>(elements) / image, channels, side, side}, {image, 1, side * channels, channels}};
  }

  /// The first elements of `values`, stored in this layout.
  [[nodiscard]] culprit::buffer stored(const culprit::buffer& values) const {
    culprit::buffer out(values.type(), shape);
    const std::size_t size = size_of(values.type());
    const std::size_t last = shape.size() - 1;
    const auto width = static_cast<std::size_t>(shape[last]), step = static_cast<std::size_t>(strides[last]);
    // In strips, or the square takes longer to store than to measure.
    for (std::size_t strip = 0; strip < width; strip += 64) {
      for (std::size_t row = 0, count = out.size(); row < count; row += width) {
        const auto at =
            static_cast<std::size_t>(culprit::detail::offset_of(static_cast<std::int64_t>(row), shape, strides));
        for (std::size_t i = strip; i < std::min(width, strip + 64); ++i)
          std::memcpy(out.data() + (at + i * step) * size, values.data() + (row + i) * size, size);
      }
    }
    return out;
  }
};

}  // namespace bench
