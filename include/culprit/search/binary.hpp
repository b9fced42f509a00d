#pragma once

#include <culprit/search/policy.hpp>

namespace culprit::search {

/// Halves a failing range. One that fails while both halves pass is blamed whole, as not minimal.
struct binary {
  static constexpr std::string_view name = "binary";

  void operator()(prober& p, findings& out) const { halve(p, out, 0, p.range().size()); }

 private:
  // Recurses over halves, so at most 32 deep.
  static bool halve(prober& p, findings& out, std::size_t begin, std::size_t end) {
    if (begin == end) return false;
    const outcome result = p.probe_to_last(p.range().subspan(begin, end - begin), static_cast<std::ptrdiff_t>(begin),
                                           static_cast<std::ptrdiff_t>(end));
    if (result.passed()) return false;
    bool found = false;
    if (result.region->ops.size() > 1) {
      const std::size_t middle = begin + (end - begin) / 2;
      if (!p.has_exclusion())
        p.look_ahead(2, [&](std::size_t second) {
          return prober::request::to_last(second == 0 ? p.range().subspan(begin, middle - begin)
                                                      : p.range().subspan(middle, end - middle));
        });
      found = halve(p, out, begin, middle);
      if (!found || p.settings().find_all) found = halve(p, out, middle, end) || found;
    }
    if (!found && result.failed()) out.blame(result);
    return found || result.failed();
  }
};

}  // namespace culprit::search
