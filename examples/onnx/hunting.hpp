#pragma once

#include <culprit/culprit.hpp>
#include <culprit/report/terminal.hpp>
#include <culprit/resume/work_folder.hpp>
#include <iostream>

#include "precision.hpp"
#include "random_ops.hpp"

// What the searches of one model and of two have in common.
namespace tool {

culprit::failure_filter filter_for(const find_request& request);
culprit::work_folder storage_for(const find_request& request);
culprit::report search(culprit::hunt& hunt, const find_request& request, double rounding);
bool has_only_errors(const culprit::report& report);
void warn_of_random_ops(culprit::report& report, const std::vector<culprit::node_id>& random);

/// Prints and saves the report, and gives the exit status.
int deliver(culprit::report& report, const find_request& request, const value_rules& rules);

template <class G, class T>
struct quarry {
  const G& graph;
  const std::vector<T>& inputs;
  culprit::any_backend<G, T> reference, candidate;
  culprit::comparator<T> compare;
  std::vector<culprit::node_id> random;
  double rounding = 0;
  /// Is given each failing region that is smaller than those before it.
  std::function<void(const culprit::region<G>&, culprit::arguments<const T>, const culprit::outcome&)> on_smallest{};
};

template <class G, class T>
void watch_steps(culprit::options<G, T>& options, const quarry<G, T>& hunted, const find_request& request,
                 const culprit::graph_index& index) {
  const auto latest = std::make_shared<culprit::outcome>();
  options.on_step = [&, latest](const culprit::step& step) {
    if (request.verbose) std::cerr << to_string(step, index) << '\n';
    *latest = step.result;
  };
  if (request.work_dir.empty() || !hunted.on_smallest) return;
  options.export_region = [&, latest, smallest = index.ops().size()](auto inputs, const auto& r,
                                                                     const std::string&) mutable {
    constexpr std::size_t most_outputs = 16;  // a trace has too many to hold at once
    if (r.ops().size() >= smallest || r.outputs().size() > most_outputs || latest->unwanted) return;
    smallest = r.ops().size();
    hunted.on_smallest(r, inputs, *latest);
  };
}

template <class G, class T>
culprit::report hunt_in(const quarry<G, T>& hunted, const launcher& runtimes, const find_request& request) {
  const culprit::indexed_graph indexed(hunted.graph);
  for (const std::string& node : request.skip) static_cast<void>(indexed.index().find_op(node));
  // Without all_outputs, a wrong op that does not feed a range's last op would go unseen.
  culprit::options<G, T> options{.compare = hunted.compare,
                                 .find_all = request.find_all,
                                 .all_outputs = request.search != "sequential" && request.search != "accumulate",
                                 .start = request.start,
                                 .end = request.end,
                                 .limits = {.probes = request.max_probes, .cancelled = is_interrupted},
                                 .blame_passes = !is_command(request.candidate),
                                 .same_failure = filter_for(request),
                                 .jobs = request.jobs,
                                 .storage = storage_for(request),
                                 // ONNX Runtime's time to load a model grows with the square of its outputs.
                                 .window = 4096,
                                 .overlaps = request.memory_limit == 0};
  if (request.max_seconds) options.limits.time = std::chrono::duration<double>(*request.max_seconds);
  watch_steps(options, hunted, request, indexed.index());
  const culprit::progress_display display;
  if (!request.verbose && !request.quiet) options.on_progress = display;

  const culprit::any_backend<G, T> candidate =
      hunted.random.empty() ? hunted.candidate
                            : sparing_candidate<G, T>{hunted.reference, hunted.candidate, hunted.random};
  culprit::hunt hunt(hunted.graph, hunted.inputs, hunted.reference, candidate, options);
  // A new journal has dropped the note of the smallest region, whose test case is then another search's.
  if (!request.work_dir.empty() && !std::filesystem::exists(request.work_dir / "smallest.json"))
    std::filesystem::remove_all(request.work_dir / "smallest");
  culprit::report report = search(hunt, request, hunted.rounding);
  display.clear();
  if (is_command(request.candidate) && has_only_errors(report))
    check_not_broken(runtimes.start(request.candidate, request.worker, request.scratch()));
  warn_of_random_ops(report, hunted.random);
  return report;
}

}  // namespace tool
