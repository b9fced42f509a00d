#pragma once

#include <culprit/search/policy.hpp>

namespace culprit::search {

/// Probes the range once, and blames all of it if it fails.
struct defined {
  static constexpr std::string_view name = "defined";

  void operator()(prober& p, findings& out) const {
    if (const outcome result = p.probe_to_last(p.range()); result.failed()) out.blame(result);
  }
};

}  // namespace culprit::search
