#pragma once

#include <culprit/search/adaptive/investigation.hpp>
#include <culprit/search/policy.hpp>

namespace culprit::search {

/// The default search. It needs no hints, finds every culprit that the graph's failure needs, and
/// proves each. See docs/searches.md for how.
struct adaptive {
  static constexpr std::string_view name = "adaptive";

  /// Once two runs of one region have disagreed, a pass counts only after this many in a row.
  std::size_t flaky_passes = 5;
  /// The relative error that the candidate's precision adds in a node, such as 2^-11 for float16.
  /// It is also estimated from the graph, so this matters only for graphs of a few nodes.
  double rounding = 0;

  void operator()(prober& p, findings& out) const {
    if (flaky_passes == 0) throw bad_input("flaky_passes is 0; expected at least 1");
    detail::investigation(p, out, detail::checked_tolerance(rounding, "rounding"), flaky_passes).run();
  }
};

}  // namespace culprit::search
