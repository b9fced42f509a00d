#pragma once

#include <cmath>
#include <culprit/compare/compare.hpp>
#include <culprit/compare/detail/as_meant.hpp>
#include <functional>
#include <string_view>

namespace culprit {

/// What a custom comparison may return, besides a bool or a `comparison`.
struct scored {
  bool passed = true;
  double score = 0;
};

/// A rule that can be written to a file, or none.
using stock_rule = std::variant<std::monostate, rules::scaled, rules::allclose, rules::exact, rules::ulp, rules::nmse,
                                rules::cosine, rules::three_way>;

namespace detail {

inline constexpr std::array<std::string_view, std::variant_size_v<stock_rule>> rule_names{
    "custom", "scaled", "allclose", "exact", "ulp", "nmse", "cosine", "three_way"};

/// One value's verdict, with what a search needs to tell a fault from rounding.
struct judgement {
  bool passed = true;
  bool identical = true;
  bool floating = false;
  bool overflowed = false;  // infinite where the reference is finite
  bool has_nonfinite = false;
  double score = 0;
  double error = 0;            // relative to the size of the tensor
  double rounding = 0;         // the error that its own dtype explains
  double coarse_rounding = 0;  // what one op may add, if the value comes from a coarse op
  bool is_far = false;         // a comparison that gave no figures passed it, and the default rule would not
};

inline judgement judgement_from(const comparison& c) {
  judgement out{.passed = c.passed, .score = c.max_abs_error};
  const dtype type = meant_type(c.expected.type, c.actual.type);
  out.floating = is_floating(type) && c.finite_pairs > 0;
  out.identical = c.passed && c.max_abs_error == 0;
  out.overflowed = c.actual.infinities > c.expected.infinities;
  out.has_nonfinite = c.actual.infinities + c.actual.nans > 0;
  if (out.identical) return out;
  // Bytes are quantized values: the least change tips a few of them into the next step.
  const bool is_quantized = c.expected.type == c.actual.type && (type == dtype::int8 || type == dtype::uint8);
  if (is_quantized && c.max_abs_error == 1 && 4 * c.mismatches <= c.elements) {
    out.error = out.rounding = c.rmse / 256;
    return out;
  }
  if (!out.floating || c.nonfinite_mismatches > 0 || !c.problem.empty()) {
    out.error = infinity;
    if (c.nonfinite_mismatches > 0 || !c.problem.empty()) out.score = infinity;
    return out;
  }
  out.error = std::sqrt(c.nmse);
  // A mean would hide a few wrong elements among millions.
  if (const auto* expected = c.worst ? std::get_if<double>(&c.worst->expected) : nullptr) {
    const auto* actual = std::get_if<double>(&c.worst->actual);
    const double usual = c.typical > 0 && 8 * c.typical < c.expected.rms ? c.typical : c.expected.rms;
    if (actual != nullptr)
      out.error = (std::max)(out.error, std::fabs(*actual - *expected) / (std::fabs(*expected) + 4 * usual));
  }
  // An offset takes digits from the signal, which is still rounding until most of the signal is lost.
  out.error = (std::max)(out.error, c.signal_error > 0.5 ? c.signal_error : (std::min)(c.signal_error, 4 * out.error));
  // Long sums in another order reach many roundings; the narrow types accumulate in float32.
  out.rounding = std::ldexp(facts(type).digits < 24 ? 8.0 : 128.0, -facts(type).digits);
  return out;
}

template <class T>
bool is_on_host(const T& value) {
  bool on_host = true;
  for_each_view(value, [&](const tensor_view& view) { on_host = on_host && view.location == device::cpu; });
  return on_host;
}

}  // namespace detail

/// For choosing the sample or tensor that stands for several: a failure is worse than any pass, and then the larger
/// error against the value's size is.
inline bool is_worse(const comparison& one, const comparison& other) {
  return std::pair(!one.passed, detail::judgement_from(one).error) >
         std::pair(!other.passed, detail::judgement_from(other).error);
}

/// How a search compares two values of T. It is made from a rule, or from a function of
/// (expected, actual) or (expected, actual, value name) that gives a bool, `scored` or `comparison`.
template <class T>
class comparator {
 public:
  comparator() {
    if constexpr (requires { tensor_traits<T>::default_rule; }) {
      *this = comparator(tensor_traits<T>::default_rule);
    } else if constexpr (comparable<T>) {
      *this = comparator(rules::scaled{});
    }
  }

