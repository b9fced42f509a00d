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

// Unless the condition holds, it warns and sets `complaint`: a compiler keeps quiet in a system header, so reports
// say it too. The pragma keeps -Werror from breaking a program that compiled without the warning.
// clang-format off
#define CULPRIT_COMPLAINT(member, expected) "culprit ignores the trait '" #member "'; expected a public static " expected
#define CULPRIT_WARN_IF_IGNORED(Traits, member, expected, ...)                                \
  if constexpr (!(__VA_ARGS__) && (requires { &Traits::member; } ||                           \
                                   (requires { &only_vital_traits<Traits>::member; } &&       \
                                    !requires { &beside_vital_traits<Traits>::member; }))) {  \
    struct trait {                                                                            \
      [[deprecated(CULPRIT_COMPLAINT(member, expected))]] static void is_ignored() {}         \
    };                                                                                        \
    _Pragma("GCC diagnostic push")                                                            \
    _Pragma("GCC diagnostic warning \"-Wdeprecated-declarations\"")                           \
    trait::is_ignored();                                                                      \
    _Pragma("GCC diagnostic pop")                                                             \
    complaint = CULPRIT_COMPLAINT(member, expected);                                          \
  }
// clang-format on
