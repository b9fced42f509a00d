#pragma once

#include <culprit/pair/detail/value_tools.hpp>
#include <culprit/pair/pairing.hpp>

namespace culprit {

/// What one graph does in some pieces, with the values that enter it in its own dtypes.
template <graph G, class T>
class side_region {
 public:
  side_region(const indexed_graph<G>& whole, side s, const region<pairing>& pieces, arguments<const T> entering)
      : body(body_of(whole, pieces, s)) {
    for (std::size_t i = 0; i < entering.size(); ++i) {
      const value_match& match = pieces.graph().matches[pieces.inputs()[i]];
      const bool differs = match.type[s] && match.type.first != match.type.second;
      std::optional<T> changed = differs ? detail::retyped(entering[i], *match.type[s]) : std::nullopt;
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
  static region<G> body_of(const indexed_graph<G>& whole, const region<pairing>& pieces, side s) {
    std::vector<node_id> ops = pieces.graph().ops_of(pieces.ops(), s);
    std::vector<value_id> exposed;
    for (const std::uint32_t m : pieces.outputs()) {
      const value_id v = pieces.graph().matches[m].value[s];
      const node_id maker = whole.index().producer(v);
      if (whole.index().kind(maker) == node_kind::constant || ranges::binary_search(ops, maker)) exposed.push_back(v);
    }
    return {whole, std::move(ops), std::move(exposed)};
  }

  std::deque<T> converted_;
  std::unordered_map<value_id, const T*> given_;
  std::vector<const T*> inputs_;
  std::vector<value_id> wanted_;
};

}  // namespace culprit
