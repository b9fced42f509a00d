#pragma once

#include <cfenv>
#include <concepts>
#include <culprit/error.hpp>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace culprit {

namespace detail {

struct snapshot {
  std::string name;
  std::function<void()> restore;  // null for what may not change
  std::function<bool()> changed;  // null for what cannot be compared
};

template <class Get>
auto take_snapshot(const Get& get, snapshot& out) {
  using value = std::remove_cvref_t<std::invoke_result_t<const Get&>>;
  auto before = std::make_shared<const value>(get());
  if constexpr (std::equality_comparable<value>) out.changed = [=] { return !(get() == *before); };
  return before;
}

}  // namespace detail

/// Something outside the graph that a compile or a probe must leave as it found it.
using guarded_state = std::function<detail::snapshot()>;

/// State that is read by `get()`, and put back by `set(value)`.
template <std::invocable Get, class Set>
guarded_state preserve(const Get& get, const Set& set) {
  return [get = std::decay_t<Get>(get), set = std::decay_t<Set>(set)] {
    detail::snapshot out;
    out.restore = [set, before = detail::take_snapshot(get, out)] { set(*before); };
    return out;
  };
}

/// An object that can be copied, such as a random engine. It must outlive the guard.
template <std::copyable State>
guarded_state preserve(State& object) {
  return preserve([&object] { return object; }, [&object](const State& before) { object = before; });
}

/// State that cannot be put back. A compile that changes `get()` has failed.
template <std::invocable Get>
  requires std::equality_comparable<std::invoke_result_t<const Get&>>
guarded_state forbid_change(std::string name, Get get) {
  return [name = std::move(name), get] {
    detail::snapshot out{name, {}, {}};
    detail::take_snapshot(get, out);
    return out;
  };
}

namespace detail {

/// The floating-point environment and the user's state, at one moment.
class saved_state {
 public:
  explicit saved_state(const std::vector<guarded_state>& watched) {
    std::fegetenv(&environment_);
    for (const guarded_state& state : watched) snapshots_.push_back(state());
  }

  void restore() const {
    for (const snapshot& s : snapshots_) {
      if (s.restore) s.restore();
    }
    std::fesetenv(&environment_);
  }

  [[nodiscard]] bool has_changed() const {
    for (const snapshot& s : snapshots_) {
      if (s.changed && s.changed()) return true;
    }
    return false;
  }

  void check_forbidden_changes() const {
    for (const snapshot& s : snapshots_) {
      if (!s.restore && s.changed()) throw error("the compiler changed " + quote(s.name) + "; expected it to stay");
    }
  }

 private:
  std::fenv_t environment_{};
  std::vector<snapshot> snapshots_;
};

/// Calls `work`, and puts the state back whether it returns or throws.
auto preserving(const std::vector<guarded_state>& watched, const auto& work) {
  const saved_state before(watched);
  try {
    auto result = work();
    before.restore();
    return result;
  } catch (...) {
    before.restore();
    throw;
  }
}

}  // namespace detail
}  // namespace culprit
