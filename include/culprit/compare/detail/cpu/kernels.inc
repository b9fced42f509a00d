// The vector kernels, written once. Each instruction set includes this file in its own namespace,
// after defining `lanes<float>`, `lanes<double>` and CULPRIT_TARGET. A template could not do it:
// a function's target cannot depend on a template parameter.

template <class L>
struct running_sums {
  using vector = typename L::vector;

  vector error_squares{}, expected_squares{}, actual_squares{}, products{}, max_abs{};

  CULPRIT_TARGET void add(vector e, vector a, vector error) {
    error_squares = L::fma(error, error, error_squares);
    expected_squares = L::fma(e, e, expected_squares);
    actual_squares = L::fma(a, a, actual_squares);
    products = L::fma(e, a, products);
    max_abs = L::max(error, max_abs);
  }

  CULPRIT_TARGET void write(tally& out) const {
    out.error_squares = {L::sum(error_squares)};
    out.expected_squares = {L::sum(expected_squares)};
    out.actual_squares = {L::sum(actual_squares)};
    out.products = {L::sum(products)};
    out.max_abs = L::largest(max_abs);
  }
};

template <class Real, class Stored>
CULPRIT_TARGET double largest_relative_error(const block& in) {
  using L = lanes<Real>;
  const auto endless = L::splat(std::numeric_limits<Real>::infinity());
  typename L::vector largest{};
  for (std::int64_t i = 0; i < in.count; i += L::width) {
    const auto e = L::load(in.expected + i * std::int64_t{sizeof(Stored)}, Stored{});
    const auto error = L::abs(L::subtract(L::load(in.actual + i * std::int64_t{sizeof(Stored)}, Stored{}), e));
    // A NaN, as from 0/0, loses to the second operand.
    largest = L::max(L::divide(L::keep(L::less(error, endless), error), L::abs(e)), largest);
  }
  return L::largest(largest);
}

/// Counts NaN and infinities, and zeroes both sides wherever either has one.
template <class L>
struct nonfinite_census {
  using vector = typename L::vector;

  typename L::counter nan_e{}, nan_a{}, nan_either{}, infinite_e{}, infinite_a{}, infinite_only{}, same_infinity{};

  /// False if no finite pair is left.
  CULPRIT_TARGET bool take(vector& e, vector& a, vector endless) {
    const auto e_is_infinite = L::equal(L::abs(e), endless), a_is_infinite = L::equal(L::abs(a), endless);
    auto skipped = L::unordered(e, a);
    L::count(nan_e, L::unordered(e, e));
    L::count(nan_a, L::unordered(a, a));
    L::count(nan_either, skipped);
    if (const auto infinite = L::either(e_is_infinite, a_is_infinite); L::any(infinite)) {
      L::count(infinite_e, e_is_infinite);
      L::count(infinite_a, a_is_infinite);
      L::count(infinite_only, L::only_first(infinite, skipped));
      L::count(same_infinity, L::both(infinite, L::equal(e, a)));
      skipped = L::either(skipped, infinite);
    }
    const auto finite = L::only_first(L::all_if(true), skipped);
    e = L::keep(finite, e);
    a = L::keep(finite, a);
    return L::any(finite);
  }

  CULPRIT_TARGET void write(bool equal_nan, tally& out) const {
    out.expected_nans = L::total(nan_e);
    out.actual_nans = L::total(nan_a);
    out.expected_infinities = L::total(infinite_e);
    out.actual_infinities = L::total(infinite_a);
    out.nonfinite_pairs = L::total(nan_either) + L::total(infinite_only);
    const std::int64_t nan_both = out.expected_nans + out.actual_nans - L::total(nan_either);
    out.nonfinite_mismatches = out.nonfinite_pairs - L::total(same_infinity) - (equal_nan ? nan_both : 0);
  }
};

