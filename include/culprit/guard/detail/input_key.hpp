#pragma once

#include <array>
#include <culprit/backend/arguments.hpp>
#include <culprit/graph/index.hpp>
#include <culprit/tensor/detail/structure.hpp>
#include <string>
#include <vector>

namespace culprit::detail {

/// The dtypes, devices, shapes and strides of a call's tensors, as words. A few dozen tensors allocate nothing.
class input_key {
 public:
  template <class T>
  input_key(arguments<const T> inputs, bool with_extents) {
    for (std::size_t i = 0; i < inputs.size(); ++i)
      for_each_view(inputs[i], [&](const tensor_view& view) { add(i, view, with_extents); });
  }

  [[nodiscard]] std::span<const std::int64_t> words() const {
    return {spilled_.empty() ? local_.data() : spilled_.data(), size_};
  }

  /// For each tensor, a text for each of its properties.
  static std::vector<std::array<std::string, 5>> facts(std::span<const std::int64_t> words, const graph_index& graph) {
    std::vector<std::array<std::string, 5>> out;
    for (auto at = words.begin(); at != words.end();) {
      const auto head = static_cast<std::uint64_t>(*at++);
      const auto rank = static_cast<std::ptrdiff_t>(head >> 16U & 0xffffU);
      auto& fact = out.emplace_back();
      fact[0] = quote(graph.name(graph.inputs()[head >> 32U]));
      fact[1] = "dtype " + std::string(to_string(static_cast<dtype>(head & 0xffU)));
      fact[2] = (head & on_device) != 0 ? "device cuda" : "device cpu";
      if ((head & has_ordinal) != 0) fact[2] += ":" + std::to_string(*at++);
      fact[3] = "rank " + std::to_string(rank);
      if ((head & has_shape) == 0) continue;
      const dims shape = next(at, rank);
      fact[3] = "shape " + to_string(shape);
      fact[4] = "strides " + to_string((head & has_strides) != 0 ? next(at, rank) : row_major_strides(shape));
    }
    return out;
  }

  /// The first way in which a call differs from the one that was compiled.
  static std::string difference(std::span<const std::int64_t> compiled, std::span<const std::int64_t> called,
                                const graph_index& graph) {
    const auto before = facts(compiled, graph), now = facts(called, graph);
    for (std::size_t i = 0; i < (std::min)(before.size(), now.size()) && before[i][0] == now[i][0]; ++i) {
      const auto [was, is] = std::ranges::mismatch(before[i], now[i]);
      if (was != before[i].end()) return "input " + now[i][0] + " has " + *is + ", and was compiled for " + *was;
    }
    return "the inputs hold other tensors than they were compiled for";
  }

 private:
  static constexpr std::uint64_t on_device = 1U << 8U, has_shape = 1U << 9U, has_strides = 1U << 10U,
                                 has_ordinal = 1U << 11U;

  static dims next(auto& at, std::ptrdiff_t rank) {
    at += rank;
    return {at - rank, at};
  }

  static bool is_row_major(const tensor_view& view) {
    if (view.strides.size() != view.shape.size()) return true;
    const std::int64_t *shape = view.shape.begin(), *strides = view.strides.begin();
    std::int64_t step = 1;
    for (std::size_t axis = view.shape.size(); axis-- > 0; step *= shape[axis]) {
      if (strides[axis] != step) return false;
    }
    return true;
  }

  void add(std::uint64_t input, const tensor_view& view, bool with_extents) {
    const std::size_t extents = with_extents ? view.shape.size() : 0;
    const std::size_t steps = with_extents && !is_row_major(view) ? extents : 0;
    std::int64_t* out = room_for((view.ordinal >= 0 ? 2 : 1) + extents + steps);
    *out++ = static_cast<std::int64_t>(input << 32U | view.shape.size() << 16U | static_cast<std::uint64_t>(view.type) |
                                       (view.location != device::cpu ? on_device : 0) | (with_extents ? has_shape : 0) |
                                       (steps > 0 ? has_strides : 0) | (view.ordinal >= 0 ? has_ordinal : 0));
    if (view.ordinal >= 0) *out++ = view.ordinal;
    for (std::size_t axis = 0; axis < extents; ++axis) *out++ = view.shape[axis];
    for (std::size_t axis = 0; axis < steps; ++axis) *out++ = view.strides[axis];
  }

  std::int64_t* room_for(std::size_t count) {
    const std::size_t at = std::exchange(size_, size_ + count);
    if (size_ <= local_.size()) return local_.data() + at;
    if (spilled_.empty()) spilled_.assign(local_.data(), local_.data() + at);
    spilled_.resize(size_);
    return spilled_.data() + at;
  }

  std::array<std::int64_t, 512> local_;  // not cleared: that would cost more than the look-up
  std::vector<std::int64_t> spilled_;
  std::size_t size_ = 0;
};

}  // namespace culprit::detail
