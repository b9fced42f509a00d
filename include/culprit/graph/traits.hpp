#pragma once

#include <concepts>
#include <functional>
#include <ranges>
#include <type_traits>
#include <utility>

namespace culprit {

/// Specialize this for your graph type, with static functions. Required:
///
///   nodes(g)          a range of node handles, in any order
///   inputs(g, node)   a range of the values that the node reads; or else
///   readers(g, node)  the nodes that read it, whose operands are then in the order of `nodes`
///
/// A handle is anything that can be copied, compared and hashed. Optional:
///
///   outputs(g, node)      the node's value handles; by default a node stands for its one result
///   outputs(g)            the values that the graph returns; by default, op results nobody reads
///   kind(g, node)         a node_kind; by default a node that reads nothing is an input
///   is_tensor(g, node)    false for an op whose result is a tuple, a list or a size
///   overwrites(g, node)   those of the node's inputs that it writes to
///   views(g, node)        those of its inputs whose memory its results share
///   byte_range(g, value)  a pair: where the value begins and ends in the memory that it shares
///   name(g, node), op(g, node), attributes(g, node), value_name(g, value)   text for reports
///   constant_type(g, node)   the same for a constant, such as "float32[8, 8]"
///   hash(handle)          for a node or value handle that has no std::hash
///
/// A member with one of these names that cannot be called so is a compile error.
template <class G>
struct graph_traits;

namespace detail {

template <class G, class T>
concept has_hash_trait = requires(const T& value) {
  { graph_traits<G>::hash(value) } -> std::convertible_to<std::size_t>;
};

template <class T, class G>
concept handle = std::copyable<T> && std::equality_comparable<T> && (has_hash_trait<G, T> || requires(const T& value) {
                   { std::hash<T>{}(value) } -> std::convertible_to<std::size_t>;
                 });

template <class G>
struct handle_hash {
  template <class T>
  std::size_t operator()(const T& value) const {
    if constexpr (has_hash_trait<G, T>) {
      return graph_traits<G>::hash(value);
    } else {
      return std::hash<T>{}(value);
    }
  }
};

template <class G>
concept lists_nodes = requires(const G& g) {
  { graph_traits<G>::nodes(g) } -> std::ranges::input_range;
};

}  // namespace detail

/// The user's handle for a node of G.
template <detail::lists_nodes G>
using node_of = std::ranges::range_value_t<decltype(graph_traits<G>::nodes(std::declval<const G&>()))>;

namespace detail {

template <class G>
concept lists_results = requires(const G& g, const node_of<G>& n) {
  { graph_traits<G>::outputs(g, n) } -> std::ranges::input_range;
};

template <class G>
concept lists_writes = requires(const G& g, const node_of<G>& n) { graph_traits<G>::overwrites(g, n); };

template <class G>
struct value_handle {
  using type = node_of<G>;
};

template <lists_results G>
struct value_handle<G> {
  using type = std::ranges::range_value_t<decltype(graph_traits<G>::outputs(std::declval<const G&>(),
                                                                            std::declval<const node_of<G>&>()))>;
};

template <class R, class T>
concept range_of = std::ranges::input_range<R> && std::convertible_to<std::ranges::range_reference_t<R>, T>;

}  // namespace detail

/// The user's handle for a value of G.
template <detail::lists_nodes G>
using value_of = typename detail::value_handle<G>::type;

namespace detail {

template <class G>
concept lists_inputs = requires(const G& g, const node_of<G>& n) {
  { graph_traits<G>::inputs(g, n) } -> range_of<value_of<G>>;
};

template <class G>
concept lists_readers = requires(const G& g, const node_of<G>& n) {
  { graph_traits<G>::readers(g, n) } -> range_of<value_of<G>>;
};

}  // namespace detail

template <class G>
concept graph = detail::lists_nodes<G> && detail::handle<node_of<G>, G> && detail::handle<value_of<G>, G> &&
                (detail::lists_inputs<G> || (detail::lists_readers<G> && !detail::lists_results<G>));

}  // namespace culprit
