// The vector kernels, written once. Each instruction set includes this file in its own namespace,
// after defining `lanes<float>`, `lanes<double>` and CULPRIT_TARGET. A template could not do it:
// a function's target cannot depend on a template parameter.

template <class L>
struct running_sums {
  using vector = typename L::vector;

  vector error_squares{}, expected_squares{}, actual_squares{}, products{}, max_abs{}, max_rel{};

  CULPRIT_TARGET void add(vector e, vector a, vector error, vector scale) {
    error_squares = L::fma(error, error, error_squares);
    expected_squares = L::fma(e, e, expected_squares);
    actual_squares = L::fma(a, a, actual_squares);
    products = L::fma(e, a, products);
    max_abs = L::max(error, max_abs);
    max_rel = L::max(L::divide(error, scale), max_rel);  // 0/0 loses to the second operand
  }

  CULPRIT_TARGET void write(tally& out) const {
    out.error_squares = {L::sum(error_squares)};
    out.expected_squares = {L::sum(expected_squares)};
    out.actual_squares = {L::sum(actual_squares)};
    out.products = {L::sum(products)};
    out.max_abs = L::largest(max_abs);
    out.max_rel = L::largest(max_rel);
  }
};

template <class Stored>
CULPRIT_TARGET inline void prefetch_past(const block& in, std::int64_t i) {
  // An integer sum, because a pointer may not go past its array even though a prefetch may.
  const std::uintptr_t ahead = static_cast<std::uintptr_t>(i) * sizeof(Stored) + prefetch_distance;
  for (const std::byte* base : {in.expected, in.actual}) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(base) + ahead));
  }
}

/// Bets that every element is finite and close. False if the bet is lost.
template <class Real, class Stored>
CULPRIT_TARGET bool scan_quickly(const block& in, const element_test& test, tally& out) {
  using L = lanes<Real>;
  const tolerance_band<Real> band(test);
  const auto minus_rtol = L::splat(-band.inner_rtol);
  running_sums<L> sums;
  typename L::vector excess{};
  for (std::int64_t i = 0; i < in.count; i += L::width) {
    prefetch_past<Stored>(in, i);
    const auto e = L::load(in.expected + i * std::int64_t{sizeof(Stored)}, Stored{});
    const auto a = L::load(in.actual + i * std::int64_t{sizeof(Stored)}, Stored{});
    const auto error = L::abs(L::subtract(a, e));
    const auto scale = L::abs(e);
    excess = L::max(L::fma(minus_rtol, scale, error), excess);
    sums.add(e, a, error, scale);
  }
  sums.write(out);
  return L::largest(excess) <= double{band.inner_atol} && is_safe_sum<Real>(out.expected_squares, false) &&
         is_safe_sum<Real>(out.actual_squares, false) && is_safe_sum<Real>(out.error_squares, out.max_abs == 0);
}

/// Has no branch on the data, so a block full of mismatches or NaN costs the same as any other.
template <class Real, class Stored>
CULPRIT_TARGET block_state scan_carefully(const block& in, const element_test& test, tally& out) {
  using L = lanes<Real>;
  const tolerance_band<Real> band(test);
  const auto endless = L::splat(std::numeric_limits<Real>::infinity());
  const auto inner_rtol = L::splat(band.inner_rtol), inner_atol = L::splat(band.inner_atol);
  const auto outer_rtol = L::splat(band.outer_rtol), outer_atol = L::splat(band.outer_atol);
  const auto by_actual = L::all_if(test.relative_to_actual);
  running_sums<L> sums;
  typename L::vector worst{}, any_expected{}, any_actual{};
  typename L::counter finite{}, finite_e{}, finite_a{}, nan_e{}, nan_a{}, equal{}, nan_both{}, maybe_off{}, off{};
  for (std::int64_t i = 0; i < in.count; i += L::width) {
    prefetch_past<Stored>(in, i);
    const auto raw_e = L::load(in.expected + i * std::int64_t{sizeof(Stored)}, Stored{});
    const auto raw_a = L::load(in.actual + i * std::int64_t{sizeof(Stored)}, Stored{});
    const auto e_is_finite = L::less(L::abs(raw_e), endless), a_is_finite = L::less(L::abs(raw_a), endless);
    const auto e_is_nan = L::is_nan(raw_e), a_is_nan = L::is_nan(raw_a);
    const auto both_finite = L::both(e_is_finite, a_is_finite);
    L::count(finite_e, e_is_finite);
    L::count(finite_a, a_is_finite);
    L::count(finite, both_finite);
    L::count(nan_e, e_is_nan);
    L::count(nan_a, a_is_nan);
    L::count(nan_both, L::both(e_is_nan, a_is_nan));
    L::count(equal, L::only_first(L::equal(raw_e, raw_a), both_finite));

    const auto e = L::keep(both_finite, raw_e), a = L::keep(both_finite, raw_a);
    const auto error = L::abs(L::subtract(a, e));
    const auto size_e = L::abs(e), size_a = L::abs(a);
    const auto scale = L::choose(by_actual, size_a, size_e);
    const auto is_off = L::less(L::fma(outer_rtol, scale, outer_atol), error);
    L::count(off, is_off);
    L::count(maybe_off, L::less(L::fma(inner_rtol, scale, inner_atol), error));
    worst = L::max(L::keep(is_off, error), worst);
    any_expected = L::max(size_e, any_expected);
    any_actual = L::max(size_a, any_actual);
    sums.add(e, a, error, size_e);
  }
  sums.write(out);
  out.nonfinite_pairs = in.count - L::total(finite);
  out.expected_nans = L::total(nan_e);
  out.actual_nans = L::total(nan_a);
  out.expected_infinities = in.count - L::total(finite_e) - out.expected_nans;
  out.actual_infinities = in.count - L::total(finite_a) - out.actual_nans;
  out.nonfinite_mismatches = out.nonfinite_pairs - L::total(equal) - (test.equal_nan ? L::total(nan_both) : 0);
  out.mismatches = L::total(off) + out.nonfinite_mismatches;
  out.worst_error = out.nonfinite_mismatches > 0 ? infinity : L::largest(worst);

  const bool no_expected = L::largest(any_expected) == 0, no_actual = L::largest(any_actual) == 0;
  if (L::total(off) != L::total(maybe_off) || !is_safe_sum<Real>(out.expected_squares, no_expected) ||
      !is_safe_sum<Real>(out.actual_squares, no_actual) || !is_safe_sum<Real>(out.error_squares, out.max_abs == 0)) {
    return block_state::undecided;
  }
  return out.mismatches + out.nonfinite_pairs > 0 || no_expected || no_actual ? block_state::dirty : block_state::clean;
}

