#pragma once

#include <boost/graph/graph_traits.hpp>
#include <boost/graph/properties.hpp>
#include <culprit/culprit.hpp>
#include <vector>

namespace culprit {

namespace detail {

template <class G>
concept boost_digraph =
    std::convertible_to<typename G::directed_category, boost::directed_tag> && requires(const G& g) { vertices(g); };

template <class Iterator, class Map>
auto boost_list(std::pair<Iterator, Iterator> range, const Map& map) {
  std::vector<decltype(map(*range.first))> out;
  for (; range.first != range.second; ++range.first) out.push_back(map(*range.first));
  return out;
}

}  // namespace detail

/// Any directed graph of Boost.Graph. An edge runs from a value to its reader. The members `name`, `op`
/// and `kind` of a bundled vertex property are used, if it has them.
template <detail::boost_digraph G>
struct graph_traits<G> {
  using vertex = typename boost::graph_traits<G>::vertex_descriptor;
  static constexpr bool has_in_edges =
      std::convertible_to<typename boost::graph_traits<G>::traversal_category, boost::bidirectional_graph_tag>;

  static auto nodes(const G& g) {
    return detail::boost_list(vertices(g), [](vertex v) { return v; });
  }

  static auto inputs(const G& g, vertex v)
    requires has_in_edges
  {
    return detail::boost_list(in_edges(v, g), [&](auto edge) { return source(edge, g); });
  }
  static auto readers(const G& g, vertex v) {
    return detail::boost_list(out_edges(v, g), [&](auto edge) { return target(edge, g); });
  }

  // Templates, so that a graph without these members only lacks the functions.
  template <class Same = G>
  static auto name(const Same& g, vertex v) -> decltype(std::string(g[v].name)) {
    return std::string(g[v].name);
  }
  template <class Same = G>
  static auto op(const Same& g, vertex v) -> decltype(std::string(g[v].op)) {
    return std::string(g[v].op);
  }
  template <class Same = G>
    requires std::convertible_to<decltype(std::declval<const Same&>()[vertex()].kind), node_kind>
  static node_kind kind(const Same& g, vertex v) {
    return g[v].kind;
  }
};

}  // namespace culprit
