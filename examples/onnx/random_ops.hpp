#pragma once

#include <culprit/probe/detail/pieces.hpp>

#include "backends.hpp"

namespace tool {

/// The ops that draw random numbers, in order.
std::vector<culprit::node_id> random_nodes(const culprit::indexed_graph<model>& whole);

/// Two runtimes need not draw the same numbers, so this candidate leaves such ops to the reference.
template <class G, class T>
struct sparing_candidate {
  static constexpr bool preserves_inputs = true;

  culprit::any_backend<G, T> reference, candidate;
  std::vector<culprit::node_id> random;
  culprit::detail::worker_tag worker = candidate.worker;

  std::vector<T> operator()(const culprit::region<G>& r, culprit::arguments<T> inputs) const {
    namespace detail = culprit::detail;
    const auto is_random = [&](culprit::node_id n) { return std::ranges::binary_search(random, n); };
    if (std::ranges::none_of(r.ids().ops, is_random)) return candidate.run(r, inputs);
    std::vector<std::vector<culprit::node_id>> pieces;
    for (const culprit::node_id n : r.ids().ops) {
      if (pieces.empty() || is_random(pieces.back().back()) != is_random(n)) pieces.emplace_back();
      pieces.back().push_back(n);
    }
    std::vector<detail::any_value> lent;
    for (const T& input : inputs) lent.emplace_back(detail::any_value(), &input);
    const auto run_piece = [&](const culprit::region_ids& piece, std::span<const detail::any_value> fed) {
      return std::optional(
          detail::make_runner(r.whole(), is_random(piece.ops.front()) ? reference : candidate)(piece, fed));
    };
    const auto results = detail::run_in_pieces(r.whole().index(), r.ids(), lent, pieces, run_piece);
    std::vector<T> out;
    for (std::size_t i = 0; results && i < results->size(); ++i)
      out.push_back(*static_cast<const T*>((*results)[i].get()));
    return out;
  }

  [[nodiscard]] std::vector<std::string> passes() const { return candidate.passes(); }
  [[nodiscard]] sparing_candidate without(const std::vector<std::string>& names) const {
    return {reference, candidate.without(names), random};
  }
};

}  // namespace tool
