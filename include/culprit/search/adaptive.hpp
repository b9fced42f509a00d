#pragma once

#include <culprit/search/policy.hpp>

namespace culprit::search {

/// The default search. It needs no hints, finds every culprit that the graph's failure needs, and
/// proves each.
struct adaptive {
  static constexpr std::string_view name = "adaptive";

  /// Once two runs of one region have disagreed, a pass counts only after this many in a row.
  std::size_t flaky_passes = 5;
  /// The relative error that the candidate's precision adds in a node, such as 2^-11 for float16.
  /// It is also estimated from the graph, so this matters only for graphs of a few nodes.
  double rounding = 0;

  CULPRIT_LINKAGE void operator()(prober& p, findings& out) const;
};

}  // namespace culprit::search

#ifndef CULPRIT_COMPILED
#include <culprit/search/detail/adaptive.ipp>
#endif
