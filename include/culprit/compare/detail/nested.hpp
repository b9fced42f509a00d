#pragma once

#include <culprit/compare/comparison.hpp>
#include <culprit/tensor/detail/structure.hpp>
#include <string>
#include <utility>

namespace culprit::detail {

template <class T>
consteval bool is_comparable() {
  if constexpr (tensor<T> || text<T>) {
    return true;
  } else if constexpr (packed_value<T>) {
    return is_comparable<parts_of<T>>();
  } else if constexpr (variant_value<T>) {
    return []<class... Ts>(const std::variant<Ts...>*) {
      return (is_comparable<Ts>() && ...);
    }(static_cast<const T*>(nullptr));
  } else if constexpr (optional_value<T>) {
    return is_comparable<typename T::value_type>();
  } else if constexpr (tuple_value<T>) {
    return []<std::size_t... I>(std::index_sequence<I...>) {
      return (is_comparable<std::remove_cvref_t<std::tuple_element_t<I, T>>>() && ...);
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  } else if constexpr (list_value<T>) {
    return is_comparable<std::ranges::range_value_t<T>>();
  } else {
    return std::equality_comparable<T>;
  }
}

/// Compares two values part by part. `Leaf` takes two tensor views and their path.
template <class Leaf>
class nested_comparer {
 public:
  nested_comparer(const Leaf& leaf, bool ignore_text) : leaf_(leaf), ignore_text_(ignore_text) {}

  /// The counts cover all parts. The other figures are those of the first part that fails or,
  /// if none does, of the one with the largest error.
  template <class E, class A>
  comparison run(const E& expected, const A& actual) && {
    walk(expected, actual, "");
    chosen_.elements = elements_;
    chosen_.mismatches = mismatches_;
    return std::move(chosen_);
  }

 private:
  template <class E, class A>
  void walk(const E& e, const A& a, const std::string& path) {
    if constexpr (tensor<E> && tensor<A>) {
      note(leaf_(view_of(e), view_of(a), path), path);
    } else if constexpr (packed_value<E> && packed_value<A>) {
      walk(tensor_traits<E>::unpack(e), tensor_traits<A>::unpack(a), path);
    } else if constexpr (variant_value<E> && variant_value<A>) {
      std::visit([&](const auto& x, const auto& y) { this->walk(x, y, path); }, e, a);
    } else if constexpr (optional_value<E> && optional_value<A>) {
      if (e && a) walk(*e, *a, path);
      if (e.has_value() != a.has_value())
        note(incomparable(e ? "expected a value, got none" : "expected none, got a value"), path);
    } else if constexpr (tuple_value<E> && tuple_value<A>) {
      walk_tuples(e, a, path, std::make_index_sequence<(std::min)(std::tuple_size_v<E>, std::tuple_size_v<A>)>());
    } else if constexpr (list_value<E> && list_value<A> && map_value<E> == map_value<A>) {
      if (same_length(std::ranges::size(e), std::ranges::size(a), path)) walk_items(e, a, path);
    } else if constexpr (text<E> && text<A>) {
      if (std::string_view(e) != std::string_view(a) && !ignore_text_) {
        note(incomparable("expected " + quote(e) + ", got " + quote(a)), path);
      }
    } else if constexpr (std::same_as<E, A>) {
      if (!(e == a)) note(incomparable("the values are not equal"), path);
    } else {
      note(incomparable("the values are of different kinds"), path);
    }
  }

  template <class E, class A, std::size_t... I>
  void walk_tuples(const E& e, const A& a, const std::string& path, std::index_sequence<I...>) {
    if (same_length(std::tuple_size_v<E>, std::tuple_size_v<A>, path))
      (walk(std::get<I>(e), std::get<I>(a), path + subscript(I)), ...);
  }

  template <class E, class A>
  void walk_items(const E& e, const A& a, const std::string& path) {
    if constexpr (map_value<E>) {
      for (const auto& [key, item] : e) {
        const auto other = a.find(key);
        if (other == a.end()) {
          note(incomparable("the key is missing"), path + subscript(key));
        } else {
          walk(item, other->second, path + subscript(key));
        }
      }
    } else {
      auto other = std::ranges::begin(a);
      std::size_t index = 0;
      for (const std::ranges::range_value_t<E>& item : e) {
        walk<std::ranges::range_value_t<E>, std::ranges::range_value_t<A>>(item, *other++, path + subscript(index++));
      }
    }
  }

  template <class Key>
  static std::string subscript([[maybe_unused]] const Key& key) {
    if constexpr (text<Key>) {
      return '[' + quote(key) + ']';
    } else if constexpr (std::is_arithmetic_v<Key>) {
      return '[' + std::to_string(key) + ']';
    } else {
      return "[?]";
    }
  }

  bool same_length(std::size_t expected, std::size_t actual, const std::string& path) {
    if (expected != actual)
      note(incomparable("expected " + counted(expected, "item") + ", got " + std::to_string(actual)), path);
    return expected == actual;
  }

  void note(comparison part, const std::string& path) {
    elements_ += part.elements;
    mismatches_ += part.mismatches;
    if (!chosen_.passed || (part.passed && part.max_abs_error < chosen_.max_abs_error)) return;
    chosen_ = std::move(part);
    chosen_.path = path;
  }

  const Leaf& leaf_;
  bool ignore_text_;
  comparison chosen_;
  std::int64_t elements_ = 0, mismatches_ = 0;
};

template <class E, class A, class Leaf>
comparison compare_parts(const E& expected, const A& actual, const Leaf& leaf, bool ignore_text = false) {
  if constexpr (tensor<E> && tensor<A>) {
    return leaf(view_of(expected), view_of(actual), std::string());
  } else {
    return nested_comparer<Leaf>(leaf, ignore_text).run(expected, actual);
  }
}

/// Calls `visit(view, path)` for each tensor in a value.
template <class T>
void for_each_tensor(const T& value, const auto& visit) {
  compare_parts(value, value, [&](const tensor_view& view, const tensor_view&, const std::string& path) {
    visit(view, path);
    return comparison{};
  });
}

}  // namespace culprit::detail
