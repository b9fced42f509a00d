#pragma once

#include <ggml-cpp.h>

#include <algorithm>
#include <culprit/error.hpp>
#include <utility>
#include <vector>

namespace culprit::detail {

/// One buffer in which each tensor has guard bytes on both sides.
class ggml_guarded_memory {
 public:
  /// Places the tensors of these contexts.
  ggml_guarded_memory(ggml_backend_t backend, std::initializer_list<ggml_context*> contexts) {
    ggml_backend_buffer_type_t kind = ggml_backend_get_default_buffer_type(backend);
    const std::size_t alignment = ggml_backend_buft_get_alignment(kind), width = GGML_PAD(guard_size, alignment);
    const auto room_for = [&](const ggml_tensor* t) {
      return GGML_PAD(ggml_backend_buft_get_alloc_size(kind, t), alignment);
    };
    std::vector<ggml_tensor*> views;
    std::size_t total = 0;
    for (ggml_context* context : contexts) {
      for (ggml_tensor* t = ggml_get_first_tensor(context); t != nullptr; t = ggml_get_next_tensor(context, t)) {
        (t->view_src == nullptr ? guarded_ : views).push_back(t);
        total += t->view_src == nullptr ? room_for(t) + 2 * width : 0;
      }
    }
    context_.reset(ggml_init({(2 * guarded_.size() + 1) * ggml_tensor_overhead(), nullptr, true}));
    buffer_.reset(ggml_backend_buft_alloc_buffer(kind, total));
    if (!buffer_) throw harness_error(std::string("cannot allocate a graph on ") + ggml_backend_name(backend));
    auto* next = static_cast<std::byte*>(ggml_backend_buffer_get_base(buffer_.get()));
    const auto place = [&](ggml_tensor* t, std::size_t room) {
      ggml_backend_tensor_alloc(buffer_.get(), t, std::exchange(next, next + room));
    };
    const auto add_guard = [&] {
      place(guards_.emplace_back(ggml_new_tensor_1d(context_.get(), GGML_TYPE_I8, guard_size)), width);
      ggml_backend_tensor_set(guards_.back(), pattern_.data(), 0, guard_size);
    };
    for (ggml_tensor* t : guarded_) {
      add_guard();
      place(t, room_for(t));
      add_guard();
    }
    for (ggml_tensor* view : views) ggml_backend_view_init(view);
  }

  /// Where a guard has changed, or nothing.
  [[nodiscard]] std::string breach() const {
    std::vector<std::uint8_t> now(guard_size);
    for (std::size_t i = 0; i < guards_.size(); ++i) {
      ggml_backend_tensor_get(guards_[i], now.data(), 0, guard_size);
      if (now != pattern_)
        return (i % 2 == 0 ? "before the start of " : "past the end of ") + quote(guarded_[i / 2]->name);
    }
    return "";
  }

 private:
  static constexpr std::size_t guard_size = 4096;

  std::vector<std::uint8_t> pattern_ = std::vector<std::uint8_t>(guard_size, 0xa5);
  ggml_context_ptr context_;
  ggml_backend_buffer_ptr buffer_;
  std::vector<ggml_tensor*> guarded_, guards_;
};

}  // namespace culprit::detail
