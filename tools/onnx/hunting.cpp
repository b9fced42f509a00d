#include "hunting.hpp"

#include <culprit/judge/same_failure.hpp>

namespace tool {

culprit::failure_filter filter_for(const find_request& request) {
  if (request.check_str) return culprit::same_failure::contains(*request.check_str);
  if (request.check_regex) return culprit::same_failure::matches(*request.check_regex);
  return request.similarity ? culprit::same_failure::similar(*request.similarity) : nullptr;
}

culprit::work_folder storage_for(const find_request& request) {
  culprit::work_folder out{.path = request.work_dir, .memory_limit = request.memory_limit, .on_note = note};
  if (request.work_dir.empty()) return out;
  const std::string with_weights = model::load(request.model).proto().SerializeAsString();
  out.identity = {{"the model", std::to_string(std::hash<std::string>()(with_weights))},
                  {"the candidate", request.candidate + ": " + version_of(request.candidate)},
                  {"the reference", request.reference + ": " + version_of(request.reference)},
                  {"the workers' limits", std::to_string(request.worker.timeout) + " s, " +
                                              std::to_string(request.worker.memory_cap) + " bytes"}};
  if (request.second)
    std::ranges::copy(files_of_model(*request.second), std::back_inserter(out.files["the second model"]));
  std::ranges::copy(request.worker.custom_ops, std::back_inserter(out.files["the custom ops"]));
  return out;
}

bool has_only_errors(const culprit::report& report) {
  // A healed graph with every op on the reference passes without the candidate.
  if (report.healed && report.plan.ops_on(culprit::side::candidate).empty() &&
      report.whole->kind == culprit::status::error)
    return true;
  return report.stopped.empty() && report.whole && report.whole->kind == culprit::status::error &&
         std::ranges::none_of(report.steps, [](const culprit::step& step) {
           return step.result.kind == culprit::status::mismatch || step.result.passed();
         });
}

std::vector<culprit::node_id> random_nodes(const culprit::indexed_graph<model>& whole) {
  std::vector<culprit::node_id> out;
  std::ranges::copy_if(whole.index().ops(), std::back_inserter(out), [&](culprit::node_id n) {
    return whole.graph().draws_numbers(whole.graph().entries()[whole.handle(n)]);
  });
  return out;
}

}  // namespace tool
