// Lists the kernels of the instruction set in whose namespace it is included.

template <class Stored, class Real>
constexpr dtype_kernels kernels_for() {
  constexpr bool is_lane_type = std::is_same_v<typename parts_stored<Stored>::type, Real>;
  dtype_kernels out{nullptr, nullptr, transpose<sizeof(Stored)>};
  // A single lane gains nothing from a scan for each dtype.
  if constexpr (is_lane_type || lanes<Real>::width > 1) out.scan = scan<Real, Stored>;
  if constexpr (!is_lane_type) out.widen = widen<Real, Stored>;
  return out;
}

inline constexpr kernel_set kernels{
    {kernels_for<bool_bits, float>(), kernels_for<std::int8_t, float>(), kernels_for<std::int16_t, float>(),
     kernels_for<std::int32_t, double>(), kernels_for<std::int64_t, double>(), kernels_for<std::uint8_t, float>(),
     kernels_for<std::uint16_t, float>(), kernels_for<std::uint32_t, double>(), kernels_for<std::uint64_t, double>(),
     kernels_for<e4m3_bits, float>(), kernels_for<e5m2_bits, float>(), kernels_for<half_bits, float>(),
     kernels_for<bfloat_bits, float>(), kernels_for<float, float>(), kernels_for<double, double>(),
     kernels_for<std::complex<float>, float>(), kernels_for<std::complex<double>, double>()},
    widen<double, float>,
    is_exact_error};
