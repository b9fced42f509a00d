// The vector scans, written once. Each instruction set includes this file in its own namespace, after
// defining `lanes<float>`, `lanes<double>`, `bytes` and CULPRIT_TARGET. A template could not do it: a
// function's target cannot depend on a template parameter.

/// An element in each lane. A complex one has its parts in two vectors.
template <class Real, class Stored>
struct elements {
  using L = lanes<Real>;
  using vector = typename L::vector;
  using mask = typename L::mask;
  using part = typename parts_stored<Stored>::type;
  static constexpr bool is_complex = parts_stored<Stored>::count == 2;
  static constexpr std::int64_t size = sizeof(Stored);

  vector real, imag;  // `imag` is not read unless the element is complex

  CULPRIT_TARGET static elements load(const std::byte* data, std::int64_t index) {
    const vector first = L::load(data + index * size, part{});
    if constexpr (!is_complex) return {first, first};
    const vector second = L::load(data + index * size + L::width * size / 2, part{});
    return {L::evens(first, second), L::odds(first, second)};
  }

  [[gnu::always_inline]] static void prefetch(const block& in, std::int64_t index) {
    for (std::int64_t line = 0; line < L::width * size; line += 64) {
      prefetch_past(in.expected + index * size, in.expected_ahead + line);
      prefetch_past(in.actual + index * size, in.actual_ahead + line);
    }
  }

  CULPRIT_TARGET elements minus(const elements& other) const {
    return {L::subtract(real, other.real), L::subtract(imag, other.imag)};
  }

  /// `underflowed` gains the lanes in which the result is not to be trusted.
  CULPRIT_TARGET vector magnitude(mask& underflowed) const {
    if constexpr (!is_complex) return L::abs(real);
    const vector norm = L::norm(real, imag),
                 smallest = L::splat(static_cast<Real>(sizeof(Real) == 4 ? 0x1p-100 : 0x1p-800));
    const mask is_zero = equals({L::splat(0), L::splat(0)});
    underflowed = L::either(underflowed, L::only_first(L::less(norm, smallest), is_zero));
    return L::sqrt(norm);
  }

  CULPRIT_TARGET vector add_product(const elements& other, vector sum) const {
    return L::fma(real, other.real, is_complex ? L::fma(imag, other.imag, sum) : sum);
  }

  CULPRIT_TARGET mask equals(const elements& other) const {
    return is_complex ? L::both(L::equal(real, other.real), L::equal(imag, other.imag)) : L::equal(real, other.real);
  }
  CULPRIT_TARGET mask is_nan() const { return L::unordered(real, is_complex ? imag : real); }
  CULPRIT_TARGET mask is_infinite(vector endless) const {
    if constexpr (!is_complex) return L::equal(L::abs(real), endless);
    return L::only_first(L::either(L::equal(L::abs(real), endless), L::equal(L::abs(imag), endless)), is_nan());
  }
  CULPRIT_TARGET elements kept(mask where) const { return {L::keep(where, real), L::keep(where, imag)}; }
};

template <class L>
struct running_sums {
  using vector = typename L::vector;

  vector error_squares{}, expected_squares{}, actual_squares{}, products{}, max_abs{};

  template <class Elements>
  CULPRIT_TARGET void add(const Elements& e, const Elements& a, vector error) {
    error_squares = L::fma(error, error, error_squares);
    expected_squares = e.add_product(e, expected_squares);
    actual_squares = a.add_product(a, actual_squares);
    products = e.add_product(a, products);
    max_abs = L::larger(error, max_abs);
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
  using E = elements<Real, Stored>;
  const auto endless = L::splat(std::numeric_limits<Real>::infinity());
  typename L::vector largest{};
  typename L::mask ignored{};
  for (std::int64_t i = 0; i < in.count; i += L::width) {
    const E e = E::load(in.expected, i);
    const auto error = E::load(in.actual, i).minus(e).magnitude(ignored);
    // A NaN, as from 0/0, loses to the second operand.
    largest = L::larger(L::divide(L::keep(L::less(error, endless), error), e.magnitude(ignored)), largest);
  }
  return L::largest(largest);
}

/// Whether every pair of floats whose difference comes out as `error` differs by just that.
CULPRIT_TARGET inline bool is_exact_error(const block& in, float error) {
  using L = lanes<float>;
  L::mask rounded{};
  for (std::int64_t at = 0; at < in.count * 4; at += L::width * 4) {
    const auto e = L::load(in.expected + at, float{}), a = L::load(in.actual + at, float{});
    const auto difference = L::subtract(a, e);
    // Taking the larger operand out again is exact, and gives the other only if nothing was rounded.
    const auto exact = L::both(L::equal(L::subtract(a, difference), e), L::equal(e + difference, a));
    rounded = L::either(rounded, L::only_first(L::equal(L::abs(difference), L::splat(error)), exact));
  }
  return !L::any(rounded);
}

/// Counts NaN and infinities, and zeroes both sides wherever either has one.
template <class L>
struct nonfinite_census {
  typename L::counter nan_e{}, nan_a{}, nan_either{}, infinite_e{}, infinite_a{}, infinite_only{}, same_infinity{};

