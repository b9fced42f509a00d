#pragma once

#include <culprit/search/detail/symptom.hpp>
#include <optional>
#include <range/v3/algorithm/equal.hpp>
#include <ranges>
#include <vector>

namespace culprit::detail {

/// A model repeats its layers, and so a fault. This remembers the groups that threw, and tries their like.
class generalizer {
 public:
  explicit generalizer(oracle& lab) : lab_(lab), units_(lab.units()) {}

  void add(const failing_set& group) {
    // Without the ops' names, every stretch of a graph looks alike.
    if (!lab_.graph().op(units_.members(group.units.back()).back()).empty()) known_.push_back(group);
  }

  /// A set of `suspects` that is like an earlier group and fails as it did. If the message names some of
  /// them, the set holds one.
  [[nodiscard]] std::optional<failing_set> find_like(const symptom& w, const unit_list& suspects,
                                                     const unit_list& named) const {
    constexpr std::size_t most_probes = 2, most_groups = 8;
    const std::size_t probes_before = lab_.probes();
    const auto is_named = [&](unit u) { return ranges::binary_search(named, u); };
    std::size_t groups = 0;
    for (const failing_set& earlier : known_ | std::views::reverse) {
      if (!w.shows(earlier.probe->seen)) continue;
      if (++groups > most_groups) break;
      for (const unit first : suspects) {
        const unit_list like = moved(earlier.units, first, suspects);
        if (like.empty() || !(named.empty() || ranges::any_of(like, is_named))) continue;
        if (auto group = w.test(like)) return group;
        if (lab_.probes() >= probes_before + most_probes) return std::nullopt;
      }
    }
    return std::nullopt;
  }

 private:
  /// The group moved along the graph to start at `first`. Empty unless it lands on suspects like its own units.
  [[nodiscard]] unit_list moved(const unit_list& group, unit first, const unit_list& suspects) const {
    unit_list out;
    for (const unit u : group) {
      const unit image = first + (u - group.front());
      if (!ranges::binary_search(suspects, image) || !are_alike(u, image)) return {};
      out.push_back(image);
    }
    return out;
  }

  /// The same ops, fed by the same ops.
  [[nodiscard]] bool are_alike(unit x, unit y) const {
    const auto have_same_ops = [&](unit a, unit b) {
      return ranges::equal(units_.members(a), units_.members(b),
                           [&](node_id m, node_id n) { return lab_.graph().op(m) == lab_.graph().op(n); });
    };
    return have_same_ops(x, y) && ranges::equal(units_.sources(x), units_.sources(y), have_same_ops);
  }

  oracle& lab_;
  const unit_graph& units_;
  std::vector<failing_set> known_;
};

}  // namespace culprit::detail
