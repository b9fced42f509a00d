#pragma once

#include <culprit/search/policy.hpp>

namespace culprit::search {

/// Probes the range once, and blames all of it if it fails.
struct defined {
  static constexpr std::string_view name = "defined";

  void operator()(prober& p, findings& out) const {
    if (const outcome result = detail::probe_to_last(p, p.range()); result.failed()) detail::blame_region(out, result);
  }
};

}  // namespace culprit::search
