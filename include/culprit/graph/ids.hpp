#pragma once

#include <cstddef>
#include <cstdint>
#include <range/v3/algorithm/binary_search.hpp>
#include <range/v3/algorithm/is_sorted.hpp>
#include <range/v3/algorithm/sort.hpp>
#include <range/v3/algorithm/unique.hpp>
#include <span>
#include <vector>

namespace culprit {

/// A node of an indexed graph. Ids count from 0 in topological order.
enum class node_id : std::uint32_t {};

/// One result of a node.
enum class value_id : std::uint32_t {};

enum class node_kind : std::uint8_t { input, constant, op };

constexpr std::size_t to_index(node_id id) { return static_cast<std::size_t>(id); }
constexpr std::size_t to_index(value_id id) { return static_cast<std::size_t>(id); }

namespace detail {

template <class T>
void sort_unique(std::vector<T>& items) {
  if (!ranges::is_sorted(items)) ranges::sort(items);
  items.erase(ranges::unique(items), items.end());
}

/// Items with equal keys keep their order. range-v3's stable_sort takes a second to compile for each type.
template <class T>
void sort_by(std::vector<T>& items, const auto& key_of) {
  std::vector<std::pair<double, std::size_t>> keys;
  for (const T& item : items) keys.emplace_back(key_of(item), keys.size());
  ranges::sort(keys);
  std::vector<T> sorted;
  for (const auto& key : keys) sorted.push_back(std::move(items[key.second]));
  items = std::move(sorted);
}

/// At most the first `count`.
template <class T>
std::span<const T> first_few(const std::vector<T>& items, std::size_t count) {
  return {items.data(), count < items.size() ? count : items.size()};
}

template <class T>
void append(std::vector<T>& items, const auto& more) {
  items.insert(items.end(), more.begin(), more.end());
}

/// Answers "is it one of these?" for sorted ids, at a cost that follows their number and not the
/// size of the graph.
class node_set {
 public:
  explicit node_set(std::span<const node_id> sorted) : sorted_(sorted) {
    if (sorted.empty()) return;
    first_ = to_index(sorted.front());
    const std::size_t width = to_index(sorted.back()) - first_ + 1;
    if (width > 64 * sorted.size()) return;
    bits_.resize(width);
    for (const node_id n : sorted) bits_[to_index(n) - first_] = true;
  }

  [[nodiscard]] bool contains(node_id n) const {
    if (bits_.empty()) return ranges::binary_search(sorted_, n);
    const std::size_t offset = to_index(n) - first_;
    return offset < bits_.size() && bits_[offset];
  }

 private:
  std::span<const node_id> sorted_;
  std::size_t first_ = 0;
  std::vector<bool> bits_;
};

/// Many short lists in two allocations.
template <class T>
class list_table {
 public:
  void push(T item) { items_.push_back(item); }
  void end_list() { ends_.push_back(static_cast<std::uint32_t>(items_.size())); }
  [[nodiscard]] std::size_t size() const { return ends_.size() - 1; }

  std::span<const T> operator[](std::size_t list) const {
    return std::span(items_).subspan(ends_[list], ends_[list + 1] - ends_[list]);
  }

  /// Builds `lists` lists from the pairs that `for_each_pair(emit)` emits. It is called twice.
  static list_table grouped(std::size_t lists, const auto& for_each_pair) {
    list_table table;
    table.ends_.assign(lists + 2, 0);
    for_each_pair([&](std::size_t list, T) { ++table.ends_[list + 2]; });
    for (std::size_t i = 2; i < table.ends_.size(); ++i) table.ends_[i] += table.ends_[i - 1];
    table.items_.resize(table.ends_.back());
    for_each_pair([&](std::size_t list, T item) { table.items_[table.ends_[list + 1]++] = item; });
    table.ends_.pop_back();
    return table;
  }

 private:
  std::vector<T> items_;
  std::vector<std::uint32_t> ends_{0};
};

}  // namespace detail
}  // namespace culprit
