#pragma once

#include <culprit/compare/detail/device/dense_scan.hpp>
#include <culprit/compare/detail/device/tiled_scan.hpp>
#include <optional>

// Dense tensors are read in packets of 16 bytes, strided ones in patches of 4 by 4, and the rest element by element.
// The same scans run on Thrust's host systems, which is how they are tested without a GPU.
namespace culprit::detail {

template <class Real>
std::optional<tally> if_in_range(const tally& t) {
  const auto holds = [](scaled_sum squares) { return is_safe_sum<Real>(squares, squares.value == 0); };
  if (holds(t.expected_squares) && holds(t.actual_squares) && is_safe_sum<Real>(t.error_squares, t.max_abs == 0))
    return t;
  return std::nullopt;
}

template <dtype Type, class System>
std::optional<tally> scan_packets(const System& system, const packet_stream& source, const bound_test& test) {
  if constexpr (is_complex(Type)) {
    return system.reduce(dense_complex_scan<Type>{source, test});
  } else {
    using real = std::conditional_t<fits_float(Type), float, double>;
    const tally total = system.reduce(dense_scan<Type, real>{source, screened_test<real>(test)});
    if (Type == dtype::int64 || Type == dtype::uint64)
      return held_integers_exactly(total) ? std::optional(total) : std::nullopt;
    // Masks of -3e38 are common enough for a second kernel.
    if constexpr (Type == dtype::float32 || Type == dtype::bfloat16) {
      if (!if_in_range<real>(total))
        return system.reduce(dense_scan<Type, double>{source, screened_test<double>(test)});
    }
    return if_in_range<real>(total);
  }
}

/// Tries the quickest scan that suits the layouts and dtypes, and a slower one if the values prove to be
/// out of its range. `system.reduce(scan)` runs one.
template <class System>
tally scan_on_device(const System& system, const tensor_view& expected, const tensor_view& actual,
                     const bound_test& test) {
  const memory_axes axes(expected, actual);
  const tile_walk walk(axes);
  const bool is_flat = axes.rows().extent == 1 && axes.columns().step == steps{1, 1, 1};
  const auto reads_as_floats = [](const tensor_view& view) {
    return fits_float(view.type) && starts_on(view, size_of(view.type));
  };
  std::optional<tally> total;
  if (!test.by_ulps && is_flat && expected.type == actual.type && starts_on(expected, 16) && starts_on(actual, 16)) {
    const packet_stream source{static_cast<const char*>(expected.data), static_cast<const char*>(actual.data),
                               static_cast<std::int64_t>(checked_bytes(expected.type, expected.shape))};
    [&]<std::size_t... Code>(std::index_sequence<Code...>) {
      constexpr std::array scans{&scan_packets<static_cast<dtype>(Code), System>...};
      total = scans[static_cast<std::size_t>(expected.type)](system, source, test);
    }(std::make_index_sequence<dtype_table.size()>());
  } else if (!test.by_ulps && reads_as_floats(expected) && reads_as_floats(actual)) {
    total = if_in_range<float>(system.reduce(tiled_scan{
        walk, {expected, walk, &steps::expected}, {actual, walk, &steps::actual}, screened_test<float>(test)}));
  }
  return total ? *total : system.reduce(exact_scan{walk, number_reader(expected), number_reader(actual), test});
}

}  // namespace culprit::detail
