#pragma once

#include <culprit/compare/scaled_rule.hpp>

namespace culprit::detail {

/// A float64 reference may stand for float32. Any other says which dtype the candidate is meant to give.
constexpr dtype meant_type(dtype expected, dtype actual) {
  if (!is_floating(expected)) return expected;
  return facts(expected).digits > 24 && is_floating(actual) && facts(actual).digits <= 24 ? dtype::float32 : expected;
}

/// The rule of a search. A candidate that gives a narrower type than was meant gains no tolerance by that.
template <rule Rule>
struct as_meant {
  Rule decide;

  [[nodiscard]] comparison apply(const tensor_view& expected, const tensor_view& actual,
                                 const kernel auto& measure) const {
    const dtype meant = meant_type(expected.type, actual.type), given = coarser(expected.type, actual.type);
    Rule fixed = decide;
    if (meant == given || !is_floating(given)) return decide.apply(expected, actual, measure);
    if (!is_floating(meant)) return measure(expected, actual, {});
    if constexpr (std::same_as<Rule, rules::scaled>) {
      fixed.rtol = fixed.rtol.value_or(Rule::usual(meant));
    } else if constexpr (std::same_as<Rule, rules::allclose>) {
      fixed.rtol = fixed.rtol.value_or(Rule::defaults(meant).first);
      fixed.atol = fixed.atol.value_or(Rule::defaults(meant).second);
    } else if constexpr (std::same_as<Rule, rules::ulp>) {
      const double steps = std::ldexp(static_cast<double>(fixed.max), 1 - facts(meant).digits);
      return rules::allclose{steps, std::ldexp(steps, facts(meant).min_exponent), fixed.equal_nan}.apply(
          expected, actual, measure);
    }
    return fixed.apply(expected, actual, measure);
  }
};

}  // namespace culprit::detail