  /// False if no finite pair is left.
  template <class Elements>
  CULPRIT_TARGET bool take(Elements& e, Elements& a, typename L::vector endless) {
    const auto e_is_infinite = e.is_infinite(endless), a_is_infinite = a.is_infinite(endless);
    auto skipped = Elements::is_complex ? L::either(e.is_nan(), a.is_nan()) : L::unordered(e.real, a.real);
    L::count(nan_e, e.is_nan());
    L::count(nan_a, a.is_nan());
    L::count(nan_either, skipped);
    if (const auto infinite = L::either(e_is_infinite, a_is_infinite); L::any(infinite)) {
      L::count(infinite_e, e_is_infinite);
      L::count(infinite_a, a_is_infinite);
      L::count(infinite_only, L::only_first(infinite, skipped));
      L::count(same_infinity, L::both(infinite, e.equals(a)));
      skipped = L::either(skipped, infinite);
    }
    const auto finite = L::only_first(L::all_if(true), skipped);
    e = e.kept(finite);
    a = a.kept(finite);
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

/// Bets that the two sides have the same bits, which leaves one sum to take. False if it loses.
template <class Real, class Stored>
CULPRIT_TARGET bool scan_equal(const block in, tally& out) {
  using L = lanes<Real>;
  using part = typename parts_stored<Stored>::type;
  constexpr std::int64_t size = sizeof(part), step = std::max<std::int64_t>(64, 4 * L::width * size);
  // Four sums, so that no addition waits for the last.
  typename L::vector squares[4]{};
  bytes::vector any_bits{};
  for (std::int64_t at = 0; at < in.count * std::int64_t{sizeof(Stored)}; at += step) {
    bytes::vector difference{};
    CULPRIT_CPU_UNROLL
    for (std::int64_t i = 0; i < step; i += sizeof difference) {
      if (i % 64 == 0) {
        prefetch_past(in.expected + at + i, in.expected_ahead);
        prefetch_past(in.actual + at + i, in.actual_ahead);
      }
      any_bits |= bytes::load(in.expected + at + i);
      difference |= bytes::load(in.expected + at + i) ^ bytes::load(in.actual + at + i);
    }
    if (bytes::any(difference)) return false;
    CULPRIT_CPU_UNROLL
    for (std::int64_t i = 0; i < step / size / L::width; ++i) {
      const auto e = L::load(in.expected + at + i * L::width * size, part{});
      squares[i % 4] = L::fma(e, e, squares[i % 4]);
    }
  }
  const scaled_sum total{L::sum((squares[0] + squares[1]) + (squares[2] + squares[3]))};
  out.expected_squares = out.actual_squares = out.products = total;
  return is_safe_sum<Real>(total, !bytes::any(any_bits));
}

/// Integers have no tolerance and no NaN, and the lanes subtract them exactly.
template <class Real, class Stored>
CULPRIT_TARGET roughness scan_integers(const block in, tally& out) {
  using L = lanes<Real>;
  using E = elements<Real, Stored>;
  const auto minus_record = L::splat(-nudged<Real>(in.max_rel_so_far, 0.5));
  running_sums<L> sums;
  typename L::vector over_record{};
  typename L::counter off{};
  for (std::int64_t i = 0; i < in.count; i += L::width) {
    E::prefetch(in, i);
    const E e = E::load(in.expected, i), a = E::load(in.actual, i);
    const auto error = L::abs(L::subtract(a.real, e.real));
    sums.add(e, a, error);
    over_record = L::larger(L::fma(minus_record, L::abs(e.real), error), over_record);
    L::count(off, L::less(L::splat(0), error));
  }
  sums.write(out);
  if (!held_integers_exactly(out)) return roughness::undecided;
  if (L::largest(over_record) > 0 && in.max_rel_so_far < infinity)
    out.max_rel = largest_relative_error<Real, Stored>(in);
  out.mismatches = L::total(off);
  out.worst_error = out.max_abs;
  return out.mismatches > 0 ? roughness::finite : roughness::equal;
}

/// Bets that the block is no rougher than `Bet`, and does only the work that this leaves. Gives how
/// rough the block proved; beyond the bet, `out` is not to be used.
template <class Real, class Stored, roughness Bet>
CULPRIT_TARGET roughness scan_betting(const block in, const element_test& test, tally& out) {
  using L = lanes<Real>;
  using E = elements<Real, Stored>;
  const auto inner_rtol = L::splat(nudged<Real>(test.rtol, -1)), inner_atol = L::splat(nudged<Real>(test.atol, -1));
  const auto outer_rtol = L::splat(nudged<Real>(test.rtol, 1)), outer_atol = L::splat(nudged<Real>(test.atol, 1));
  const auto minus_rtol = L::splat(-nudged<Real>(test.rtol, -1));
  // Division is slow, so relative errors are only checked against the record, which few blocks break.
  const auto minus_record = L::splat(-nudged<Real>(in.max_rel_so_far, E::is_complex ? 2 : 0.5));
  const auto endless = L::splat(std::numeric_limits<Real>::infinity());
  const auto by_actual = L::all_if(test.relative_to_actual);
  running_sums<L> sums;
  nonfinite_census<L> census;
  typename L::vector over_record{}, excess{}, worst{}, any_expected{}, any_actual{};
  typename L::counter maybe_off{}, off{};
  typename L::mask underflowed{};
  for (std::int64_t i = 0; i < in.count; i += L::width) {
    E::prefetch(in, i);
    E e = E::load(in.expected, i), a = E::load(in.actual, i);
    if constexpr (Bet == roughness::anything) {
      if (!census.take(e, a, endless)) continue;
    }
    const auto error = a.minus(e).magnitude(underflowed);
    auto scale = e.magnitude(underflowed);
    sums.add(e, a, error);
    over_record = L::larger(L::fma(minus_record, scale, error), over_record);
    if constexpr (Bet == roughness::anything) {
      const auto actual_scale = a.magnitude(underflowed);
      any_expected = L::larger(scale, any_expected);
      any_actual = L::larger(actual_scale, any_actual);
      scale = L::choose(by_actual, actual_scale, scale);
    }
    if constexpr (Bet == roughness::close) {
      excess = L::larger(L::fma(minus_rtol, scale, error), excess);
    } else {
      const auto is_off = L::less(L::fma(outer_rtol, scale, outer_atol), error);
      L::count(off, is_off);
      L::count(maybe_off, L::less(L::fma(inner_rtol, scale, inner_atol), error));
      worst = L::larger(L::keep(is_off, error), worst);
    }
  }
  if (L::any(underflowed)) return roughness::undecided;
  sums.write(out);

  const bool no_expected = Bet == roughness::anything && L::largest(any_expected) == 0;
  const bool no_actual = Bet == roughness::anything && L::largest(any_actual) == 0;
  if (!is_safe_sum<Real>(out.expected_squares, no_expected) || !is_safe_sum<Real>(out.actual_squares, no_actual) ||
      !is_safe_sum<Real>(out.error_squares, out.max_abs == 0)) {
    return Bet == roughness::anything ? roughness::undecided : roughness::anything;
  }
  if (L::largest(over_record) > 0 && in.max_rel_so_far < infinity)
    out.max_rel = largest_relative_error<Real, Stored>(in);
  const roughness matching = out.max_abs == 0 ? roughness::equal : roughness::close;
  if constexpr (Bet == roughness::close) {
    return L::largest(excess) <= double{nudged<Real>(test.atol, -1)} ? matching : roughness::finite;
  } else {
    if (L::total(off) != L::total(maybe_off)) return roughness::undecided;
    if constexpr (Bet == roughness::anything) census.write(test.equal_nan, out);
    out.mismatches = L::total(off) + out.nonfinite_mismatches;
    out.worst_error = out.nonfinite_mismatches > 0 ? infinity : L::largest(worst);
    if (out.nonfinite_pairs > 0 || no_expected != no_actual) return roughness::anything;
    return out.mismatches > 0 ? roughness::finite : matching;
  }
}

template <class Real, class Stored>
CULPRIT_TARGET roughness scan(const block& in, const element_test& test, roughness bet, tally& out) {
  if (bet == roughness::equal && scan_equal<Real, Stored>(in, out)) return bet;
  if constexpr (is_whole<Stored>) {
    return scan_integers<Real, Stored>(in, out);
  } else {
    if (test.relative_to_actual) bet = roughness::anything;
    if (bet <= roughness::close) {
      bet = scan_betting<Real, Stored, roughness::close>(in, test, out);
      if (bet <= roughness::close) return bet;
    }
    if (bet == roughness::finite) {
      bet = scan_betting<Real, Stored, roughness::finite>(in, test, out);
      if (bet != roughness::anything) return bet;
    }
    return scan_betting<Real, Stored, roughness::anything>(in, test, out);
  }
}

template <class Real, class Stored>
CULPRIT_TARGET bool widen(const std::byte* from, std::int64_t count, std::byte* to) {
  using L = lanes<Real>;
  typename L::vector largest{};
  for (std::int64_t i = 0; i < count; i += L::width) {
    prefetch_past(from + i * std::int64_t{sizeof(Stored)});
    const auto x = L::load(from + i * std::int64_t{sizeof(Stored)}, Stored{});
    L::store(to + i * std::int64_t{sizeof(Real)}, x);
    if constexpr (sizeof(Stored) == 8) largest = L::larger(L::abs(x), largest);
  }
  return L::largest(largest) < 0x1p53;
}
