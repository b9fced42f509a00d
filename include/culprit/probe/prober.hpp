#pragma once

#include <culprit/problem.hpp>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace culprit {
namespace detail {
struct prober_state;
}

/// What a search policy works with. It sees ids, never the user's graph or tensors.
class prober {
 public:
  /// A probe to come.
  struct request {
    std::vector<node_id> ops, targets;

    static request to_last(std::span<const node_id> ops) { return {{ops.begin(), ops.end()}, {ops.back()}}; }
  };

  /// Runs the reference.
  CULPRIT_LINKAGE explicit prober(problem bound);

  [[nodiscard]] CULPRIT_LINKAGE const graph_index& graph() const;
  [[nodiscard]] CULPRIT_LINKAGE const search_settings& settings() const;
  /// The ops from `start` to `end`.
  [[nodiscard]] CULPRIT_LINKAGE std::span<const node_id> range() const;

  /// Runs `ops` on the candidate and compares the results of `targets`; with none, or with
  /// `all_outputs`, the region's outputs. A known outcome costs no run. If a path leaves the ops
  /// and comes back, the outcome is invalid. Throws bad_region if the list is empty.
  CULPRIT_LINKAGE outcome probe(std::span<const node_id> ops, std::span<const node_id> targets = {});

  /// Probes what the exclusion function leaves of `ops`, with the last op as the target. If it leaves none, that
  /// passes.
  outcome probe_to_last(std::span<const node_id> ops, std::ptrdiff_t begin = -1, std::ptrdiff_t end = -1) {
    const std::vector<node_id> left = remaining(ops, begin, end);
    return left.empty() ? outcome{} : probe(left, std::span(left).last(1));
  }

  /// With several jobs, runs the first few of `count` probes at once, so that asking for them is
  /// quick. `upcoming(0)` must be the next one.
  CULPRIT_LINKAGE void look_ahead(std::size_t count, const std::function<request(std::size_t)>& upcoming);

  /// `ops` and every fusion group that they touch.
  CULPRIT_LINKAGE std::vector<node_id> widen(std::span<const node_id> ops);

  [[nodiscard]] CULPRIT_LINKAGE bool has_exclusion() const;

  /// What the exclusion function leaves of `ops`.
  [[nodiscard]] CULPRIT_LINKAGE std::vector<node_id> remaining(std::span<const node_id> ops, std::ptrdiff_t begin = -1,
                                                               std::ptrdiff_t end = -1) const;

 private:
  friend struct detail::prober_state;

  std::shared_ptr<detail::prober_state> state_;
};

}  // namespace culprit

#ifndef CULPRIT_COMPILED
#include <culprit/probe/detail/prober.ipp>
#endif
