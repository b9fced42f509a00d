#pragma once

#include <culprit/search/policy.hpp>
#include <range/v3/algorithm/none_of.hpp>

namespace culprit::search {

/// Probes each op alone, or with its fusion group.
struct sequential {
  static constexpr std::string_view name = "sequential";

  void operator()(prober& p, findings& out) const {
    for (const node_id& op : p.range()) {
      const std::span target(&op, 1);
      if (p.remaining(target).empty()) continue;
      const auto rest = p.range().subspan(static_cast<std::size_t>(&op - p.range().data()));
      if (!p.has_exclusion())
        p.look_ahead(rest.size(),
                     [&](std::size_t i) { return prober::request{p.widen(rest.subspan(i, 1)), {rest[i]}}; });
      const outcome result = p.probe(p.widen(target), target);
      if (!result.failed()) continue;
      if (result.kind == status::mismatch) {
        out.culprits.push_back({{op}, result});
      } else if (result.region->ops.size() == 1 || ranges::none_of(out.culprits, [&](const finding& known) {
                   return known.nodes == result.region->ops;
                 })) {
        out.blame(result);
      }
      if (!p.settings().find_all) return;
    }
  }
};

}  // namespace culprit::search
