#pragma once

#include <culprit/tensor/buffer.hpp>
#include <culprit/tensor/detail/structure.hpp>
#include <memory>
#include <string>
#include <vector>

// The edge between the user's values and everything that writes them to a file or a socket.
namespace culprit::detail {

/// A value of any type, taken apart.
struct packed {
  enum class form : std::uint8_t { list, tensor, integer, text };

  form kind = form::list;
  std::vector<packed> items{};
  tensor_view view{};
  std::span<const std::byte> storage{};  // the allocation that the view lies in
  std::shared_ptr<void> owner{};         // null if the memory is only borrowed
  std::int64_t integer = 0;
  std::string text{};
  std::shared_ptr<const void> source{};  // the value itself, if nothing else holds it

  [[nodiscard]] const packed& as(form wanted, const char* name) const {
    if (kind != wanted) throw bad_input(std::string("a stored value is of another type; expected ") + name);
    return *this;
  }

  [[nodiscard]] const std::vector<packed>& list_of(std::size_t count) const {
    if (as(form::list, "a list").items.size() != count)
      throw bad_input("a stored value has " + counted(items.size(), "part") + "; expected " + std::to_string(count));
    return items;
  }
};

template <class Item, class Range>
std::vector<packed> pack_items(const Range& items);

/// The result borrows the value's memory.
template <class T>
packed pack([[maybe_unused]] const T& value) {
  packed out;
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    out.kind = packed::form::integer;
    out.integer = static_cast<std::int64_t>(value);
  } else if constexpr (packed_value<T>) {
    const auto parts = std::make_shared<parts_of<T>>(tensor_traits<T>::unpack(value));
    out.items.push_back(detail::pack(*parts));
    out.owner = parts;
  } else if constexpr (tensor<T>) {
    out.kind = packed::form::tensor;
    out.view = view_of(value);
    check_view(out.view);
    if (out.view.location != device::cpu)
      throw harness_error(
          "cannot save a tensor in device memory; expected tensor_traits::unpack to copy it to the host");
    out.storage = byte_range(out.view);
    if constexpr (requires { tensor_traits<T>::storage(value); }) out.storage = tensor_traits<T>::storage(value);
  } else if constexpr (text<T>) {
    out.kind = packed::form::text;
    out.text = std::string_view(value);
  } else if constexpr (variant_value<T>) {
    out.items.push_back(detail::pack(value.index()));
    out.items.push_back(std::visit([](const auto& held) { return detail::pack(held); }, value));
  } else if constexpr (optional_value<T>) {
    if (value) out.items.push_back(detail::pack(*value));
  } else if constexpr (tuple_value<T>) {
    std::apply([&](const auto&... items) { (out.items.push_back(detail::pack(items)), ...); }, value);
  } else if constexpr (list_value<T>) {
    out.items = pack_items<std::ranges::range_value_t<T>>(value);
  } else {
    static_assert(std::is_empty_v<T>, "culprit: saving this value needs tensor_traits<T>::unpack and pack");
  }
  return out;
}

/// Items that the range makes as it goes are kept alive by their results.
template <class Item, class Range>
std::vector<packed> pack_items(const Range& items) {
  std::vector<packed> out;
  for (auto&& item : items) {
    if constexpr (std::is_lvalue_reference_v<decltype(*std::ranges::begin(items))> &&
                  std::is_same_v<std::remove_cvref_t<decltype(item)>, Item>) {
      out.push_back(detail::pack(item));
    } else {
      const auto kept = std::make_shared<const Item>(std::forward<decltype(item)>(item));
      packed& made = out.emplace_back(detail::pack(*kept));
      made.source = kept;
    }
  }
  return out;
}

template <class T>
T unpack(const packed& stored);

template <class Variant, std::size_t Index = 0>
Variant unpack_alternative(std::size_t index, const packed& stored) {
  if constexpr (Index == std::variant_size_v<Variant>) {
    throw bad_input("a stored value is of another type; expected one of the variant's");
  } else {
    if (index != Index) return unpack_alternative<Variant, Index + 1>(index, stored);
    return Variant(std::in_place_index<Index>, unpack<std::variant_alternative_t<Index, Variant>>(stored));
  }
}

template <class T>
T unpack_tensor(const packed& stored) {
  if constexpr (requires { tensor_traits<T>::make(stored.view, stored.owner); }) {
    return tensor_traits<T>::make(stored.view, stored.owner);
  } else if constexpr (scalar<T>) {
    if (!stored.view.shape.empty())
      throw bad_input("a stored value is " + to_string(stored.view) + "; expected a number");
    return buffer(stored.view).as<T>()[0];
  } else {
    static_assert(is_flat_array<T>, "culprit: loading this tensor needs tensor_traits<T>::make");
    const buffer dense(stored.view);
    T out{};
    if constexpr (requires { out.resize(0); }) out.resize(dense.size());
    if (dense.shape().size() != 1 || out.size() != dense.size())
      throw bad_input("a stored value is " + to_string(stored.view) + "; expected a vector that fits");
    std::ranges::copy(dense.as<typename T::value_type>(), out.begin());
    return out;
  }
}

template <class T>
T unpack(const packed& stored) {
  using form = packed::form;
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    return static_cast<T>(stored.as(form::integer, "an integer").integer);
  } else if constexpr (packed_value<T>) {
    return tensor_traits<T>::pack(unpack<parts_of<T>>(stored.list_of(1)[0]));
  } else if constexpr (tensor<T>) {
    return unpack_tensor<T>(stored.as(form::tensor, "a tensor"));
  } else if constexpr (text<T>) {
    return T(stored.as(form::text, "text").text);
  } else if constexpr (variant_value<T>) {
    const auto& parts = stored.list_of(2);
    return unpack_alternative<T>(unpack<std::size_t>(parts[0]), parts[1]);
  } else if constexpr (optional_value<T>) {
    return stored.as(form::list, "an optional").items.empty() ? T()
                                                              : T(unpack<typename T::value_type>(stored.list_of(1)[0]));
  } else if constexpr (tuple_value<T>) {
    [[maybe_unused]] const auto& parts = stored.list_of(std::tuple_size_v<T>);
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return T(unpack<std::remove_const_t<std::tuple_element_t<I, T>>>(parts[I])...);
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  } else if constexpr (list_value<T>) {
    T out;
    for (const packed& item : stored.as(form::list, "a list").items)
      out.insert(out.end(), unpack<std::ranges::range_value_t<T>>(item));
    return out;
  } else {
    return T{};
  }
}

template <std::ranges::range Values>
std::vector<packed> pack_each(const Values& values) {
  return pack_items<std::remove_cvref_t<decltype(*std::ranges::begin(values))>>(values);
}

template <class T>
std::vector<T> unpack_each(std::span<const packed> stored) {
  std::vector<T> out;
  for (const packed& value : stored) out.push_back(unpack<T>(value));
  return out;
}

}  // namespace culprit::detail
