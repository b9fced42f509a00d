#pragma once

#include <culprit/culprit.hpp>
#include <culprit/report/terminal.hpp>
#include <culprit/resume/work_folder.hpp>
#include <iostream>

#include "subject.hpp"

// What the searches of one model and of two have in common.
namespace tool {

culprit::failure_filter filter_for(const find_request& request);
culprit::work_folder storage_for(const find_request& request);

bool has_only_errors(const culprit::report& report);

/// The ops that draw random numbers, in order.
std::vector<culprit::node_id> random_nodes(const culprit::indexed_graph<model>& whole);

template <class G>
struct quarry {
  const culprit::indexed_graph<G>& whole;
  culprit::any_backend<G, batch> reference, candidate;
  std::vector<precision> precisions;  ///< of each op, by node id
  std::vector<culprit::node_id> random;
  /// Is given each failing region that is smaller than those before it.
  std::function<void(const culprit::region<G>&, culprit::arguments<const batch>, const culprit::outcome&)>
      on_smallest{};
};

template <class G>
void watch_steps(culprit::options<G, batch>& options, const quarry<G>& hunted, const find_request& request,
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

template <class G>
culprit::report hunt_in(const quarry<G>& hunted, const subject& with) {
  const find_request& request = with.request;
  const culprit::indexed_graph<G>& indexed = hunted.whole;
  for (const std::string& node : request.skip) static_cast<void>(indexed.index().find_op(node));
  const culprit::search::by_name policy{request.search, with.rules.rounding(), request.skip};
  culprit::options<G, batch> options{.find_all = request.find_all,
                                     .all_outputs = policy.needs_all_outputs(),
                                     .start = request.start,
                                     .end = request.end,
                                     .limits = request.budget(),
                                     .blame_passes = !kind_of(request.candidate).is_command() && !request.only_checks,
                                     .same_failure = filter_for(request),
                                     .jobs = request.jobs,

                                     // ONNX Runtime's time to load a model grows with the square of its outputs.
                                     .window = 4096,
                                     .overlaps = request.memory_limit == 0,
                                     .random_ops = indexed.handles(hunted.random)};
  const culprit::work_folder folder = storage_for(request);
  options.storage = folder;
  // A work folder holds the only sample of one model as plain values.
  if (with.inputs.size() == 1 && !request.second) {
    options.storage = folder.storing_as<batch>([](const batch& all) -> const value& { return all.each.front(); },
                                               [](value one) { return batch{{std::move(one)}}; });
  }
  with.rules.apply_to(options, indexed, with.inputs, hunted.precisions);
  watch_steps(options, hunted, request, indexed.index());
  const culprit::progress_display display;
  if (!request.verbose && !request.quiet) options.on_progress = display;

  culprit::hunt hunt(indexed.graph(), with.inputs.values, hunted.reference, hunted.candidate, options);
  // A new journal has dropped the note of the smallest region, whose test case is then another search's.
  if (!request.work_dir.empty() && !std::filesystem::exists(request.work_dir / "smallest.json"))
    std::filesystem::remove_all(request.work_dir / "smallest");
  culprit::report report =
      request.only_checks ? hunt.find([](culprit::prober&, culprit::findings&) {}) : hunt.find(policy);
  display.clear();
  if (kind_of(request.candidate).is_program() && has_only_errors(report))
    check_not_broken(with.runtimes.start(request.candidate, request.worker, request.scratch()));

  return report;
}

}  // namespace tool
