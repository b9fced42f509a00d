#pragma once

#include <culprit/hunt.hpp>
#include <culprit/pair/detail/ends.hpp>
#include <culprit/pair/detail/matcher.hpp>
#include <culprit/pair/detail/pair_side.hpp>
#include <culprit/pair/detail/translate.hpp>

namespace culprit {

template <class T>
struct pair_options {
  comparator<T> compare{};  ///< it is given the first graph's name of a value
  budget limits{};
  double rounding = 0;  ///< the relative error that a sound piece may add, as in `search::adaptive`
  /// Ops of the second graph that only change how numbers are stored. Their rounding counts for the op before them.
  std::vector<std::string> conversions{};
};

/// Names the nodes of `first` that a tool got wrong when it made `second`, with their counterparts there. `inputs`
/// are the first graph's. Throws bad_input if the two have nothing to do with each other.
template <graph A, graph B, detail::value_list Inputs, class Reference, class Candidate,
          class T = std::ranges::range_value_t<Inputs>>
  requires backend<std::remove_reference_t<Reference>, A, T> && backend<std::remove_reference_t<Candidate>, B, T>
report find_between(const A& first, const B& second, const Inputs& inputs, Reference&& reference, Candidate&& candidate,
                    const std::type_identity_t<pair_options<T>>& chosen = {}) {
  const detail::pair_side<A, T> trusted{indexed_graph<A>(first), side::reference, std::forward<Reference>(reference)};
  const detail::pair_side<B, T> tried{indexed_graph<B>(second), side::candidate, std::forward<Candidate>(candidate)};
  const detail::stopwatch clock(chosen.limits);
  std::vector<detail::any_value> lent;
  for (const T& input : inputs) lent.emplace_back(detail::any_value(), std::addressof(input));
  detail::check_input_count(trusted.whole.index(), lent.size());

  detail::pairing pair = detail::pair_ends({trusted.whole.shared_index(), tried.whole.shared_index()});
  detail::matcher(
      pair, {detail::make_runner(trusted.whole, trusted.backend), detail::make_runner(tried.whole, tried.backend)},
      lent, detail::value_tools::of<T>(), chosen.rounding, chosen.conversions, clock)
      .run();
  const indexed_graph pieces(pair);
  return detail::report_translator(pieces, detail::attributes_in(trusted.whole))(
      find(pair, inputs, trusted, tried, search::adaptive{.rounding = chosen.rounding},
           {.compare = chosen.compare, .limits = clock.left()}));
}

}  // namespace culprit
