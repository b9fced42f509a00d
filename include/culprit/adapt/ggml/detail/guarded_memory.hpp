#pragma once

#include <ggml-cpp.h>

#include <algorithm>
#include <cstring>
#include <culprit/adapt/ggml/detail/planned_graph.hpp>
#include <span>
#include <utility>
#include <vector>

namespace culprit::detail {

/// In pieces, so that a large weight is not held once more.
inline bool holds_bytes(const ggml_tensor* t, std::span<const std::uint8_t> expected) {
  std::vector<std::uint8_t> now((std::min)(expected.size(), std::size_t{1} << 20U));
  for (std::size_t at = 0; at < expected.size(); at += now.size()) {
    now.resize((std::min)(now.size(), expected.size() - at));
    ggml_backend_tensor_get(t, now.data(), at, now.size());
    if (std::memcmp(now.data(), expected.data() + at, now.size()) != 0) return false;
  }
  return true;
}

/// Buffers in which each tensor has guard bytes on both sides.
class ggml_guarded_memory {
 public:
  /// Places the tensors of these contexts.
  ggml_guarded_memory(ggml_backend_t backend, ggml_context* weights, std::initializer_list<ggml_context*> others) {
    if (ggml_get_first_tensor(weights) != nullptr) add_buffer(backend, {weights}, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    add_buffer(backend, others, GGML_BACKEND_BUFFER_USAGE_ANY);
  }

  /// Where a guard has changed, or nothing.
  [[nodiscard]] std::string breach() const {
    for (std::size_t i = 0; i < guards_.size(); ++i) {
      if (!holds_bytes(guards_[i], pattern_))
        return (i % 2 == 0 ? "before the start of " : "past the end of ") + quote(guarded_[i / 2]->name);
    }
    return "";
  }

 private:
  static constexpr std::size_t guard_size = 4096;

  void add_buffer(ggml_backend_t backend, std::initializer_list<ggml_context*> contexts,
                  ggml_backend_buffer_usage usage) {
    ggml_backend_buffer_type_t kind = ggml_backend_get_default_buffer_type(backend);
    const std::size_t alignment = ggml_backend_buft_get_alignment(kind), width = GGML_PAD(guard_size, alignment);
    const auto room_for = [&](const ggml_tensor* t) {
      return GGML_PAD(ggml_backend_buft_get_alloc_size(kind, t), alignment);
    };
    std::vector<ggml_tensor*> owners, views;
    std::size_t total = 0;
    for (ggml_context* context : contexts) {
      for (ggml_tensor* t = ggml_get_first_tensor(context); t != nullptr; t = ggml_get_next_tensor(context, t)) {
        (t->view_src == nullptr ? owners : views).push_back(t);
        total += t->view_src == nullptr ? room_for(t) + 2 * width : 0;
      }
    }
    ggml_context* context =
        contexts_.emplace_back(ggml_init({(2 * owners.size() + 1) * ggml_tensor_overhead(), nullptr, true})).get();
    ggml_backend_buffer_t buffer = buffers_.emplace_back(ggml_backend_buft_alloc_buffer(kind, total)).get();
    if (buffer == nullptr) throw ggml_out_of_memory(backend);
    ggml_backend_buffer_set_usage(buffer, usage);
    auto* next = static_cast<std::byte*>(ggml_backend_buffer_get_base(buffer));
    const auto place = [&](ggml_tensor* t, std::size_t room) {
      ggml_backend_tensor_alloc(buffer, t, std::exchange(next, next + room));
    };
    const auto add_guard = [&] {
      place(guards_.emplace_back(ggml_new_tensor_1d(context, GGML_TYPE_I8, guard_size)), width);
      ggml_backend_tensor_set(guards_.back(), pattern_.data(), 0, guard_size);
    };
    for (ggml_tensor* t : owners) {
      add_guard();
      place(guarded_.emplace_back(t), room_for(t));
      add_guard();
    }
    for (ggml_tensor* view : views) ggml_backend_view_init(view);
  }

  std::vector<std::uint8_t> pattern_ = std::vector<std::uint8_t>(guard_size, 0xa5);
  std::vector<ggml_context_ptr> contexts_;
  std::vector<ggml_backend_buffer_ptr> buffers_;
  std::vector<ggml_tensor*> guarded_, guards_;
};

}  // namespace culprit::detail
