#pragma once

#include <culprit/graph/traits.hpp>
#include <ranges>
#include <span>

namespace test {

/// For a graph whose nodes each do an `Action`: a view or a write in place concerns its first input.
template <class Graph, class Action>
struct in_place_traits {
  static auto nodes(const Graph& g) { return std::views::iota(0, static_cast<int>(g.nodes.size())); }
  static const auto& inputs(const Graph& g, int n) { return g[n].inputs; }
  static const auto& outputs(const Graph& g) { return g.outputs; }
  static culprit::node_kind kind(const Graph& g, int n) {
    if (g[n].does == Action::input) return culprit::node_kind::input;
    return g[n].does == Action::constant ? culprit::node_kind::constant : culprit::node_kind::op;
  }
  static auto overwrites(const Graph& g, int n) {
    return std::span(g[n].inputs).first(g[n].does == Action::add_in_place ? 1 : 0);
  }
  static auto views(const Graph& g, int n) { return std::span(g[n].inputs).first(g[n].does == Action::view ? 1 : 0); }
};

}  // namespace test
