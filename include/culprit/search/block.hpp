#pragma once

#include <culprit/search/policy.hpp>
#include <map>
#include <optional>

namespace culprit::search {

/// Bisects for the end of the shortest failing prefix, and then for the latest start.
struct block {
  static constexpr std::string_view name = "block";

  std::optional<bool> find_last_node{};  ///< true for only the end, false for only the start

  void operator()(prober& p, findings& out) const {
    if (p.range().empty()) return;
    std::map<std::pair<std::size_t, std::size_t>, outcome> tried;
    const auto fails = [&](std::size_t first, std::size_t last) {
      const auto [entry, is_new] = tried.try_emplace({first, last});
      if (is_new) entry->second = p.probe_to_last(p.range().subspan(first, last - first + 1));
      return entry->second.failed();
    };
    std::size_t first = 0;
    std::size_t last = p.range().size() - 1;
    if (find_last_node.value_or(true)) {
      last = first_where(0, last, [&](std::size_t end) { return fails(0, end); });
      if (!fails(0, last)) return;
    }
    if (!find_last_node.value_or(false)) {
      first = first_where(0, last, [&](std::size_t start) { return !fails(start, last); });
      if (!fails(first, last)) {
        if (first == 0) return;
        --first;
      }
    }
    out.blame(tried.at({first, last}));
  }
};

}  // namespace culprit::search
