#pragma once

#include <culprit/error.hpp>
#include <culprit/graph/ids.hpp>
#include <functional>
#include <numeric>
#include <queue>
#include <string>
#include <vector>

namespace culprit::detail {

/// Where a value lies in the memory that it shares with others. By default it fills all of it.
struct byte_extent {
  std::size_t begin = 0, end = SIZE_MAX;

  [[nodiscard]] bool meets(const byte_extent& other) const { return begin < other.end && other.begin < end; }
  [[nodiscard]] bool holds(const byte_extent& part) const {
    return begin <= part.begin && part.begin <= part.end && part.end <= end;
  }
};

/// A graph as the user listed it: plain arrays by position, not yet sorted or checked.
struct graph_draft {
  std::vector<node_kind> kinds;
  std::vector<bool> is_tensor;
  std::vector<std::string> names, ops, value_names;  // empty where the traits give none
  list_table<value_id> inputs, results;
  list_table<value_id> overwritten, shared;  // empty unless the traits list writes; the second holds the first
  std::vector<std::uint32_t> producer;       // by value
  std::vector<byte_extent> extents;          // by value; empty where the traits give none
  std::vector<value_id> outputs;
  bool lists_outputs = false;

  [[nodiscard]] std::string name(std::size_t position) const {
    if (!names.empty() && !names[position].empty()) return names[position];
    return '#' + std::to_string(position);
  }
};

[[noreturn]] inline void report_cycle(const graph_draft& draft, const std::vector<std::uint32_t>& waiting) {
  // Every node that still waits reads another that does, so walking back must come round.
  std::size_t at = 0;
  while (waiting[at] == 0) ++at;
  std::vector<bool> seen(waiting.size());
  while (!seen[at]) {
    seen[at] = true;
    for (const value_id v : draft.inputs[at]) {
      if (waiting[draft.producer[to_index(v)]] == 0) continue;
      at = draft.producer[to_index(v)];
      break;
    }
  }
  throw bad_input("node " + quote(draft.name(at)) + " is on a cycle; expected a graph without cycles");
}

/// Positions in topological order. A list that is sorted already keeps its order.
inline std::vector<std::uint32_t> topological_order(const graph_draft& draft) {
  const auto count = static_cast<std::uint32_t>(draft.kinds.size());
  const auto for_each_edge = [&](const auto& emit) {
    for (std::uint32_t n = 0; n < count; ++n) {
      for (const value_id v : draft.inputs[n]) emit(draft.producer[to_index(v)], n);
    }
  };
  std::vector<std::uint32_t> order(count);
  std::iota(order.begin(), order.end(), 0U);
  bool sorted = true;
  for_each_edge([&](std::uint32_t from, std::uint32_t to) { sorted = sorted && from < to; });
  if (sorted) return order;

  const auto readers = list_table<std::uint32_t>::grouped(count, for_each_edge);
  std::vector<std::uint32_t> waiting(count);
  std::priority_queue<std::uint32_t, std::vector<std::uint32_t>, std::greater<>> ready;
  for (std::uint32_t n = 0; n < count; ++n) {
    waiting[n] = static_cast<std::uint32_t>(draft.inputs[n].size());
    if (waiting[n] == 0) ready.push(n);
  }
  order.clear();
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const std::uint32_t reader : readers[order.back()]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  if (order.size() < count) report_cycle(draft, waiting);
  return order;
}

}  // namespace culprit::detail
