#pragma once

#include <culprit/search/policy.hpp>

namespace culprit::search {

/// Probes ever longer prefixes, and blames the op that ends the first one to fail.
struct accumulate {
  static constexpr std::string_view name = "accumulate";

  void operator()(prober& p, findings& out) const {
    if (p.settings().find_all)
      throw bad_input("the accumulate search stops at its first culprit; expected find_all to be off");
    for (std::size_t count = 1; count <= p.range().size(); ++count) {
      p.look_ahead(p.range().size() - count + 1,
                   [&](std::size_t i) { return prober::request::to_last(p.range().first(count + i)); });
      const auto prefix = p.range().first(count);
      const outcome result = p.probe(prefix, prefix.last(1));
      if (!result.failed()) continue;
      out.culprits.push_back({{prefix.back()}, result});
      return;
    }
  }
};

}  // namespace culprit::search
