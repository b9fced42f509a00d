#pragma once

#include <algorithm>
#include <culprit/judge/detail/signature.hpp>
#include <string_view>
#include <vector>

namespace culprit::detail {

/// The words of a signature that are the backend's own: not its kind, nor how a process ended.
inline std::vector<std::string_view> words_of(std::string_view signature) {
  for (const std::string_view frame : {": ", "exited with status *"}) {
    if (const std::size_t at = signature.find(frame); at != std::string_view::npos)
      signature.remove_prefix(at + frame.size());
  }
  std::vector<std::string_view> words;
  for (std::size_t at = 0, end = 0; at < signature.size(); at = ++end) {
    while (end < signature.size() && is_word_character(signature[end])) ++end;
    if (end > at) words.push_back(signature.substr(at, end - at));
  }
  sort_unique(words);
  return words;
}

/// Whether two failures are one, reworded. The kind is firm. The text only hints, since it holds paths and
/// generated names that a signature cannot know of, so most of the words are enough.
inline bool is_same_failure(const outcome& x, const outcome& y) {
  if (x.kind != y.kind || x.unwanted != y.unwanted) return false;
  if (x.signature == y.signature) return true;
  const std::vector<std::string_view> ours = words_of(x.signature), theirs = words_of(y.signature);
  std::size_t shared = 0;
  for (const std::string_view word : ours) shared += std::binary_search(theirs.begin(), theirs.end(), word) ? 1U : 0U;
  return 3 * shared > ours.size() + theirs.size();
}

}  // namespace culprit::detail
