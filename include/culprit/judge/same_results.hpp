#pragma once

#include <culprit/backend/backend.hpp>
#include <culprit/compare/compare.hpp>
#include <optional>
#include <string>

namespace culprit {

struct agreement {
  enum class answer : std::uint8_t {
    same,
    different,
    inconclusive,  ///< the candidate threw, so there was nothing to compare
  };

  answer result = answer::same;
  comparison figures;
  std::string note;  ///< what the candidate or the float64 run threw

  explicit operator bool() const { return result == answer::same; }
};

namespace detail {

template <class Model, class Inputs>
auto run_on_clones(Model& model, const Inputs& inputs) {
  const cloned<std::ranges::range_value_t<Inputs>> clones(inputs);
  auto operands = clones.lend();
  return model(operands);
}

template <class Reference, class Candidate, class Inputs>
agreement check_agreement(Reference& reference, Candidate& candidate, const Inputs& inputs, const auto& decide) {
  const auto expected = [&] {
    try {
      return run_on_clones(reference, inputs);
    } catch (...) {
      throw reference_error("the reference fails: " + printable(current_message()));
    }
  }();
  std::optional<decltype(run_on_clones(candidate, inputs))> actual;
  agreement out;
  try {
    actual.emplace(run_on_clones(candidate, inputs));
  } catch (...) {
    out.result = agreement::answer::inconclusive;
    out.note = "the candidate fails: " + current_message();
    return out;
  }
  out.figures = decide(expected, *actual);
  if (!out.figures.passed) out.result = agreement::answer::different;
  return out;
}

}  // namespace detail

/// Checks two models without searching. A model is a function of `arguments<T>` that gives a
/// tensor, or a value that holds tensors. Each gets its own clones of the inputs.
template <class Reference, class Candidate, detail::value_list Inputs, rule Rule = rules::scaled>
agreement same_results(Reference&& reference, Candidate&& candidate, const Inputs& inputs, const Rule& decide = {}) {
  return detail::check_agreement(reference, candidate, inputs,
                                 [&](const auto& e, const auto& a) { return compare(e, a, decide); });
}

/// The same under the three-way rule. `truth` is the model in float64. If it throws, the check goes
/// on without it and says so, unless `require_fp64` is set.
template <class Reference, class Candidate, detail::value_list Inputs, class Truth>
  requires(!rule<std::remove_cvref_t<Truth>>)
agreement same_results(Reference&& reference, Candidate&& candidate, const Inputs& inputs, Truth&& truth,
                       const rules::three_way& decide = {.tol = 1e-3, .equal_nan = true}) {
  std::optional<decltype(detail::run_on_clones(truth, inputs))> precise;
  std::string warning;
  try {
    precise.emplace(detail::run_on_clones(truth, inputs));
  } catch (...) {
    warning = "the float64 run fails: " + detail::current_message();
    if (decide.require_fp64) throw reference_error(printable(warning));
  }
  agreement out = detail::check_agreement(reference, candidate, inputs, [&](const auto& e, const auto& a) {
    return precise ? compare(e, a, *precise, decide) : compare(e, a, decide);
  });
  if (out.note.empty()) out.note = warning;
  return out;
}

}  // namespace culprit