  template <rule Rule>
  comparator(Rule decide) {
    judge_ = [decide](const T& e, const T& a, const std::string&, comparison& figures) {
      if constexpr (std::same_as<Rule, rules::three_way>) {
        figures = compare(e, a, decide);
      } else {
        figures = compare(e, a, detail::as_meant<Rule>{decide});
      }
      return detail::judgement_from(figures);
    };
    if constexpr (std::constructible_from<stock_rule, Rule>) rule_ = decide;
  }

  template <class Rule>
    requires(!rule<Rule> && requires(const Rule& r, const tensor_view& view) { r.apply(view, view, cpu_kernel()); })
  comparator(const Rule&) {
    detail::check_rule<Rule>();
  }

  /// For bundles. With no rule, it is `otherwise`.
  comparator(const stock_rule& stored, const comparator& otherwise) : comparator(otherwise) {
    if constexpr (comparable<T>) {
      std::visit(
          [this]<class Rule>(const Rule& held) {
            if constexpr (rule<Rule>) *this = comparator(held);
          },
          stored);
    }
  }

  template <class F>
    requires std::invocable<F&, const T&, const T&> || std::invocable<F&, const T&, const T&, const std::string&>
  comparator(F f) {
    judge_ = [f = std::move(f)](const T& e, const T& a, const std::string& name, comparison& figures) mutable {
      if constexpr (std::invocable<F&, const T&, const T&>) {
        return interpret(f(e, a), e, a, figures);
      } else {
        return interpret(f(e, a, name), e, a, figures);
      }
    };
  }

  /// A function that applies a stock rule in a way of its own. Journals and bundles record the rule.
  template <class F>
    requires std::invocable<F&, const T&, const T&, const std::string&>
  comparator(F f, const stock_rule& applied) : comparator(std::move(f)) {
    rule_ = applied;
  }

  [[nodiscard]] bool accepts(const T& expected, const T& actual, const std::string& name = {}) const {
    return measure(expected, actual, name).passed;
  }

  /// The verdict, with the figures if there are any.
  [[nodiscard]] comparison measure(const T& expected, const T& actual, const std::string& name = {}) const {
    comparison figures;
    const bool passed = (*this)(expected, actual, name, figures).passed;
    figures.passed = passed;
    return figures;
  }

  /// For bundles and journals.
  [[nodiscard]] const stock_rule& stock() const { return rule_; }

  /// For the searches. Fills in `figures` where there are any.
  detail::judgement operator()(const T& expected, const T& actual, const std::string& name, comparison& figures) const {
    if (!judge_) throw bad_input("the values have no tensor_traits and no ==; expected a function in options.compare");
    return judge_(expected, actual, name, figures);
  }

 private:
  /// Figures of something else than the value, such as of its largest element's index, count as a verdict alone.
  static detail::judgement interpret(comparison result, const T& e, const T& a, comparison& figures) {
    bool is_of_value = !result.passed;
    detail::for_each_view(e, [&](const tensor_view& view) {
      is_of_value =
          is_of_value || (view.shape == result.expected.shape && result.elements >= element_count(view.shape));
    });
    if (!is_of_value) return interpret(scored{true, result.max_abs_error}, e, a, figures);
    figures = std::move(result);
    return detail::judgement_from(figures);
  }

  template <std::convertible_to<bool> Verdict>
    requires(!std::same_as<Verdict, comparison>)
  static detail::judgement interpret(const Verdict& passed, const T& e, const T& a, comparison& figures) {
    static_assert(std::same_as<Verdict, bool> || !std::is_arithmetic_v<Verdict>,
                  "culprit: the comparison gives a number; write `return error <= limit;`, or give a culprit::scored");
    return interpret(scored{static_cast<bool>(passed), passed ? 0.0 : 1.0}, e, a, figures);
  }

  static detail::judgement interpret(scored verdict, [[maybe_unused]] const T& e, [[maybe_unused]] const T& a,
                                     [[maybe_unused]] comparison& figures) {
    detail::judgement out{.identical = verdict.passed && verdict.score == 0,
                          .error = verdict.passed ? 0 : detail::infinity};
    if constexpr (comparable<T>) {
      if (detail::is_on_host(e) && detail::is_on_host(a)) {
        // With no tolerance, the figures show every element that differs.
        figures = compare(e, a, detail::as_meant<rules::scaled>{{verdict.passed ? std::nullopt : std::optional(0.0)}});
        out = detail::judgement_from(figures);
        out.is_far = verdict.passed && !figures.passed;
      }
    }
    out.passed = verdict.passed;
    out.score = verdict.score;
    return out;
  }

  std::function<detail::judgement(const T&, const T&, const std::string&, comparison&)> judge_;
  stock_rule rule_;
};

}  // namespace culprit
