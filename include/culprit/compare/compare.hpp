#pragma once

#include <culprit/compare/cpu_kernel.hpp>
#include <culprit/compare/detail/nested.hpp>
#include <culprit/compare/nmse_rule.hpp>
#include <culprit/compare/rules.hpp>
#include <culprit/compare/scaled_rule.hpp>
#include <culprit/compare/three_way.hpp>
#include <string>

namespace culprit {

/// A tensor; a variant, optional, tuple, list or map of such values; or a type with `==`.
template <class T>
concept comparable = detail::is_comparable<T>();

/// Compares two tensors, or two values that hold tensors, in one pass.
template <comparable E, comparable A, rule Rule = rules::allclose, kernel Kernel = cpu_kernel>
comparison compare(const E& expected, const A& actual, const Rule& decide = {}, const Kernel& measure = {}) {
  bool ignore_text = false;
  if constexpr (std::same_as<Rule, rules::three_way>) ignore_text = decide.ignore_non_fp;
  const auto leaf = [&](const tensor_view& e, const tensor_view& a, const std::string&) {
    return decide.apply(e, a, measure);
  };
  return detail::compare_parts(expected, actual, leaf, ignore_text);
}

// It says what is wrong with a call.
template <class E, class A, class Rule = rules::allclose>
  requires(!(comparable<E> && comparable<A> && rule<Rule>))
comparison compare(const E&, const A&, const Rule& = {}) {
  static_assert(comparable<E> && comparable<A>,
                "culprit: these values cannot be compared; specialize culprit::tensor_traits<T> with view(const T&), "
                "or give T an ==");
  if constexpr (comparable<E> && comparable<A>) detail::check_rule<Rule>();
  return {};
}

/// The three-way rule with its truth: the same value from a float64 run.
template <comparable E, comparable A, comparable Truth, kernel Kernel = cpu_kernel>
comparison compare(const E& expected, const A& actual, const Truth& truth, const rules::three_way& decide,
                   const Kernel& measure = {}) {
  std::vector<std::pair<std::string, tensor_view>> truths;
  detail::for_each_tensor(truth,
                          [&](const tensor_view& view, const std::string& path) { truths.emplace_back(path, view); });
  const auto leaf = [&](const tensor_view& e, const tensor_view& a, const std::string& path) {
    const auto match =
        std::find_if(truths.begin(), truths.end(), [&](const auto& known) { return known.first == path; });
    return decide.apply(e, a, measure, match == truths.end() ? nullptr : &match->second);
  };
  return detail::compare_parts(expected, actual, leaf, decide.ignore_non_fp);
}

}  // namespace culprit