template <class Real, class Stored>
CULPRIT_TARGET block_state scan_as(const block& in, const element_test& test, bool expect_clean, tally& out) {
  if (expect_clean && !test.relative_to_actual && scan_quickly<Real, Stored>(in, test, out)) return block_state::clean;
  return scan_carefully<Real, Stored>(in, test, out);
}

CULPRIT_TARGET inline block_state scan(const block& in, dtype type, const element_test& test, bool expect_clean,
                                       tally& out) {
  switch (type) {
    case dtype::float16: return scan_as<float, half_bits>(in, test, expect_clean, out);
    case dtype::bfloat16: return scan_as<float, bfloat_bits>(in, test, expect_clean, out);
    case dtype::float32: return scan_as<float, float>(in, test, expect_clean, out);
    case dtype::float64: return scan_as<double, double>(in, test, expect_clean, out);
    default: return block_state::undecided;
  }
}

template <class Stored, class Real>
CULPRIT_TARGET bool widen_as(const std::byte* __restrict from, std::int64_t count, Real* __restrict to) {
  if constexpr (sizeof(Stored) > sizeof(Real) ||
                (std::is_integral_v<Stored> && sizeof(Stored) == 4 && sizeof(Real) == 4)) {
    return false;
  } else {
    std::uint64_t high_bits = 0;
    // The fixed inner count lets a plain -O2 build vectorize this.
    for (std::int64_t start = 0; start < count; start += block_step) {
      for (std::int64_t i = 0; i < block_step; ++i) {
        const auto x = load_unaligned<Stored>(from + (start + i) * std::int64_t{sizeof(Stored)});
        to[start + i] = static_cast<Real>(decode(x));
        if constexpr (std::is_integral_v<Stored> && sizeof(Stored) == 8) {
          high_bits |= static_cast<std::uint64_t>(x) + (std::is_signed_v<Stored> ? std::uint64_t{1} << 52U : 0);
        }
      }
    }
    return high_bits >> 53U == 0;
  }
}

template <class Real>
CULPRIT_TARGET bool widen(const std::byte* from, dtype type, std::int64_t count, Real* to) {
  switch (type) {
    case dtype::boolean: return widen_as<bool_bits>(from, count, to);
    case dtype::int8: return widen_as<std::int8_t>(from, count, to);
    case dtype::int16: return widen_as<std::int16_t>(from, count, to);
    case dtype::int32: return widen_as<std::int32_t>(from, count, to);
    case dtype::int64: return widen_as<std::int64_t>(from, count, to);
    case dtype::uint8: return widen_as<std::uint8_t>(from, count, to);
    case dtype::uint16: return widen_as<std::uint16_t>(from, count, to);
    case dtype::uint32: return widen_as<std::uint32_t>(from, count, to);
    case dtype::uint64: return widen_as<std::uint64_t>(from, count, to);
    case dtype::float8_e4m3: return widen_as<e4m3_bits>(from, count, to);
    case dtype::float8_e5m2: return widen_as<e5m2_bits>(from, count, to);
    case dtype::float16: return widen_as<half_bits>(from, count, to);
    case dtype::bfloat16: return widen_as<bfloat_bits>(from, count, to);
    case dtype::float32: return widen_as<float>(from, count, to);
    case dtype::float64: return widen_as<double>(from, count, to);
    default: return false;
  }
}

inline constexpr kernel_set kernels{scan, widen<float>, widen<double>};
