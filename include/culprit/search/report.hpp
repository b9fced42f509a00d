#pragma once

#include <array>
#include <culprit/graph/plan.hpp>
#include <culprit/search/policy.hpp>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace culprit {

enum class verdict : std::uint8_t {
  clean,        ///< the whole graph passes
  found,        ///< the culprits fail, and the graph passes with them on the reference
  drift,        ///< no node is wrong, but rounding adds up
  unexplained,  ///< the graph fails, and no healed form of it was seen to pass
};

constexpr std::string_view to_string(verdict v) {
  constexpr std::array<std::string_view, 4> names{"clean", "found", "drift", "unexplained"};
  return names[static_cast<std::size_t>(v)];
}

/// Why a verdict is `unexplained`.
enum class reason : std::uint8_t {
  none,
  budget,            ///< a budget ran out, or the search was cancelled
  nothing_compared,  ///< the outputs held nothing to compare, or nothing ran on the candidate
  unsupported,       ///< the candidate refuses the graph, or a run that the verdict needs
  candidate_lost,    ///< it no longer runs anything
  size_limit,        ///< it fails on any region of some size
  other_failure,     ///< the graph fails, but not in the way that was asked for
  unproved,          ///< a region fails, and no proof could be made for it
  not_located,       ///< no node was shown to cause the failure that is left
};

constexpr std::string_view to_string(reason r) {
  constexpr std::array<std::string_view, 9> names{"none",          "budget",         "nothing_compared",
                                                  "unsupported",   "candidate_lost", "size_limit",
                                                  "other_failure", "unproved",       "not_located"};
  return names[static_cast<std::size_t>(r)];
}

namespace detail {

/// The largest error in each block of a tensor whose leading axes are joined into rows.
struct error_map {
  std::int64_t rows = 0, columns = 0;  // of the tensor
  std::size_t height = 0, width = 0;   // in blocks
  std::vector<double> blocks;
};

inline constexpr std::size_t most_summaries = 20;

/// What the reports say of a culprit, beyond its ids.
struct culprit_summary {
  std::vector<std::string> attributes;                      // by node of the culprit
  std::vector<std::pair<std::string, std::string>> inputs;  // a name, and a dtype with a shape
  error_map errors;
};

}  // namespace detail

/// How two graphs were cut into corresponding pieces.
struct graph_matching {
  std::shared_ptr<const graph_index> second;  ///< names the culprits' counterparts
  std::size_t pieces = 0;
  std::size_t largest_piece = 0;  ///< in ops of the first graph
  std::size_t runs = 0;           ///< of parts of the second graph, which are no probes
};

/// The answer of `find`. It keeps the graph's index, and nothing of the graph or the tensors.
struct report {
  culprit::verdict verdict = verdict::unexplained;
  std::shared_ptr<const graph_index> graph;  ///< names the ids below

  std::vector<finding> culprits;
  std::vector<error_source> harmless;
  std::vector<error_source> drift;
  std::vector<outcome> other_failures;

  /// It passes. When no split was seen to pass, it has every op on the reference.
  fallback_plan plan;
  std::optional<outcome> whole;             ///< the first run of the whole graph
  std::optional<outcome> healed;            ///< the last run of the split graph
  std::optional<outcome> smallest_failing;  ///< for an unexplained verdict
  bool intermittent = false;                ///< two runs of one region disagreed
  std::string stopped;                      ///< which budget ran out, if one did
  std::vector<std::string> warnings;        ///< reasons to doubt that the verdict means what it seems to

  std::string policy;
  std::size_t probes = 0;        ///< runs on the candidate, the parts of split graphs included
  std::size_t ops_compiled = 0;  ///< the sum of their sizes
  std::size_t pass_runs = 0;     ///< further runs, with some of the candidate's passes off
  std::vector<step> steps;
  std::vector<traced_error> error_path;            ///< from the first run that exposed every value, if there was one
  std::vector<detail::culprit_summary> summaries;  // for the writers of reports: of the first culprits
  std::vector<doubt> doubts;
  /// What kept the search from an answer, if that was a lost device or a limit of size.
  std::string obstacle;
  /// The candidate's passes without which the whole graph was seen to pass. Empty if turning all off does not help.
  std::optional<std::vector<std::string>> cure;
  std::string rule;  ///< how values were compared
  /// For a tool to fill in: what was searched, such as {"model", "bert.onnx"}, and its own advice.
  std::vector<std::pair<std::string, std::string>> subject;
  std::string next;
  std::optional<graph_matching> matching;  ///< of `find_between`, where `graph` is the first graph
  culprit::reason reason = reason::none;
  std::optional<amplification> amplifier;  ///< of a drift, if one op stands out
  std::string covered;                     ///< what a clean verdict rests on; a tool may add to it
  bool reference_exposed = false;          ///< the reference is right only with all its values exposed
  std::vector<node_id> unsupported;        ///< ops that the candidate refuses, and that the plan has on the reference
  /// After `with_bodies`: the names of the nodes that hold a node, outermost first, and a sentence on each body.
  std::map<node_id, std::vector<std::string>> inside;
  std::vector<std::string> bodies;

  /// True if the verdict is `clean`, so that a test can check it.
  explicit operator bool() const { return verdict == verdict::clean; }

  /// For GoogleTest's EXPECT_TRUE, which then prints it.
  template <detail::assertion_result Result>
  operator Result() const {
    return Result(verdict == verdict::clean) << *this;
  }

  /// The culprits' node names, a list for each culprit.
  [[nodiscard]] std::vector<std::vector<std::string>> names() const {
    std::vector<std::vector<std::string>> out;
    for (const finding& found : culprits) {
      out.emplace_back();
      for (const node_id n : found.nodes) out.back().push_back(graph->name(n));
    }
    return out;
  }
};

}  // namespace culprit
