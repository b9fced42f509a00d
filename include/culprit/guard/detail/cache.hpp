#pragma once

#include <algorithm>
#include <atomic>
#include <culprit/guard/compiler.hpp>
#include <culprit/guard/detail/input_key.hpp>
#include <deque>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <vector>

namespace culprit::detail {

/// A compiled graph, and the guards under which it may run.
template <class T>
class cache_entry {
 public:
  cache_entry(const input_key& key, const void* caller, compile_context<T> context, compiled<T> first, bool uncompiled)
      : object(caller), words_(key.words().begin(), key.words().end()), conditions_(std::move(context.conditions)) {
    replace(std::move(first), uncompiled);
  }

  struct version {
    compiled<T> code;
    bool is_reference;
  };

  [[nodiscard]] const version& current() const { return *current_.load(std::memory_order_acquire); }

  /// Other threads may still be running the old one, so it is kept.
  void replace(compiled<T> code, bool is_reference) {
    current_.store(&versions_.emplace_back(version{std::move(code), is_reference}), std::memory_order_release);
  }

  [[nodiscard]] bool holds(const input_key& key, arguments<const T> inputs) const {
    return std::ranges::equal(key.words(), words_) &&
           std::ranges::all_of(conditions_, [&](const auto& c) { return c.holds(inputs); });
  }

  [[nodiscard]] std::string why_not(const input_key& key, arguments<const T> inputs, const graph_index& graph) const {
    if (!std::ranges::equal(key.words(), words_)) return input_key::difference(words_, key.words(), graph);
    const auto broken = std::ranges::find_if(conditions_, [&](const auto& c) { return !c.holds(inputs); });
    return broken == conditions_.end() ? "a condition did not hold" : quote(broken->text) + " does not hold";
  }

  [[nodiscard]] std::vector<std::string> guards(const graph_index& graph) const {
    std::vector<std::string> out;
    for (const auto& fact : input_key::facts(words_, graph))
      out.push_back("input " + fact[0] + " has " + fact[1] + ", " + fact[2] + ", " + fact[3] +
                    (fact[4].empty() ? "" : ", ") + fact[4]);
    for (const auto& condition : conditions_) out.push_back(condition.text);
    return out;
  }

  const void* const object;
  std::atomic<cache_entry*> next = nullptr;

 private:
  std::vector<std::int64_t> words_;
  std::vector<typename compile_context<T>::condition> conditions_;
  std::deque<version> versions_;
  std::atomic<const version*> current_;
};

/// Entries are only ever added, so a look-up takes no lock. All else needs the guard's.
template <class T>
class guarded_cache {
 public:
  [[nodiscard]] cache_entry<T>* find(const input_key& key, arguments<const T> inputs, const void* object) const {
    cache_entry<T>* entry = first_.load(std::memory_order_acquire);
    while (entry != nullptr && !(entry->object == object && entry->holds(key, inputs)))
      entry = entry->next.load(std::memory_order_acquire);
    return entry;
  }

  template <class... Args>
  cache_entry<T>& add(Args&&... args) {
    std::atomic<cache_entry<T>*>& link = entries_.empty() ? first_ : entries_.back().next;
    cache_entry<T>& entry = entries_.emplace_back(std::forward<Args>(args)...);
    link.store(&entry, std::memory_order_release);
    return entry;
  }

  [[nodiscard]] const std::deque<cache_entry<T>>& entries() const { return entries_; }

 private:
  std::deque<cache_entry<T>> entries_;
  std::atomic<cache_entry<T>*> first_ = nullptr;
};

/// The latest few compiles of the reference. Calls past a limit may come in any number of shapes.
template <class T>
class recent_compiles {
 public:
  /// On a miss it calls `compile(context)`, with `compiling` held.
  std::shared_ptr<const compiled<T>> get(arguments<const T> inputs, std::recursive_mutex& compiling,
                                         const auto& compile) {
    const input_key key(inputs, true);
    if (auto known = find(key, inputs)) return known;
    const std::lock_guard lock(compiling);
    if (auto known = find(key, inputs)) return known;
    compile_context<T> context;
    compiled<T> code = compile(context);
    return add(key, std::move(context), std::move(code));
  }

 private:
  [[nodiscard]] std::shared_ptr<const compiled<T>> find(const input_key& key, arguments<const T> inputs) const {
    const std::shared_lock lock(mutex_);
    for (const auto& entry : entries_) {
      if (entry->holds(key, inputs)) return {entry, &entry->current().code};
    }
    return nullptr;
  }

  std::shared_ptr<const compiled<T>> add(const input_key& key, compile_context<T> context, compiled<T> code) {
    constexpr std::size_t most = 64;
    const auto entry = std::make_shared<const cache_entry<T>>(key, nullptr, std::move(context), std::move(code), true);
    const std::lock_guard lock(mutex_);
    entries_.push_front(entry);
    if (entries_.size() > most) entries_.pop_back();
    return {entry, &entry->current().code};
  }

  mutable std::shared_mutex mutex_;
  std::deque<std::shared_ptr<const cache_entry<T>>> entries_;
};

}  // namespace culprit::detail
