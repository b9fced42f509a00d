#pragma once

#include <culprit/search/detail/locate_error.hpp>
#include <culprit/search/detail/locate_hidden.hpp>
#include <culprit/search/detail/locate_partners.hpp>

namespace culprit::detail {

/// A locator guesses where a failure lies.
/// - It runs the candidate only through the symptom or its oracle, and changes no unit's standing.
/// - It gives a set that it has run, with the record of those runs, or nothing.
/// - Its guess may be too wide, or wrong. Only `examine` and `prove` make a culprit of one.
struct locator {
  clue takes;
  std::string_view phase;
  std::optional<failing_set> (*guess)(const lead&);
};

/// For each clue, the cheapest comes first.
inline constexpr std::array locators{
    locator{clue::error, "reading the message", locate_by_message},
    locator{clue::error, "bisecting", locate_error},
    locator{clue::wrong_in_trace, "looking for partners", locate_partners},
    locator{clue::quiet_in_trace, "following a small error", locate_amplified},
    locator{clue::hidden, "looking for a fusion", locate_hidden},
};

inline std::optional<failing_set> locate(const lead& given) {
  require(!given.scope.empty() && ranges::is_sorted(given.scope), "a sorted scope");
  require(given.followed.follows_mismatch() == (given.kind != clue::error), "a clue that fits the failure");
  require(given.kind != clue::wrong_in_trace || ranges::binary_search(given.scope, given.suspect),
          "a suspect in the scope");
  for (const locator& next : locators) {
    if (next.takes != given.kind) continue;
    given.followed.runs().enter(next.phase);
    if (std::optional<failing_set> guess = next.guess(given)) {
      require(!guess->units.empty() && guess->probe != nullptr, "a guess that was run");
      return guess;
    }
  }
  return std::nullopt;
}

}  // namespace culprit::detail
