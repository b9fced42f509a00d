#pragma once

#include <cctype>
#include <culprit/judge/outcome.hpp>
#include <range/v3/algorithm/any_of.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace culprit::detail {

inline bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

/// Where `name` stands in `text` as a whole word, so that "conv_1" is not found in "conv_12".
inline std::size_t find_word(std::string_view text, std::string_view name, std::size_t from = 0) {
  if (name.empty()) return std::string_view::npos;
  for (std::size_t at = text.find(name, from); at != std::string_view::npos; at = text.find(name, at + 1)) {
    const std::size_t end = at + name.size();
    if ((at == 0 || !is_word_character(text[at - 1])) && (end == text.size() || !is_word_character(text[end])))
      return at;
  }
  return std::string_view::npos;
}

inline bool mentions(std::string_view message, const graph_index& graph, node_id n) {
  const auto named = [&](auto id) { return find_word(message, graph.name(id)) != std::string_view::npos; };
  return named(n) || ranges::any_of(graph.outputs(n), named);
}

/// One bad write shows as any of these, by chance: the signals, and the words of glibc's allocator.
inline bool is_memory_fault(std::string_view message) {
  const auto says = [&](std::string_view text) { return message.find(text) != std::string_view::npos; };
  return says("SIGSEGV") || says("SIGBUS") ||
         (says("SIGABRT") && (says("free()") || says("alloc()") || says("malloc") || says("munmap_chunk") ||
                              says("corrupt") || says("stack smashing")));
}

/// The names of the region's nodes and values, and every word with a digit, become '*'. They change
/// with the cut and from run to run, while the failure stays the same.
inline std::string signature_of(status kind, std::string_view message, const graph_index& graph,
                                const region_ids& region) {
  if (kind == status::crash && is_memory_fault(message)) return "crash: a memory fault";
  constexpr std::size_t enough = 2000;
  message = message.substr(0, enough);
  std::vector<bool> hidden(message.size());
  const auto hide = [&](const std::string& name) {
    for (std::size_t at = find_word(message, name); at != std::string_view::npos;
         at = find_word(message, name, at + 1)) {
      std::fill_n(hidden.begin() + static_cast<std::ptrdiff_t>(at), name.size(), true);
    }
  };
  for (const node_id n : region.ops) {
    hide(graph.name(n));
    for (const value_id v : graph.inputs(n)) hide(graph.name(v));
    for (const value_id v : graph.outputs(n)) hide(graph.name(v));
  }
  std::string out = std::string(to_string(kind)) + ": ";
  for (std::size_t at = 0, end = 1; at < message.size(); at = end++) {
    while (is_word_character(message[at]) && end < message.size() && is_word_character(message[end])) ++end;
    const std::string_view word = message.substr(at, end - at);
    if (!hidden[at] && word.find_first_of("0123456789") == std::string_view::npos) {
      out += word;
      continue;
    }
    // A list of numbers, such as a shape, is one '*' whatever its length.
    const std::size_t last = out.find_last_not_of(", .-x");
    if (last != std::string::npos && out[last] == '*') out.resize(last);
    out += '*';
  }
  return out;
}

}  // namespace culprit::detail
