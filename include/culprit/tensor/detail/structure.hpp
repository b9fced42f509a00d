#pragma once

#include <cstdlib>
#include <culprit/graph/detail/uncallable_traits.hpp>
#include <culprit/tensor/traits.hpp>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>
#include <variant>

// A value is a tensor, or a variant, optional, tuple, list or map of values, or anything else.
namespace culprit::detail {

template <class T, template <class...> class Template>
inline constexpr bool is_instance = false;
template <template <class...> class Template, class... Args>
inline constexpr bool is_instance<Template<Args...>, Template> = true;

template <class T>
concept variant_value = is_instance<T, std::variant>;
template <class T>
concept optional_value = is_instance<T, std::optional>;
template <class T>
concept tuple_value = is_instance<T, std::tuple> || is_instance<T, std::pair>;
template <class T>
concept list_value = std::ranges::sized_range<T> && !tensor<T> && !text<T>;
template <class T>
concept map_value = list_value<T> && requires { typename T::mapped_type; };

template <class T>
concept packed_value = requires(const T& t) { tensor_traits<T>::unpack(t); };
template <packed_value T>
using parts_of = std::remove_cvref_t<decltype(tensor_traits<T>::unpack(std::declval<const T&>()))>;

template <class T>
concept has_clone = requires(const T& t) {
  { tensor_traits<T>::clone(t) } -> std::convertible_to<T>;
};

template <class T>
void check_tensor_traits() {
  using traits = tensor_traits<T>;
  CULPRIT_CHECK_TRAIT(traits, view, "view(const T&) that gives a tensor_view", tensor<T>)
  CULPRIT_CHECK_TRAIT(traits, clone, "clone(const T&) that gives a T", has_clone<T>)
  CULPRIT_CHECK_TRAIT(traits, unpack, "unpack(const T&)", packed_value<T>)
  CULPRIT_CHECK_TRAIT(traits, storage, "storage(const T&)", requires(const T& t) { traits::storage(t); })
  CULPRIT_CHECK_TRAIT(
      traits, make, "make(const tensor_view&, const std::shared_ptr<void>&)",
      requires(const tensor_view& v, const std::shared_ptr<void>& owner) { traits::make(v, owner); })
}

/// Calls `visit(view)` for each tensor in a value. A part that `visit.take_whole` accepts is not looked into.
template <class T>
void for_each_view([[maybe_unused]] const T& value, [[maybe_unused]] const auto& visit) {
  check_tensor_traits<T>();
  if constexpr (tensor<T>) {
    visit(view_of(value));
  } else if constexpr (requires { visit.take_whole(value); }) {
    visit.take_whole(value);
  } else if constexpr (packed_value<T>) {
    for_each_view(tensor_traits<T>::unpack(value), visit);
  } else if constexpr (variant_value<T>) {
    std::visit([&](const auto& held) { detail::for_each_view(held, visit); }, value);
  } else if constexpr (optional_value<T>) {
    if (value) for_each_view(*value, visit);
  } else if constexpr (tuple_value<T>) {
    std::apply([&](const auto&... items) { (detail::for_each_view(items, visit), ...); }, value);
  } else if constexpr (list_value<T>) {
    for (const std::ranges::range_value_t<T>& item : value) for_each_view(item, visit);
  }
}

struct type_namer {
  std::vector<std::string>& names;

  void operator()(const tensor_view& view) const { names.push_back(to_string(view)); }

  template <class T>
    requires requires(const T& t) { tensor_traits<T>::type_name(t); }
  void take_whole(const T& value) const {
    names.push_back(tensor_traits<T>::type_name(value));
  }
};

/// A text such as "float32[2, 3]" for each tensor in a value.
template <class T>
std::vector<std::string> type_names_of(const T& value) {
  std::vector<std::string> names;
  for_each_view(value, type_namer{names});
  return names;
}

/// A copy through which the original cannot be changed.
template <class T>
T clone(const T& value) {
  check_tensor_traits<T>();
  if constexpr (has_clone<T>) {
    return tensor_traits<T>::clone(value);
  } else if constexpr (variant_value<T>) {
    return std::visit([](const auto& held) { return T(detail::clone(held)); }, value);
  } else if constexpr (optional_value<T>) {
    return value ? T(detail::clone(*value)) : T();
  } else if constexpr (tuple_value<T>) {
    return std::apply([](const auto&... items) { return T(detail::clone(items)...); }, value);
  } else if constexpr (map_value<T>) {
    T out;
    for (const auto& [key, item] : value) out.emplace(key, detail::clone(item));
    return out;
  } else if constexpr (list_value<T> && requires(T list) { list.push_back(std::move(*list.begin())); }) {
    T out;
    for (const auto& item : value) out.push_back(detail::clone(item));
    return out;
  } else if constexpr (!std::copy_constructible<T>) {
    static_assert(std::is_void_v<T>, "culprit: a move-only value needs tensor_traits<T>::clone");
    std::abort();
  } else {
    static_assert(
        !requires { requires tensor_traits<T>::borrows; },
        "culprit: the values of a search must own their memory; a view or a map does not");
    return value;
  }
}

}  // namespace culprit::detail
