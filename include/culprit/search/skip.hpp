#pragma once

#include <culprit/search/policy.hpp>
#include <string>
#include <vector>

namespace culprit::search {

/// Leaves out the named ops, and blames each run of ops between them that fails.
struct skip {
  static constexpr std::string_view name = "skip";

  std::vector<std::string> nodes;

  void operator()(prober& p, findings& out) const {
    if (nodes.empty()) throw bad_input("the skip search has no nodes; expected the names of the ops to leave out");
    std::vector<node_id> skipped;
    for (const std::string& node : nodes) skipped.push_back(p.graph().find_op(node));
    detail::sort_unique(skipped);
    const auto range = p.range();
    for (std::size_t begin = 0, end = 0; begin < range.size(); begin = ++end) {
      while (end < range.size() && !ranges::binary_search(skipped, range[end])) ++end;
      if (begin == end) continue;
      const auto run = range.subspan(begin, end - begin);
      const std::vector<node_id> ops =
          p.has_exclusion() ? p.remaining(run, static_cast<std::ptrdiff_t>(begin), static_cast<std::ptrdiff_t>(end))
                            : p.widen(run);
      if (ops.empty()) continue;
      if (const outcome result = p.probe(ops); result.failed()) out.blame(result);
    }
  }
};

}  // namespace culprit::search
