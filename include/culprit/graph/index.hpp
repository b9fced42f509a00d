#pragma once

#include <culprit/config.hpp>
#include <culprit/error.hpp>
#include <culprit/graph/detail/aliasing.hpp>
#include <culprit/graph/detail/draft.hpp>
#include <culprit/graph/ids.hpp>
#include <optional>
#include <range/v3/algorithm/find_if.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace culprit {

/// The structure of a graph on dense ids. It knows nothing of the user's types.
class graph_index {
 public:
  CULPRIT_LINKAGE explicit graph_index(detail::graph_draft draft);

  [[nodiscard]] std::size_t node_count() const { return position_.size(); }
  [[nodiscard]] std::size_t value_count() const { return draft_.producer.size(); }

  /// All ops, in topological order.
  [[nodiscard]] std::span<const node_id> ops() const { return ops_; }
  /// The graph's inputs, in the order in which the traits list their nodes.
  [[nodiscard]] std::span<const value_id> inputs() const { return inputs_; }
  [[nodiscard]] std::span<const value_id> outputs() const { return draft_.outputs; }

  /// Where the node stands in `graph_traits::nodes`.
  [[nodiscard]] std::size_t position(node_id n) const { return position_[to_index(n)]; }
  [[nodiscard]] node_kind kind(node_id n) const { return draft_.kinds[position(n)]; }
  [[nodiscard]] bool is_tensor(node_id n) const { return draft_.is_tensor[position(n)]; }
  [[nodiscard]] std::span<const value_id> inputs(node_id n) const { return draft_.inputs[position(n)]; }
  [[nodiscard]] std::span<const value_id> outputs(node_id n) const { return draft_.results[position(n)]; }
  /// A node without a name is called "#" and its position.
  [[nodiscard]] std::string name(node_id n) const { return draft_.name(position(n)); }
  [[nodiscard]] std::string_view op(node_id n) const {
    return draft_.ops.empty() ? std::string_view() : draft_.ops[position(n)];
  }

  /// The inputs that the node writes to.
  [[nodiscard]] std::span<const value_id> overwrites(node_id n) const {
    return draft_.overwritten.size() == 0 ? std::span<const value_id>() : draft_.overwritten[position(n)];
  }
  /// The next in a ring of ops that overwritten memory or a fusion rule binds together; `n` if there is none.
  [[nodiscard]] node_id tied_to(node_id n) const { return ties_.empty() ? aliases_.tied_to(n) : ties_[to_index(n)]; }
  /// Joins the rings of each pair.
  CULPRIT_LINKAGE void tie(std::span<const std::pair<node_id, node_id>> pairs);
  /// A number that values share if they may share memory.
  [[nodiscard]] std::size_t storage(value_id v) const { return aliases_.storage(v); }
  /// Whether two values may have a byte in common.
  [[nodiscard]] bool overlap(value_id a, value_id b) const { return aliases_.overlap(a, b); }

  [[nodiscard]] node_id producer(value_id v) const { return id_[draft_.producer[to_index(v)]]; }
  /// The ops that read a value, in order, once for each use.
  [[nodiscard]] std::span<const node_id> readers(value_id v) const { return readers_[to_index(v)]; }
  [[nodiscard]] bool is_returned(value_id v) const { return returned_[to_index(v)]; }

  [[nodiscard]] std::string name(value_id v) const {
    if (!draft_.value_names.empty()) return draft_.value_names[to_index(v)];
    const auto siblings = outputs(producer(v));
    if (siblings.size() == 1) return name(producer(v));
    return name(producer(v)) + ':' + std::to_string(to_index(v) - to_index(siblings.front()));
  }

  /// The op with this name or, failing that, with a result of this name.
  [[nodiscard]] node_id find_op(std::string_view wanted) const {
    const auto named = ranges::find_if(ops_, [&](node_id n) { return name(n) == wanted; });
    if (named != ops_.end()) return *named;
    for (const node_id n : ops_) {
      for (const value_id v : outputs(n)) {
        if (name(v) == wanted) return n;
      }
    }
    throw bad_input("no op is named " + detail::quote(wanted) +
                    "; expected the name of an op or of one of its results");
  }

 private:
  void check_sources(node_id n) const {
    if (kind(n) == node_kind::op) return;
    for (const value_id v : inputs(n)) {
      if (kind(n) == node_kind::constant && kind(producer(v)) == node_kind::constant) continue;
      throw bad_input("node " + detail::quote(name(n)) + " reads " + detail::quote(name(v)) +
                      "; expected an input to read nothing, and a constant only constants");
    }
  }

  void return_unread_results() {
    for (const node_id n : ops_) {
      for (const value_id v : outputs(n)) {
        if (readers(v).empty()) draft_.outputs.push_back(v);
      }
    }
  }

  detail::graph_draft draft_;
  std::vector<std::uint32_t> position_;
  std::vector<node_id> id_;
  detail::aliasing aliases_;
  std::vector<node_id> ties_;
  std::vector<node_id> ops_;
  std::vector<value_id> inputs_;
  detail::list_table<node_id> readers_;
  std::vector<bool> returned_;
};

namespace detail {

inline bool is_computed(const graph_index& graph, value_id v) { return graph.kind(graph.producer(v)) == node_kind::op; }

void for_each_reader(const graph_index& graph, node_id n, const auto& visit) {
  for (const value_id v : graph.outputs(n)) {
    for (const node_id reader : graph.readers(v)) visit(reader);
  }
}

/// The op that alone reads the results of `n`, if the graph returns none of them.
inline std::optional<node_id> only_reader(const graph_index& graph, node_id n) {
  std::optional<node_id> out;
  for (const value_id v : graph.outputs(n)) {
    if (graph.is_returned(v)) return std::nullopt;
    for (const node_id reader : graph.readers(v)) {
      if (std::exchange(out, reader).value_or(reader) != reader) return std::nullopt;
    }
  }
  return out;
}

/// Visits the ops, not the inputs or constants, whose results `n` reads.
void for_each_source(const graph_index& graph, node_id n, const auto& visit) {
  for (const value_id v : graph.inputs(n)) {
    if (is_computed(graph, v)) visit(graph.producer(v));
  }
}

}  // namespace detail
}  // namespace culprit

#ifndef CULPRIT_COMPILED
#include <culprit/graph/detail/index.ipp>
#endif
