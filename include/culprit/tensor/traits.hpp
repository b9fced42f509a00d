#pragma once

#include <concepts>
#include <culprit/tensor/view.hpp>
#include <ranges>
#include <span>
#include <string_view>

namespace culprit {

/// Specialize this for your tensor type, with static functions:
///
///   view(t)    a tensor_view of it
///   clone(t)   a copy that shares no memory; needed if the type is move-only or its copies share
///   borrows    true for a type that never owns its memory: it can be compared, but not cloned
///   default_rule   how a search compares, unless it is told otherwise
///   storage(t)   the bytes of the whole allocation that it lies in, so that a saved view keeps its offset
///   make(view, owner)    a tensor with the view's contents, for loading; `owner` keeps them alive
///
/// A value that is no tensor, but may hold some, has these in place of `view` and `make`:
///
///   unpack(t)     a variant, optional, tuple, list or map of what it holds
///   pack(parts)   the reverse
template <class T>
struct tensor_traits {};

template <class T>
concept tensor = requires(const T& t) {
  { tensor_traits<T>::view(t) } -> std::convertible_to<tensor_view>;
};

template <>
struct tensor_traits<tensor_view> {
  static tensor_view view(const tensor_view& t) { return t; }
  static constexpr bool borrows = true;
};

/// A number is a tensor of rank 0.
template <detail::scalar T>
struct tensor_traits<T> {
  static tensor_view view(const T& t) { return view_of(&t, {}); }
};

namespace detail {

template <class T>
concept text = std::convertible_to<const T&, std::string_view>;

template <class T>
inline constexpr bool is_flat_array = false;

template <class T, class Allocator>
inline constexpr bool is_flat_array<std::vector<T, Allocator>> = scalar<T> && !std::same_as<T, bool>;
template <class T, std::size_t N>
inline constexpr bool is_flat_array<std::array<T, N>> = scalar<T>;
template <class T, std::size_t N>
inline constexpr bool is_flat_array<std::span<T, N>> = scalar<T>;
template <class T, std::size_t N>
inline constexpr bool is_flat_array<T[N]> = scalar<T> && !std::same_as<T, char>;

}  // namespace detail

/// A std::vector, std::array, std::span or built-in array of numbers is a tensor of rank 1.
template <class T>
  requires detail::is_flat_array<T>
struct tensor_traits<T> {
  static tensor_view view(const T& t) { return view_of(std::data(t), {static_cast<std::int64_t>(std::size(t))}); }
  static constexpr bool borrows = std::ranges::borrowed_range<T>;
};

template <tensor T>
tensor_view view_of(const T& t) {
  return tensor_traits<T>::view(t);
}

}  // namespace culprit
