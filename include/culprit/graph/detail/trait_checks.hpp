#pragma once

#include <culprit/graph/detail/uncallable_traits.hpp>
#include <culprit/graph/traits.hpp>

namespace culprit::detail {

template <graph G>
void check_graph_traits() {
  using traits = graph_traits<G>;
  using node = const node_of<G>&;
  using value = const value_of<G>&;
#define CULPRIT_CHECK(member, handle) \
  CULPRIT_CHECK_TRAIT(                \
      traits, member, #member "(const graph&, " #handle ")", requires(const G& g, handle h) { traits::member(g, h); })
  CULPRIT_CHECK(kind, node)
  CULPRIT_CHECK(is_tensor, node)
  CULPRIT_CHECK(overwrites, node)
  CULPRIT_CHECK(views, node)
  CULPRIT_CHECK(byte_range, value)
  CULPRIT_CHECK(name, node)
  CULPRIT_CHECK(op, node)
  CULPRIT_CHECK(attributes, node)
  CULPRIT_CHECK(value_name, value)
  CULPRIT_CHECK(constant_type, node)
#undef CULPRIT_CHECK
  // It has two forms, and one that is right must not vouch for the other.
  constexpr bool lists_outputs = requires(const G& g) { traits::outputs(g); };
  CULPRIT_CHECK_TRAIT(traits, outputs, "outputs(const graph&), or outputs(const graph&, node) that gives a range",
                      (lists_results<G> || lists_outputs) && (lists_outputs || !requires(G& g) {
                        traits::outputs(g);
                      }) && (lists_results<G> || !requires(G& g, node_of<G>& n) { traits::outputs(g, n); }))
}

}  // namespace culprit::detail
