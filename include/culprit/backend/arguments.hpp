#pragma once

#include <concepts>
#include <cstddef>
#include <iterator>
#include <span>

namespace culprit {

/// Values that are lent to a call. They need not lie side by side, so move-only ones are not moved.
template <class T>
class arguments {
 public:
  class iterator {
   public:
    using value_type = std::remove_const_t<T>;
    using difference_type = std::ptrdiff_t;
    using reference = T&;
    using pointer = T*;
    using iterator_category = std::forward_iterator_tag;

    iterator() = default;
    explicit iterator(T* const* at) : at_(at) {}

    T& operator*() const { return **at_; }
    T* operator->() const { return *at_; }
    iterator& operator++() {
      ++at_;
      return *this;
    }
    iterator operator++(int) { return iterator(at_++); }
    bool operator==(const iterator&) const = default;

   private:
    T* const* at_ = nullptr;
  };

  arguments() = default;
  explicit arguments(std::span<T* const> items) : items_(items) {}

  /// The same values, read-only.
  template <class Mutable>
    requires std::same_as<const Mutable, T>
  arguments(const arguments<Mutable>& other) : items_(other.addresses()) {}

  [[nodiscard]] std::span<T* const> addresses() const { return items_; }
  [[nodiscard]] std::size_t size() const { return items_.size(); }
  [[nodiscard]] bool empty() const { return items_.empty(); }
  T& operator[](std::size_t i) const { return *items_[i]; }
  [[nodiscard]] iterator begin() const { return iterator(items_.data()); }
  [[nodiscard]] iterator end() const { return iterator(items_.data() + items_.size()); }

 private:
  std::span<T* const> items_;
};

}  // namespace culprit
