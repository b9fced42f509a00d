#pragma once

#include <culprit/backend/samples.hpp>
#include <culprit/problem.hpp>
#include <culprit/tensor/convert.hpp>
#include <optional>

// What the matching of two graphs needs of the user's values.
namespace culprit::detail {

/// The same numbers in another dtype, if T can be made from a view.
template <class T>
std::optional<T> retyped([[maybe_unused]] const T& value, [[maybe_unused]] dtype type) {
  if constexpr (requires(const tensor_view& view) {
                  tensor_traits<T>::make(view, std::shared_ptr<void>());
                  view_of(value);
                }) {
    if (view_of(value).type == type || view_of(value).location != device::cpu) return std::nullopt;
    const auto converted = std::make_shared<buffer>(convert(value, type));
    return tensor_traits<T>::make(view_of(*converted), converted);
  } else if constexpr (variant_value<T>) {
    const auto retype_held = [&](const auto& held) {
      auto changed = detail::retyped(held, type);
      return changed ? std::optional<T>(std::move(*changed)) : std::nullopt;
    };
    return std::visit(retype_held, value);
  } else if constexpr (is_instance<T, samples>) {
    T out;
    for (const auto& one : value.each) {
      auto changed = detail::retyped(one, type);
      if (!changed) return std::nullopt;
      out.each.push_back(std::move(*changed));
    }
    return out;
  } else {
    return std::nullopt;
  }
}

struct value_form {
  std::vector<std::int64_t> shapes;  // of its tensors, each after its rank
  std::optional<dtype> type;
  std::int64_t largest = 0;  // the elements of its largest tensor

  [[nodiscard]] bool is_float() const { return type && is_floating(*type); }
  /// Sizes and axes are equal all over a graph, and do not depend on the numbers that they describe.
  [[nodiscard]] bool is_telling() const { return is_float() || largest > 8; }
  [[nodiscard]] bool fits(const value_form& other) const {
    return shapes == other.shapes && (type == other.type || (is_float() && other.is_float()));
  }
};

struct value_tools {
  value_form (*form_of)(const any_value&);
  comparison (*measure)(const any_value&, const any_value&);
  any_value (*as_type)(const any_value&, std::optional<dtype>);

  /// The error of `actual`, relative to the size of `expected`.
  [[nodiscard]] double gap(const any_value& expected, const any_value& actual) const {
    const comparison figures = measure(expected, actual);
    return figures.passed ? std::sqrt(figures.nmse) : infinity;
  }

  template <comparable T>
  static value_tools of() {
    return {[](const any_value& v) {
              value_form out;
              for_each_view(*static_cast<const T*>(v.get()), [&](const tensor_view& view) {
                out.shapes.push_back(static_cast<std::int64_t>(view.shape.size()));
                append(out.shapes, view.shape);
                out.type = view.type;
                out.largest = (std::max)(out.largest, element_count(view.shape));
              });
              return out;
            },
            [](const any_value& e, const any_value& a) {
              return compare(*static_cast<const T*>(e.get()), *static_cast<const T*>(a.get()),
                             rules::nmse{1e300, true});
            },
            [](const any_value& v, std::optional<dtype> type) -> any_value {
              std::optional<T> changed = type ? retyped(*static_cast<const T*>(v.get()), *type) : std::nullopt;
              return changed ? std::make_shared<const T>(std::move(*changed)) : v;
            }};
  }
};

}  // namespace culprit::detail
