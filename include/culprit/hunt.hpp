#pragma once

#include <culprit/probe/detail/misuse.hpp>
#include <culprit/probe/prober.hpp>
#include <culprit/search/adaptive.hpp>
#include <culprit/search/detail/conclude.hpp>
#include <optional>
#include <string>

namespace culprit {

/// One graph, its inputs and two backends. It runs the reference when it is made, and remembers
/// every probe, so that several searches can share them. The graph, the inputs and backends that
/// are passed as lvalues must outlive it.
class hunt {
 public:
  /// Throws bad_input, or reference_error if the reference cannot run the graph.
  explicit hunt(problem posed) : prober_(std::move(posed)) {}

  /// Of `make_problem` with these arguments.
  template <culprit::graph G, detail::value_list Inputs, class Reference, class Candidate,
            class T = std::ranges::range_value_t<Inputs>>
    requires backend<std::remove_reference_t<Reference>, G, T> && backend<std::remove_reference_t<Candidate>, G, T>
  hunt(const G& g, const Inputs& inputs, Reference&& reference, Candidate&& candidate,
       const std::type_identity_t<options<G, T>>& chosen = {})
      : hunt(make_problem(g, inputs, std::forward<Reference>(reference), std::forward<Candidate>(candidate), chosen)) {}

  /// The inputs are borrowed, so they cannot be a temporary.
  template <culprit::graph G, detail::value_list Inputs, class Reference, class Candidate,
            class T = std::ranges::range_value_t<Inputs>>
  hunt(const G&, const Inputs&&, Reference&&, Candidate&&, const std::type_identity_t<options<G, T>>& = {}) = delete;

  [[nodiscard]] const graph_index& graph() const { return prober_.graph(); }
  [[nodiscard]] std::size_t probes() const { return detail::probes_of(prober_); }
  [[nodiscard]] const std::vector<step>& steps() const { return detail::steps_of(prober_); }

  /// Runs the whole graph, then the policy, then the healed graph.
  template <search_policy Policy = search::adaptive>
  report find(const Policy& policy = {}) {
    return detail::conclude(prober_, detail::named(policy));
  }

  /// Runs the policy alone, with no proof. If a budget runs out, it gives what it has.
  template <search_policy Policy>
  findings search(const Policy& policy) {
    return detail::search_without_proof(prober_, detail::named(policy));
  }

  /// One probe of the ops from `start` to `end` and their fusion groups. A failure is returned, not
  /// thrown; the outcome is invalid if a budget has run out.
  outcome run_nodes(const std::optional<std::string>& start = {}, const std::optional<std::string>& end = {}) {
    return detail::run_nodes(prober_, start, end);
  }

 private:
  prober prober_;
};

/// Names the nodes that make the candidate differ from the reference. The policy finds suspects, and only those that
/// are then proved become culprits.
template <search_policy Policy = search::adaptive>
report find(problem posed, const Policy& policy = {}) {
  return hunt(std::move(posed)).find(policy);
}

/// The same, on the problem that `make_problem` makes of the other arguments.
template <graph G, detail::value_list Inputs, class Reference, class Candidate, search_policy Policy = search::adaptive,
          class T = std::ranges::range_value_t<Inputs>>
  requires backend<std::remove_reference_t<Reference>, G, T> && backend<std::remove_reference_t<Candidate>, G, T>
report find(const G& g, const Inputs& inputs, Reference&& reference, Candidate&& candidate, const Policy& policy = {},
            const std::type_identity_t<options<G, T>>& chosen = detail::default_options<G, T>()) {
  return hunt(g, inputs, std::forward<Reference>(reference), std::forward<Candidate>(candidate), chosen).find(policy);
}

// These two say what is wrong with a call. The volatile makes each a worse match than any right one.
template <class G, class Inputs, class Reference, class Candidate, class Policy = search::adaptive>
  requires(!std::same_as<Policy, typename detail::options_if_any<G, Inputs>::type>)
report find(const volatile G&, const Inputs&, Reference&&, Candidate&&, const Policy& = {},
            const typename detail::options_if_any<G, Inputs>::type& = {}) {
  detail::explain_misuse<G, Inputs, std::remove_reference_t<Reference>, std::remove_reference_t<Candidate>, Policy>();
  return {};
}

template <graph G, detail::value_list Inputs, class Reference, class Candidate,
          class T = std::ranges::range_value_t<Inputs>>
report find(const volatile G&, const Inputs&, Reference&&, Candidate&&, const std::type_identity_t<options<G, T>>&) {
  detail::explain_misuse<G, Inputs, std::remove_reference_t<Reference>, std::remove_reference_t<Candidate>,
                         options<G, T>>();
  return {};
}

}  // namespace culprit
