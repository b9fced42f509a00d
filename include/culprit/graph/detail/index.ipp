#pragma once

#include <culprit/graph/index.hpp>

culprit::graph_index::graph_index(detail::graph_draft draft)
    : draft_(std::move(draft)),
      position_(detail::topological_order(draft_)),
      id_(position_.size()),
      aliases_(draft_, position_) {
  for (std::size_t i = 0; i < position_.size(); ++i) {
    const auto n = static_cast<node_id>(i);
    id_[position_[i]] = n;
    if (kind(n) == node_kind::op) ops_.push_back(n);
  }
  for (const node_id n : id_) {
    check_sources(n);
    if (kind(n) == node_kind::input) detail::append(inputs_, outputs(n));
  }
  readers_ = detail::list_table<node_id>::grouped(value_count(), [&](const auto& emit) {
    for (const node_id n : ops_) {
      for (const value_id v : inputs(n)) emit(to_index(v), n);
    }
  });
  if (!draft_.lists_outputs) return_unread_results();
  returned_.resize(value_count());
  for (const value_id v : outputs()) returned_[to_index(v)] = true;
}

void culprit::graph_index::tie(std::span<const std::pair<node_id, node_id>> pairs) {
  if (pairs.empty()) return;
  std::vector<node_id> ring(node_count()), leader(node_count());
  for (std::size_t i = 0; i < ring.size(); ++i) ring[i] = tied_to(leader[i] = static_cast<node_id>(i));
  const auto root = [&](node_id n) {
    while (leader[to_index(n)] != n) n = leader[to_index(n)] = leader[to_index(leader[to_index(n)])];
    return n;
  };
  for (std::size_t i = 0; i < ring.size(); ++i) leader[to_index(root(ring[i]))] = root(static_cast<node_id>(i));
  // To swap two links joins two rings, but would cut one in two.
  for (const auto& [one, other] : pairs) {
    if (root(one) == root(other)) continue;
    leader[to_index(root(other))] = root(one);
    std::swap(ring[to_index(one)], ring[to_index(other)]);
  }
  ties_ = std::move(ring);
}
