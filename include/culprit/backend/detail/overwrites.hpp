#pragma once

#include <cstring>
#include <culprit/graph/region.hpp>
#include <culprit/tensor/detail/structure.hpp>
#include <culprit/tensor/view.hpp>
#include <span>
#include <vector>

namespace culprit::detail {

/// Of all the host tensors in a value. It only has to notice an accident.
template <class T>
std::uint64_t checksum(const T& value) {
  std::uint64_t sum = 0;
  for_each_view(value, [&](const tensor_view& view) {
    if (view.location != device::cpu) return;
    const std::span<const std::byte> bytes = byte_range(view);
    for (std::size_t at = 0; at < bytes.size(); at += 8) {
      std::uint64_t word = 0;
      if (bytes.size() - at >= 8) std::memcpy(&word, bytes.data() + at, 8);
      if (bytes.size() - at < 8) std::memcpy(&word, bytes.data() + at, bytes.size() - at);
      sum += (word ^ (word >> 32U)) * (2 * at + 0x9E3779B97F4A7C15U);
    }
  });
  return sum;
}

/// Notices a backend that writes to an argument that it must leave alone.
template <graph G, class T>
class input_watch {
 public:
  input_watch(const region<G>& r, std::span<T* const> inputs, bool promised)
      : region_(r), inputs_(inputs), promised_(promised) {
    if (!promised && !lists_writes<G>) return;
    for (const T* input : inputs) sums_.push_back(checksum(*input));
  }

  void check() const {
    const graph_index& graph = region_.whole().index();
    for (std::size_t i = 0; i < sums_.size(); ++i) {
      if (checksum(*inputs_[i]) == sums_[i]) continue;
      const value_id v = region_.ids().inputs[i];
      // It was lent the reference's own value, so nothing that follows could be trusted.
      if (promised_)
        throw harness_error(
            "a backend overwrote " + quote(graph.name(v)) +
            "; expected no preserves_inputs on such a backend, and a tensor_traits::clone that copies memory");
      const auto writes_to_it = [&](node_id n) {
        return ranges::any_of(graph.overwrites(n), [&](value_id w) { return graph.storage(w) == graph.storage(v); });
      };
      if (!ranges::any_of(region_.ids().ops, writes_to_it))
        throw error("the backend overwrote its input " + quote(graph.name(v)) + ", which no op here writes to");
    }
  }

 private:
  const region<G>& region_;
  std::span<T* const> inputs_;
  bool promised_;
  std::vector<std::uint64_t> sums_;
};

}  // namespace culprit::detail
