#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

namespace culprit {

/// Takes a hook away again. Dropping the handle leaves the hook in place.
class hook_handle {
 public:
  hook_handle() = default;
  explicit hook_handle(std::function<void()> remove) : remove_(std::move(remove)) {}

  /// Safe to call twice, from within a hook, or after the guard has gone.
  void remove() const {
    if (remove_) remove_();
  }

 private:
  std::function<void()> remove_;
};

namespace detail {

template <class... Args>
class hook_list {
 public:
  using hook = std::function<void(Args...)>;

  hook_handle add(hook added) {
    const std::lock_guard lock(state_->mutex);
    const std::size_t number = state_->added++;
    state_->hooks[number] = std::make_shared<hook>(std::move(added));
    return hook_handle([weak = std::weak_ptr(state_), number] {
      if (const auto alive = weak.lock()) {
        const std::lock_guard removing(alive->mutex);
        alive->hooks.erase(number);
      }
    });
  }

  /// In the order in which they were added.
  void operator()(Args... args) const {
    std::unique_lock lock(state_->mutex);
    const auto hooks = state_->hooks;
    lock.unlock();
    for (const auto& each : hooks) (*each.second)(args...);
  }

 private:
  struct state {
    std::mutex mutex;
    std::map<std::size_t, std::shared_ptr<hook>> hooks;
    std::size_t added = 0;
  };
  std::shared_ptr<state> state_ = std::make_shared<state>();
};

}  // namespace detail
}  // namespace culprit
