#pragma once

#include <culprit/pair/detail/pairing.hpp>
#include <culprit/pair/detail/value_tools.hpp>

namespace culprit::detail {

/// What one graph does in some pieces, with the values that enter it in its own dtypes.
template <graph G, class T>
class side_region {
 public:
  side_region(const indexed_graph<G>& whole, side s, const region<pairing>& pieces, arguments<const T> entering)
      : body(whole, ids_of(pieces, s)) {
    for (std::size_t i = 0; i < entering.size(); ++i) {
      const value_match& match = pieces.graph().matches[pieces.inputs()[i]];
      const bool differs = match.type[s] && match.type.first != match.type.second;
      std::optional<T> changed = differs ? retyped(entering[i], *match.type[s]) : std::nullopt;
      given_.try_emplace(match.value[s],
                         std::addressof(changed ? converted_.emplace_back(std::move(*changed)) : entering[i]));
    }
    for (const value_id v : body.ids().inputs) inputs_.push_back(given_.at(v));
    for (const std::uint32_t m : pieces.outputs()) wanted_.push_back(pieces.graph().matches[m].value[s]);
  }
  side_region(const side_region&) = delete;
  side_region& operator=(const side_region&) = delete;

  [[nodiscard]] arguments<const T> inputs() const { return arguments<const T>(inputs_); }

  /// A result for each output of the pieces. This graph may only hand some of them on.
  [[nodiscard]] std::vector<T> run(const any_backend<G, T>& backend) const {
    std::vector<T> computed = body.outputs().empty() ? std::vector<T>() : backend.run(body, inputs()), out;
    std::size_t next = 0;
    for (const value_id v : wanted_) {
      const bool is_next = next < computed.size() && body.ids().outputs[next] == v;
      out.push_back(is_next ? std::move(computed[next++]) : detail::clone(*given_.at(v)));
    }
    return out;
  }

  const region<G> body;

 private:
  static region_ids ids_of(const region<pairing>& pieces, side s) {
    const pairing& pair = pieces.graph();
    const graph_index& graph = *pair.graph[s];
    region_ids out = cut(graph, pair.ops_of(pieces.ops(), s), {});
    for (const std::uint32_t m : pieces.outputs()) {
      const value_id v = pair.matches[m].value[s];
      const bool is_constant = graph.kind(graph.producer(v)) == node_kind::constant;
      if (is_constant) out.constants.push_back(graph.producer(v));
      if (is_constant || ranges::binary_search(out.ops, graph.producer(v))) out.outputs.push_back(v);
    }
    add_constants_behind(graph, out.constants);
    return out;
  }

  std::deque<T> converted_;
  std::unordered_map<value_id, const T*> given_;
  std::vector<const T*> inputs_;
  std::vector<value_id> wanted_;
};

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

}  // namespace culprit::detail
