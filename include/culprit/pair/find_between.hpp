#pragma once

#include <culprit/hunt.hpp>
#include <culprit/pair/detail/ends.hpp>
#include <culprit/pair/detail/matcher.hpp>
#include <culprit/pair/detail/translate.hpp>
#include <culprit/pair/side_region.hpp>

namespace culprit {
namespace detail {

/// A backend for pieces, which runs one graph's side of them.
template <graph G, class T>
struct pair_side {
  static constexpr bool preserves_inputs = true;

  indexed_graph<G> whole;
  side which;
  any_backend<G, T> backend;
  worker_tag worker = backend.worker;

  std::vector<T> operator()(const region<pairing>& r, arguments<T> inputs) const {
    return side_region<G, T>(whole, which, r, inputs).run(backend);
  }

  [[nodiscard]] std::vector<std::string> passes() const { return backend.passes(); }
  [[nodiscard]] pair_side without(const std::vector<std::string>& names) const {
    return {whole, which, backend.without(names)};
  }
};

}  // namespace detail

template <class T>
struct pair_options {
  comparator<T> compare{};  ///< it is given the first graph's name of a value
  budget limits{};          ///< the runs that match the graphs come out of it too
  double rounding = 0;      ///< the relative error that a sound piece may add, as in `search::adaptive`
  /// Ops of the second graph that only change how numbers are stored. Their rounding counts for the op before them.
  std::vector<std::string> conversions{};
  // As in `options`.
  std::function<void(const step&)> on_step{};
  std::function<void(const progress&)> on_progress{};
  bool find_all = false, all_outputs = false;
  std::size_t jobs = 1;
  detail::extension<T> storage{};
};

/// The steps of `find_between`, for a tool that needs the pieces themselves. Both graphs must outlive it.
template <graph A, graph B>
struct graph_pair {
  /// Matches the inputs and the outputs.
  graph_pair(const A& trusted, const B& tried)
      : first(trusted), second(tried), pieces(detail::pair_ends({first.shared_index(), second.shared_index()})) {}

  /// Matches the inner values, and cuts the graphs into pieces. An input whose match has a second type is converted.
  template <detail::value_list Inputs, class T = std::ranges::range_value_t<Inputs>>
  void match(const Inputs& inputs, const std::type_identity_t<any_backend<A, T>>& on_first,
             const std::type_identity_t<any_backend<B, T>>& on_second,
             const std::type_identity_t<pair_options<T>>& chosen) {
    std::vector<any_value> lent;
    for (const T& input : inputs) lent.emplace_back(any_value(), std::addressof(input));
    detail::check_input_count(first.index(), lent.size());
    detail::matcher(pieces, {detail::make_runner(first, on_first), detail::make_runner(second, on_second)}, lent,
                    detail::value_tools::of<T>(), chosen.rounding, chosen.conversions, detail::stopwatch(chosen.limits))
        .run();
  }

  /// The two backends of a search on `pieces`.
  template <class T>
  [[nodiscard]] any_backend<pairing, T> reference(any_backend<A, T> on_first) const {
    return detail::pair_side<A, T>{first, side::reference, std::move(on_first)};
  }
  template <class T>
  [[nodiscard]] any_backend<pairing, T> candidate(any_backend<B, T> on_second) const {
    return detail::pair_side<B, T>{second, side::candidate, std::move(on_second)};
  }

  [[nodiscard]] report in_first_graph(report on_pieces) const {
    return detail::report_translator(indexed_graph(pieces), detail::attributes_in(first))(std::move(on_pieces));
  }

  indexed_graph<A> first;
  indexed_graph<B> second;
  pairing pieces;
};

/// Names the nodes of `first` that a tool got wrong when it made `second`, with their counterparts there. `inputs`
/// are the first graph's. Throws bad_input if the two have nothing to do with each other.
template <graph A, graph B, detail::value_list Inputs, class Reference, class Candidate,
          search_policy Policy = search::adaptive, class T = std::ranges::range_value_t<Inputs>>
  requires backend<std::remove_reference_t<Reference>, A, T> && backend<std::remove_reference_t<Candidate>, B, T>
report find_between(const A& first, const B& second, const Inputs& inputs, Reference&& reference, Candidate&& candidate,
                    const std::type_identity_t<pair_options<T>>& chosen = {}, Policy policy = {}) {
  const any_backend<A, T> trusted(std::forward<Reference>(reference));
  const any_backend<B, T> tried(std::forward<Candidate>(candidate));
  const detail::stopwatch clock(chosen.limits);
  graph_pair pair(first, second);
  pair.match(inputs, trusted, tried, chosen);
  budget left = clock.left();
  if (left.probes) *left.probes -= (std::min)(*left.probes, pair.pieces.runs);
  if constexpr (requires { policy.rounding; }) policy.rounding = (std::max)(policy.rounding, chosen.rounding);
  return pair.in_first_graph(find(pair.pieces, inputs, pair.reference(trusted), pair.candidate(tried), policy,
                                  {.compare = chosen.compare,
                                   .find_all = chosen.find_all,
                                   .all_outputs = chosen.all_outputs,
                                   .on_step = chosen.on_step,
                                   .on_progress = chosen.on_progress,
                                   .limits = left,
                                   .jobs = chosen.jobs,
                                   .storage = chosen.storage}));
}

}  // namespace culprit
