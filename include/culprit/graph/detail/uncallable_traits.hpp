#pragma once

#include <type_traits>

// An optional trait is used only if it can be called as expected, so a slip in its signature would go unnoticed.
namespace culprit::detail {

/// The traits whose loss gives wrong answers. These are noticed even as templates, overloads or private members. The
/// others are not, because that is also how a member looks that a generic adapter switches off with `requires`.
struct vital_traits {
  int outputs, is_tensor, overwrites, views, byte_range, clone;
};

struct no_traits {};

/// Here the name of a vital trait is ambiguous if `Traits` has any member of that name.
template <class Traits>
struct beside_vital_traits : std::conditional_t<std::is_final_v<Traits>, no_traits, Traits>, vital_traits {};

template <class>
struct only_vital_traits : vital_traits {};

}  // namespace culprit::detail

// clang-format off
#define CULPRIT_CHECK_TRAIT(Traits, member, expected, ...)                                                          \
  static_assert((__VA_ARGS__) || !(requires { &Traits::member; } ||                                                 \
                                   (requires { &only_vital_traits<Traits>::member; } &&                             \
                                    !requires { &beside_vital_traits<Traits>::member; })),                          \
                "culprit cannot call the trait '" #member "'; expected a public static " expected);
// clang-format on