/// Bets that the block is no rougher than `Bet`, and does only the work that this leaves. Gives how
/// rough the block proved; beyond the bet, `out` is not to be used.
template <class Real, class Stored, roughness Bet>
CULPRIT_TARGET roughness scan_betting(const block in, const element_test& test, tally& out) {
  using L = lanes<Real>;
  const tolerance_band<Real> band(test);
  const auto inner_rtol = L::splat(band.inner_rtol), inner_atol = L::splat(band.inner_atol);
  const auto outer_rtol = L::splat(band.outer_rtol), outer_atol = L::splat(band.outer_atol);
  const auto minus_rtol = L::splat(-band.inner_rtol);
  // Division is slow, so relative errors are only checked against the record, which few blocks break.
  const auto minus_record = L::splat(-tolerance_band<Real>::scaled(in.max_rel_so_far, 0.5));
  const auto endless = L::splat(std::numeric_limits<Real>::infinity());
  const auto by_actual = L::all_if(test.relative_to_actual);
  running_sums<L> sums;
  nonfinite_census<L> census;
  typename L::vector over_record{}, excess{}, worst{}, any_expected{}, any_actual{};
  typename L::counter maybe_off{}, off{};
  for (std::int64_t i = 0; i < in.count; i += L::width) {
    prefetch_past(in.expected + i * std::int64_t{sizeof(Stored)});
    prefetch_past(in.actual + i * std::int64_t{sizeof(Stored)});
    auto e = L::load(in.expected + i * std::int64_t{sizeof(Stored)}, Stored{});
    auto a = L::load(in.actual + i * std::int64_t{sizeof(Stored)}, Stored{});
    if constexpr (Bet == roughness::anything) {
      if (!census.take(e, a, endless)) continue;
    }
    const auto error = L::abs(L::subtract(a, e));
    auto scale = L::abs(e);
    sums.add(e, a, error);
    over_record = L::max(L::fma(minus_record, scale, error), over_record);
    if constexpr (Bet == roughness::anything) {
      any_expected = L::max(scale, any_expected);
      any_actual = L::max(L::abs(a), any_actual);
      scale = L::choose(by_actual, L::abs(a), scale);
    }
    if constexpr (Bet == roughness::close) {
      excess = L::max(L::fma(minus_rtol, scale, error), excess);
    } else {
      const auto is_off = L::less(L::fma(outer_rtol, scale, outer_atol), error);
      L::count(off, is_off);
      L::count(maybe_off, L::less(L::fma(inner_rtol, scale, inner_atol), error));
      worst = L::max(L::keep(is_off, error), worst);
    }
  }
  sums.write(out);

  const bool no_expected = Bet == roughness::anything && L::largest(any_expected) == 0;
  const bool no_actual = Bet == roughness::anything && L::largest(any_actual) == 0;
  if (!is_safe_sum<Real>(out.expected_squares, no_expected) || !is_safe_sum<Real>(out.actual_squares, no_actual) ||
      !is_safe_sum<Real>(out.error_squares, out.max_abs == 0)) {
    return Bet == roughness::anything ? roughness::undecided : roughness::anything;
  }
  if (L::largest(over_record) > 0 && in.max_rel_so_far < infinity)
    out.max_rel = largest_relative_error<Real, Stored>(in);
  if constexpr (Bet == roughness::close) {
    return L::largest(excess) <= double{band.inner_atol} ? roughness::close : roughness::finite;
  } else {
    if (L::total(off) != L::total(maybe_off)) return roughness::undecided;
    if constexpr (Bet == roughness::anything) census.write(test.equal_nan, out);
    out.mismatches = L::total(off) + out.nonfinite_mismatches;
    out.worst_error = out.nonfinite_mismatches > 0 ? infinity : L::largest(worst);
    if (out.nonfinite_pairs > 0 || no_expected || no_actual) return roughness::anything;
    return out.mismatches > 0 ? roughness::finite : roughness::close;
  }
}

template <class Real, class Stored>
CULPRIT_TARGET roughness scan_as(const block& in, const element_test& test, roughness bet, tally& out) {
  if (test.relative_to_actual) bet = roughness::anything;
  if (bet == roughness::close) {
    bet = scan_betting<Real, Stored, roughness::close>(in, test, out);
    if (bet == roughness::close) return bet;
  }
  if (bet == roughness::finite) {
    bet = scan_betting<Real, Stored, roughness::finite>(in, test, out);
    if (bet != roughness::anything) return bet;
  }
  return scan_betting<Real, Stored, roughness::anything>(in, test, out);
}

CULPRIT_TARGET inline roughness scan(const block& in, dtype type, const element_test& test, roughness bet, tally& out) {
  switch (type) {
    case dtype::float16: return scan_as<float, half_bits>(in, test, bet, out);
    case dtype::bfloat16: return scan_as<float, bfloat_bits>(in, test, bet, out);
    case dtype::float32: return scan_as<float, float>(in, test, bet, out);
    case dtype::float64: return scan_as<double, double>(in, test, bet, out);
    default: return roughness::undecided;
  }
}

/// float8 goes by way of float16, for which there is an instruction.
template <class Stored>
CULPRIT_TARGET bool widen_float8(const std::byte* __restrict from, std::int64_t count, float* __restrict to) {
  using L = lanes<float>;
  std::array<std::uint16_t, block_size> halves;
  for (std::int64_t start = 0; start < count; start += block_step) {
    for (std::int64_t i = 0; i < block_step; ++i) {
      halves[static_cast<std::size_t>(start + i)] = as_half(load_unaligned<Stored>(from + start + i));
    }
  }
  constexpr float scale = std::is_same_v<Stored, e4m3_bits> ? 256 : 1;
  for (std::int64_t i = 0; i < count; i += L::width) {
    const auto x = L::load(reinterpret_cast<const std::byte*>(halves.data() + i), half_bits{});
    L::store(to + i, L::divide(x, L::splat(1 / scale)));
  }
  return true;
}

template <class Stored, class Real>
CULPRIT_TARGET bool widen_as(const std::byte* __restrict from, std::int64_t count, Real* __restrict to) {
  if constexpr (sizeof(Stored) > sizeof(Real) ||
                (std::is_integral_v<Stored> && sizeof(Stored) == 4 && sizeof(Real) == 4)) {
    return false;
  } else if constexpr (sizeof(Real) == 4 && requires { as_half(Stored{}); }) {
    return widen_float8<Stored>(from, count, to);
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
