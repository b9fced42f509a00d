#pragma once

#include <culprit/graph/detail/draft.hpp>
#include <numeric>
#include <range/v3/algorithm/upper_bound.hpp>
#include <vector>

namespace culprit::detail {

/// Which values share memory, and which ops cannot be cut apart because of it.
class aliasing {
 public:
  aliasing() = default;

  /// `order` has the draft's positions in the order in which they run.
  aliasing(const graph_draft& draft, const std::vector<std::uint32_t>& order) {
    if (draft.overwritten.size() == 0) return;
    storage_.resize(draft.producer.size());
    std::iota(storage_.begin(), storage_.end(), 0U);
    for (const std::uint32_t position : order) {
      for (const value_id source : draft.shared[position]) {
        for (const value_id v : draft.results[position]) storage_[find_root(to_index(v))] = find_root(to_index(source));
      }
    }
    for (std::size_t v = 0; v < storage_.size(); ++v) storage_[v] = find_root(v);
    take_extents(draft);
    tie_stale_reads(draft, order);
  }

  [[nodiscard]] std::size_t storage(value_id v) const { return storage_.empty() ? to_index(v) : storage_[to_index(v)]; }

  [[nodiscard]] bool overlap(value_id a, value_id b) const {
    return storage(a) == storage(b) && extent(a).meets(extent(b));
  }

  /// The ops that must run together form a ring.
  [[nodiscard]] node_id tied_to(node_id n) const { return ring_.empty() ? n : ring_[to_index(n)]; }

 private:
  struct write {
    node_id op;
    value_id target;
  };

  [[nodiscard]] byte_extent extent(value_id v) const {
    return extents_.empty() ? byte_extent{} : extents_[to_index(v)];
  }

  /// Offsets can be compared only where each value is cut from one other. Elsewhere the whole storage counts.
  void take_extents(const graph_draft& draft) {
    if (draft.extents.empty()) return;
    std::vector<bool> is_unclear(storage_.size());
    for (std::size_t v = 0; v < storage_.size(); ++v) {
      const auto sources = draft.shared[draft.producer[v]];
      for (const value_id source : sources) {
        if (source != sources.front() || !draft.extents[to_index(source)].holds(draft.extents[v]))
          is_unclear[storage_[v]] = true;
      }
    }
    for (std::size_t v = 0; v < storage_.size(); ++v)
      extents_.push_back(is_unclear[storage_[v]] ? byte_extent{} : draft.extents[v]);
  }

  /// Of an operand, an op that only cuts one view from it depends on no more than that view.
  [[nodiscard]] value_id part_read(const graph_draft& draft, std::uint32_t position, value_id operand) const {
    const auto shared = draft.shared[position];
    const bool is_view = draft.overwritten[position].empty() && shared.size() == 1 && shared.front() == operand &&
                         draft.results[position].size() == 1;
    return is_view && !extents_.empty() ? draft.results[position].front() : operand;
  }

  std::uint32_t find_root(std::size_t v) {
    while (storage_[v] != v) v = storage_[v] = storage_[storage_[v]];
    return static_cast<std::uint32_t>(v);
  }

  /// An op that reads a value after its memory was overwritten depends on the writer, though no edge
  /// says so. Both must get that memory through one value, so the views between go with them.
  void tie_stale_reads(const graph_draft& draft, const std::vector<std::uint32_t>& order) {
    std::vector<node_id> id_at(order.size());
    for (std::size_t i = 0; i < order.size(); ++i) {
      id_at[order[i]] = static_cast<node_id>(i);
      ring_.push_back(static_cast<node_id>(i));
    }
    const auto maker = [&](value_id v) { return id_at[draft.producer[to_index(v)]]; };
    const auto writers = list_table<write>::grouped(storage_.size(), [&](const auto& emit) {
      for (const std::uint32_t position : order) {
        for (const value_id v : draft.overwritten[position]) emit(storage(v), write{id_at[position], v});
      }
    });
    std::vector<std::uint32_t> leader(order.size());
    std::iota(leader.begin(), leader.end(), 0U);
    const auto leader_of = [&](node_id n) {
      std::size_t at = to_index(n);
      while (leader[at] != at) at = leader[at] = leader[leader[at]];
      return static_cast<std::uint32_t>(at);
    };
    std::vector<std::size_t> seen_by(order.size());
    std::size_t ties = 0;
    const auto tie = [&](std::vector<node_id> pending, value_id stale) {
      for (const write& each : writers[storage(stale)]) {
        if (overlap(each.target, stale)) pending.push_back(each.op);
      }
      const node_id anchor = pending.back();
      for (++ties; !pending.empty();) {
        const node_id n = pending.back();
        pending.pop_back();
        if (std::exchange(seen_by[to_index(n)], ties) == ties || draft.kinds[order[to_index(n)]] != node_kind::op)
          continue;
        if (leader_of(n) != leader_of(anchor)) {
          leader[leader_of(n)] = leader_of(anchor);
          std::swap(ring_[to_index(n)], ring_[to_index(anchor)]);
        }
        for (const value_id v : draft.inputs[order[to_index(n)]]) {
          if (storage(v) == storage(stale) && !draft.shared[draft.producer[to_index(v)]].empty())
            pending.push_back(maker(v));
        }
      }
    };
    const auto is_stale = [&](value_id v, value_id part, std::size_t when) {
      const auto writes = writers[storage(v)];
      for (auto next = ranges::upper_bound(writes, maker(v), std::less<>(), &write::op);
           next != writes.end() && to_index(next->op) < when; ++next) {
        if (overlap(next->target, part)) return true;
      }
      return false;
    };
    // The graph returns a value as it is at the end, so no op outside its group may need it as it was.
    std::vector<bool> is_returned_stale(storage_.size());
    for (const value_id v : draft.outputs) {
      is_returned_stale[to_index(v)] = is_stale(v, v, order.size());
      if (is_returned_stale[to_index(v)]) tie({maker(v)}, v);
    }
    for (const std::uint32_t position : order) {
      for (const value_id read : draft.inputs[position]) {
        if (is_returned_stale[to_index(read)]) {
          tie({id_at[position]}, read);
        } else if (const value_id part = part_read(draft, position, read);
                   is_stale(read, part, to_index(id_at[position]))) {
          tie({id_at[position]}, part);
        }
      }
    }
  }

  std::vector<std::uint32_t> storage_;  // by value
  std::vector<byte_extent> extents_;    // by value; empty if the traits give none
  std::vector<node_id> ring_;
};

}  // namespace culprit::detail
