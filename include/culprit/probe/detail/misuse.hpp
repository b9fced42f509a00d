#pragma once

#include <culprit/backend/per_node.hpp>
#include <culprit/probe/options.hpp>

namespace culprit::detail {

template <class...>
inline constexpr bool never = false;

template <class G, class T, class B>
void explain_backend() {
  if constexpr (is_instance<B, per_node>) {
    static_assert(never<B>,
                  "culprit: the function of per_node must take (node, culprit::arguments<T>) or (graph, node, "
                  "culprit::arguments<T>), where T is the type of the inputs");
  } else if constexpr (node_evaluator<B, G, T>) {
    static_assert(never<B>,
                  "culprit: this function evaluates one node; pass culprit::per_node(function) as the backend");
  } else {
    static_assert(
        never<B>,
        "culprit: a backend must take (const culprit::region<G>&, culprit::arguments<T>) and give a std::vector<T>, or "
        "have compile(region); for a function of one node, pass culprit::per_node(function)");
  }
}

/// Stops the compiler at the first thing that is wrong with the arguments of `find`.
template <class G, class Inputs, class Reference, class Candidate, class Policy>
void explain_misuse() {
  if constexpr (!lists_nodes<G>) {
    static_assert(never<G>,
                  "culprit: specialize culprit::graph_traits<G> for your graph type, with static nodes(const G&) and "
                  "inputs(const G&, node), before this call");
  } else if constexpr (!handle<node_of<G>, G> || !handle<value_of<G>, G>) {
    static_assert(never<G>,
                  "culprit: a node or value handle must be copyable and have ==, and needs std::hash or a static "
                  "hash(handle) in graph_traits");
  } else if constexpr (!graph<G>) {
    static_assert(never<G>,
                  "culprit: graph_traits<G> needs a static inputs(const G&, node) that gives a range of value handles");
  } else if constexpr (!value_list<Inputs>) {
    static_assert(never<G>,
                  "culprit: the inputs must be a list with a value for each input node, such as a std::vector<T>");
  } else {
    using T = std::ranges::range_value_t<Inputs>;
    if constexpr (!backend<Reference, G, T>) {
      explain_backend<G, T, std::remove_const_t<Reference>>();
    } else if constexpr (!backend<Candidate, G, T>) {
      explain_backend<G, T, std::remove_const_t<Candidate>>();
    } else if constexpr (std::same_as<Policy, options<G, T>>) {
      static_assert(
          never<G>,
          "culprit: the options come after the policy; write find(graph, inputs, reference, candidate, {}, options)");
    } else if constexpr (rule<Policy>) {
      static_assert(never<G>,
                    "culprit: a rule goes into the options; write find(graph, inputs, reference, candidate, {}, "
                    "{.compare = rule})");
    } else {
      static_assert(never<G>, "culprit: a policy must be callable as policy(culprit::prober&, culprit::findings&)");
    }
  }
}

/// The options of a call whose other arguments may be wrong.
template <class G, class Inputs>
struct options_if_any {
  using type = std::monostate;
};
template <graph G, value_list Inputs>
struct options_if_any<G, Inputs> {
  using type = options<G, std::ranges::range_value_t<Inputs>>;
};

template <graph G, class T>
options<G, T> default_options() {
  static_assert(comparable<T>,
                "culprit: these values cannot be compared; specialize culprit::tensor_traits<T> with view(const T&), "
                "give T an ==, or pass a function as options.compare");
  return {};
}

}  // namespace culprit::detail
