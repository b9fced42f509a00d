#pragma once

#include <culprit/problem.hpp>
#include <unordered_map>
#include <vector>

namespace culprit::detail {

// A tolerance follows the rounding between a region's inputs and a value, since both sides get the same inputs.

inline grade own_grade(const problem& bound, node_id n) { return bound.grades.empty() ? 0 : bound.grades[to_index(n)]; }

/// For each of `wanted`, the coarsest of the sorted `ops` that lead to it.
inline std::vector<grade> grades_among(const problem& bound, std::span<const node_id> ops,
                                       std::span<const value_id> wanted) {
  std::vector<grade> out(wanted.size());
  if (bound.grades.empty()) return out;
  std::unordered_map<node_id, grade> reached;
  for (const node_id n : ops) {
    grade coarsest = own_grade(bound, n);
    for_each_source(*bound.graph, n, [&](node_id source) { coarsest = (std::max)(coarsest, reached[source]); });
    reached[n] = coarsest;
  }
  for (std::size_t i = 0; i < out.size(); ++i) out[i] = reached[bound.graph->producer(wanted[i])];
  return out;
}

}  // namespace culprit::detail
