#pragma once

#include <chrono>
#include <cstddef>
#include <culprit/backend/arguments.hpp>
#include <culprit/judge/comparator.hpp>
#include <culprit/judge/outcome.hpp>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace culprit {

/// When one of these runs out, the search stops with what it has proved.
struct budget {
  std::optional<std::size_t> probes{};
  std::optional<std::chrono::duration<double>> time{};  ///< checked between runs
  std::function<bool()> cancelled{};                    ///< asked before each run
};

/// Where a search stands, before a run of the candidate.
struct progress {
  std::string_view phase;
  std::size_t probes = 0;    ///< so far
  std::size_t suspects = 0;  ///< the ops that the failure has been narrowed to
  std::size_t ops = 0;       ///< in the graph
};

struct problem;

namespace detail {

/// Lets an opt-in header, which the core does not know, take part in a search on values of T.
template <class T>
struct extension {
  extension() = default;

  template <class Source>
    requires requires(const Source& source, problem& bound) { source.template attach<T>(bound); }
  extension(Source source) : attach([held = std::move(source)](problem& bound) { held.template attach<T>(bound); }) {}

  std::function<void(problem&)> attach;
};

}  // namespace detail

/// The options that policies read.
struct search_settings {
  bool find_all = false;
  bool accumulate_error = false;
  bool all_outputs = false;
  bool return_intermediate = false;
  std::size_t jobs = 1;
};

/// Ops that round more coarsely than the rest of a graph, such as casts to float16 or quantizers.
template <graph G, class T>
struct coarse_ops {
  std::vector<node_of<G>> ops;
  comparator<T> compare;  ///< for a value that has passed through one of them
  double rounding = 0;    ///< the relative error that one of them may add
};

template <graph G, class T>
struct options {
  comparator<T> compare{};

  bool find_all = false;             ///< sequential and binary go on past the first culprit
  bool accumulate_error = false;     ///< the classic policies feed the candidate its own results
  bool all_outputs = false;          ///< they compare a region's outputs, not just its target
  bool return_intermediate = false;  ///< run_nodes compares every op

  std::optional<std::string> start{};  ///< the first op to search, by name
  std::optional<std::string> end{};    ///< the last

  /// May remove ops from a list before it is probed. The numbers are the list's half-open position
  /// in the range (binary, skip), or -1 and -1.
  std::function<void(std::vector<node_of<G>>&, std::ptrdiff_t, std::ptrdiff_t)> exclude{};

  /// Gets each failing region twice: with the reference's inputs, labelled "<first value>_cpu", and
  /// with the candidate's, labelled "<first value>_acc".
  std::function<void(arguments<const T>, const region<G>&, const std::string&)> export_region{};

  std::function<void(const step&)> on_step{};
  std::function<void(const progress&)> on_progress{};

  budget limits{};
  bool blame_passes = true;  ///< look for the candidate's passes whose disabling cures a culprit

  failure_filter same_failure{};   ///< blame only for these failures; by default for all, told apart by signature
  std::size_t jobs = 1;            ///< how many probes may run at once, each on a thread
  detail::extension<T> storage{};  ///< a `work_folder`, to bound memory and to resume

  /// If not 0, a run that exposes inner values is cut into windows of about this many, and of 1 GiB at most.
  std::size_t window = 0;
  bool overlaps = false;  ///< the reference may run on one thread while the candidate runs on another
  /// From the finest to the coarsest. What passes only by their comparison is `clean` only if the other ops also pass
  /// by `compare`, on the reference's values.
  std::vector<coarse_ops<G, T>> coarse{};
  /// Two backends need not draw the same random numbers, so these run on the reference, and the report says so.
  std::vector<node_of<G>> random_ops{};
  /// A fusion rule, such as `fusion::chains`. No probe parts the ops that it joins.
  std::function<bool(const fusion_edge<G>&)> fusion{};
};

}  // namespace culprit
