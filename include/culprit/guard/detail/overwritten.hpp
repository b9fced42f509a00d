#pragma once

#include <cstring>
#include <culprit/graph/index.hpp>
#include <culprit/tensor/buffer.hpp>
#include <culprit/tensor/detail/structure.hpp>
#include <vector>

// Graphs that are meant to write to their inputs, as one that fills a cache is.
namespace culprit::detail {

/// By input.
inline std::vector<bool> overwritten_inputs(const graph_index& graph) {
  std::vector<bool> is_written(graph.value_count()), out;
  for (const node_id n : graph.ops()) {
    for (const value_id v : graph.overwrites(n)) is_written[graph.storage(v)] = true;
  }
  for (const value_id v : graph.inputs()) out.push_back(is_written[graph.storage(v)]);
  return out;
}

/// Puts the elements of `kept` back into the memory of `changed`, which others may share. False if it cannot.
template <class T>
bool restore_in_place(T& changed, const T& kept) {
  std::vector<buffer> originals;
  for_each_view(kept, [&](const tensor_view& view) {
    if (view.location == device::cpu) originals.emplace_back(view);
  });
  const auto for_each_pair = [&](const auto& holds) {
    std::size_t next = 0;
    bool all_hold = true;
    for_each_view(changed, [&](const tensor_view& view) {
      all_hold = all_hold && next < originals.size() && view.location == device::cpu &&
                 view.type == originals[next].type() && view.shape == originals[next].shape() &&
                 holds(view, originals[next]);
      ++next;
    });
    return all_hold && next > 0 && next == originals.size();
  };
  const auto write = [](const tensor_view& view, const buffer& from) {
    const dims strides = strides_of(view);
    const std::size_t size = size_of(view.type);
    for (std::size_t i = 0; i < from.size(); ++i) {
      const std::byte* to = element_at(view, offset_of(static_cast<std::int64_t>(i), view.shape, strides));
      std::memcpy(const_cast<std::byte*>(to), from.data() + i * size, size);
    }
    return true;
  };
  // The traits may have shown a copy, and not the value's own memory.
  const auto is_back = [](const tensor_view& view, const buffer& from) {
    return std::memcmp(buffer(view).data(), from.data(), from.size_bytes()) == 0;
  };
  return for_each_pair(write) && for_each_pair(is_back);
}

}  // namespace culprit::detail
