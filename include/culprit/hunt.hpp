#pragma once

#include <culprit/probe/prober.hpp>
#include <culprit/report/conclude.hpp>
#include <culprit/search/adaptive.hpp>
#include <memory>
#include <optional>
#include <string>

namespace culprit {

/// One graph, its inputs and two backends. It runs the reference when it is made, and remembers
/// every probe, so that several searches can share them. The graph, the inputs and backends that
/// are passed as lvalues must outlive it.
class hunt {
 public:
  /// `inputs` has a value for each input node, in the order of `graph_traits::nodes`.
  /// Throws bad_input, or reference_error if the reference cannot run the graph.
  template <culprit::graph G, detail::value_list Inputs, class Reference, class Candidate,
            class T = std::ranges::range_value_t<Inputs>>
    requires backend<std::remove_reference_t<Reference>, G, T> && backend<std::remove_reference_t<Candidate>, G, T>
  hunt(const G& g, const Inputs& inputs, Reference&& reference, Candidate&& candidate,
       const std::type_identity_t<options<G, T>>& chosen = {}) {
    const indexed_graph<G> whole(g);
    std::vector<node_id> range = detail::ops_between(whole.index(), chosen.start, chosen.end);
    prober_ = std::make_unique<prober>(
        detail::bind_types<G, T>(whole, detail::addresses(inputs), std::forward<Reference>(reference),
                                 std::forward<Candidate>(candidate), chosen),
        std::move(range));
  }

  /// The inputs are borrowed, so they cannot be a temporary.
  template <culprit::graph G, detail::value_list Inputs, class Reference, class Candidate,
            class T = std::ranges::range_value_t<Inputs>>
  hunt(const G&, const Inputs&&, Reference&&, Candidate&&, const std::type_identity_t<options<G, T>>& = {}) = delete;

  [[nodiscard]] const graph_index& graph() const { return prober_->graph(); }
  [[nodiscard]] std::size_t probes() const { return lab().probes; }
  [[nodiscard]] const std::vector<step>& steps() const { return lab().steps; }

  /// Runs the whole graph, then the policy, then the healed graph.
  template <search_policy Policy = search::adaptive>
  report find(const Policy& policy = {}) {
    lab().policy = name_of<Policy>();
    return detail::conclude(*prober_, std::cref(policy));
  }

  /// Runs the policy alone, with no proof. If a budget runs out, it gives what it has.
  template <search_policy Policy>
  findings search(const Policy& policy) {
    lab().policy = name_of<Policy>();
    findings out;
    try {
      policy(*prober_, out);
    } catch (const detail::out_of_budget&) {
      return out;
    }
    return out;
  }

  /// One probe of the ops from `start` to `end` and their fusion groups. A failure is returned, not
  /// thrown; the outcome is invalid if a budget has run out.
  outcome run_nodes(const std::optional<std::string>& start = {}, const std::optional<std::string>& end = {}) {
    lab().policy = "run_nodes";
    const std::vector<node_id> ops = prober_->widen(detail::ops_between(graph(), start, end));
    try {
      return prober_->settings().return_intermediate ? detail::prober_access::probe_every_op(*prober_, ops)
                                                     : prober_->probe(ops);
    } catch (const detail::out_of_budget& stop) {
      outcome out;
      out.kind = status::invalid;
      out.message = stop.reason;
      return out;
    }
  }

 private:
  template <class Policy>
  static std::string name_of() {
    if constexpr (requires { std::string(Policy::name); }) {
      return std::string(Policy::name);
    } else {
      return "custom";
    }
  }

  [[nodiscard]] detail::laboratory& lab() const { return detail::prober_access::lab(*prober_); }

  std::unique_ptr<prober> prober_;
};

/// Names the nodes that make `candidate` differ from `reference` on this graph and these inputs.
template <graph G, detail::value_list Inputs, class Reference, class Candidate, search_policy Policy = search::adaptive,
          class T = std::ranges::range_value_t<Inputs>>
  requires backend<std::remove_reference_t<Reference>, G, T> && backend<std::remove_reference_t<Candidate>, G, T>
report find(const G& g, const Inputs& inputs, Reference&& reference, Candidate&& candidate, const Policy& policy = {},
            const std::type_identity_t<options<G, T>>& chosen = {}) {
  return hunt(g, inputs, std::forward<Reference>(reference), std::forward<Candidate>(candidate), chosen).find(policy);
}

}  // namespace culprit
