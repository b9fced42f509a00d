#include <culprit/adapt/onnx/cut.hpp>
#include <culprit/adapt/onnx/mapped.hpp>
#include <culprit/adapt/onnx/symbolic.hpp>

#include "hunting.hpp"
#include "repair/fixed.hpp"
#include "reproducers.hpp"

namespace tool {
namespace {

culprit::report hunt_in_model(const model& m, const subject& hunted) {
  const culprit::indexed_graph whole(m);
  const auto keep = [&](const auto& r, auto given, const culprit::outcome& failure) {
    write_checkpoint(hunted, r, given, failure);
  };
  return hunt_in(quarry<model>{whole, hunted.reference, hunted.candidate, hunted.rules.own_precisions(whole),
                               random_nodes(whole), keep},
                 hunted);
}

int conclude(const model& m, const subject& hunted, culprit::report report) {
  const find_request& request = hunted.request;
  const int status = deliver(report, hunted);
  if (is_interrupted()) return exit_unexplained;
  if (request.repro) write_reproducers(m, hunted, report);
  if (request.fixed && (report || (report.healed && report.healed->passed()))) {
    write_fixed(m, hunted.inputs, hunted.reference, hunted.rules.for_search(hunted.inputs), report.plan,
                *request.fixed);
  } else if (request.fixed) {
    note("no plan was seen to pass, so " + request.fixed->string() + " was not written");
  }
  return status;
}

}  // namespace

int find(const launcher& runtimes, const find_request& request) {
  const model m = culprit::onnx::map_model(request.model);
  const sample_set inputs = samples_for(m, nullptr, runtimes, request);
  const value_rules rules(m, request);
  const subject hunted(runtimes, request, inputs, rules);
  const bool is_symbolic = culprit::onnx::has_symbolic_input(m);

  culprit::report report = hunt_in_model(m, hunted);
  if (!report || !is_symbolic || request.fixed_sizes || kind_of(request.candidate).is_onnxruntime)
    return conclude(m, hunted, std::move(report));

  // These backends were given the inputs' real sizes, and the user's model has symbolic ones.
  const model symbolic = culprit::onnx::with_symbolic_cuts(m, request.worker.custom_ops);
  subject again = hunted;
  if (request.max_probes) *again.request.max_probes -= report.probes;
  if (!request.work_dir.empty()) again.request.work_dir /= "symbolic";
  culprit::report second = hunt_in_model(symbolic, again);
  second.probes += report.probes;
  second.ops_compiled += report.ops_compiled;
  if (!second) second.warnings.emplace_back("the model passes once its inputs' symbolic sizes are fixed");
  return conclude(symbolic, again, std::move(second));
}

}  // namespace tool
