#pragma once

#include <concepts>
#include <culprit/probe/prober.hpp>
#include <optional>
#include <string>
#include <vector>

namespace culprit {

namespace detail {
class examined_set;
}

/// The runs of one region that have a part in a proof.
struct proof_run {
  std::string role;                          ///< such as "alone" or "control"; docs/searches.md lists them
  std::shared_ptr<const region_ids> region;  ///< null for a remark, such as that there could be no control
  std::size_t failures = 0, passes = 0;
};

/// Nodes to blame, and the probe in which they were seen to fail.
struct finding {
  std::vector<node_id> nodes;
  outcome evidence;
  /// How they fail in the graph. Cut out, they may fail another way; `evidence` says which.
  status failure = evidence.kind;
  /// Whether it was shown that no op, or fusion group, can be dropped.
  bool minimal = evidence.region && evidence.region->ops.size() == 1;
  /// A smallest set of the candidate's passes whose disabling cures it: empty if disabling all of
  /// them does not, and unset if that was not tried.
  std::optional<std::vector<std::string>> cure{};
  /// `find` fills in these two, whatever a policy has put there.
  std::vector<proof_run> proof{};
  std::optional<std::size_t> like{};  ///< in `report::culprits`, the first of several with the same ops and failure
  std::shared_ptr<const detail::examined_set> examined{};
  std::vector<node_id> counterpart{};  ///< with two graphs, what the second has in their place
  /// If the nodes overwrite a value that is not their own: that value, or the few that the runs cannot tell apart.
  /// `evidence` then also holds an innocent op, which shows the damage.
  std::vector<value_id> victims{};
  /// Those of `nodes` without which the rest could not be run, and which so may be innocent.
  std::vector<node_id> untested{};
};

/// Nodes that were in a failing probe, and that no proof could be made for. They may be innocent.
struct doubt {
  std::vector<node_id> nodes;
  outcome evidence;
  std::string reason;
};

/// A node that adds error.
struct error_source {
  node_id node{};
  double added = 0;  ///< relative to the size of its result; infinite for an integer or a NaN
  double share = 0;  ///< the estimated part of the outputs' squared error that comes from it
};

/// The error of one node in a run of the whole graph, relative to the size of its result.
struct traced_error {
  node_id node{};
  double inherited = 0;  ///< what the reference would make of the candidate's inputs to it
  double added = 0;
};

/// An op that is right for its inputs, and yet makes a large error of their small one. Both are relative.
struct amplification {
  node_id node{};
  double from = 0, to = 0;
};

/// What a policy has learned so far.
struct findings {
  std::vector<finding> culprits;
  std::vector<error_source> harmless;    ///< they differ, but the outputs would pass with that alone
  std::vector<error_source> drift;       ///< largest share first, when rounding adds up
  std::vector<outcome> other_failures;   ///< met on the way, and not the one that was being followed
  std::vector<traced_error> error_path;  ///< in graph order; only nodes that differ
  std::vector<node_id> also_healed;      ///< not to blame, but the plan needs them on the reference
  /// A failing region that could not be narrowed or proved. It makes the verdict unexplained.
  std::optional<outcome> unproved;
  std::size_t passes_needed = 1;  ///< how often the healed graph must pass
  std::vector<doubt> doubts;
  std::string obstacle;  ///< as in `report`
  std::optional<amplification> amplifier;
  std::vector<node_id> unsupported;  ///< as in `report`

  /// Names every op of a failing probe. `find` narrows them to those that the failure needs.
  void blame(const outcome& evidence) { culprits.push_back({evidence.region->ops, evidence}); }
};

/// A policy adds to `findings` as it goes, so that nothing is lost when a budget stops it. `find` reports
/// as culprits only those of its suspects that it can prove.
/// It may have a static `name` for the log.
template <class S>
concept search_policy = std::copy_constructible<S> && std::invocable<const S&, prober&, findings&>;

/// The least i in [low, high) for which `holds(i)`, or else `high`, which is not tried.
template <class Predicate>
std::size_t first_where(std::size_t low, std::size_t high, const Predicate& holds) {
  while (low < high) {
    const std::size_t middle = low + (high - low) / 2;
    if (holds(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

}  // namespace culprit
