#pragma once

#include <algorithm>
#include <array>
#include <culprit/judge/outcome.hpp>
#include <regex>
#include <string>
#include <vector>

namespace culprit {
namespace detail {

/// Twice the matched characters over the total length. The longest common block is matched first,
/// and then what lies to each side of it.
inline double similarity(std::string_view a, std::string_view b) {
  if (a.empty() && b.empty()) return 1;
  std::size_t matched = 0;
  std::vector<std::array<std::string_view, 2>> pending{{a, b}};
  while (!pending.empty()) {
    const auto [x, y] = pending.back();
    pending.pop_back();
    std::size_t longest = 0, x_end = 0, y_end = 0;
    std::vector<std::size_t> before(y.size() + 1), run(y.size() + 1);
    for (std::size_t i = 1; i <= x.size(); ++i, before.swap(run)) {
      for (std::size_t j = 1; j <= y.size(); ++j) {
        run[j] = x[i - 1] == y[j - 1] ? before[j - 1] + 1 : 0;
        if (run[j] > longest) std::tie(longest, x_end, y_end) = std::tuple(run[j], i, j);
      }
    }
    if (longest == 0) continue;
    matched += longest;
    pending.push_back({x.substr(0, x_end - longest), y.substr(0, y_end - longest)});
    pending.push_back({x.substr(x_end), y.substr(y_end)});
  }
  return 2 * static_cast<double>(matched) / static_cast<double>(a.size() + b.size());
}

}  // namespace detail

/// Filters for `options::same_failure`. A failure's text is its message and its log; a mismatch has none.
namespace same_failure {

inline failure_filter contains(std::string wanted) {
  return [wanted = std::move(wanted)](std::string_view, std::string_view text) {
    return text.find(wanted) != std::string_view::npos;
  };
}

/// An ECMAScript regular expression, which must be found within one line.
inline failure_filter matches(const std::string& pattern) {
  try {
    return [wanted = std::regex(pattern)](std::string_view, std::string_view text) {
      // std::regex recurses once a character, so a long line could overflow the stack.
      constexpr std::size_t longest = 2000;
      for (std::size_t at = 0, end = 0; at < text.size(); at = end + 1) {
        end = (std::min)(text.find('\n', at), text.size());
        if (std::regex_search(text.data() + at, text.data() + (std::min)(end, at + longest), wanted)) return true;
      }
      return false;
    };
  } catch (const std::regex_error& problem) {
    throw bad_input(detail::quote(pattern) + " is no regular expression: " + problem.what());
  }
}

/// The text is more like the first failure's than `threshold`, from 0 to 1. The first 1,000 characters count.
inline failure_filter similar(double threshold = 0.5) {
  if (!(threshold >= 0 && threshold < 1))
    throw bad_input("the similarity is " + detail::brief(threshold) + "; expected 0 or more, and under 1");
  return [threshold](std::string_view first, std::string_view text) {
    return detail::similarity(first.substr(0, 1000), text.substr(0, 1000)) > threshold;
  };
}

}  // namespace same_failure
}  // namespace culprit
