#include "hunting.hpp"

#include <culprit/judge/same_failure.hpp>
#include <culprit/store/detail/document.hpp>

#include "../tool/reports.hpp"
#include "advice.hpp"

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
  const auto hash_into = [&](const char* key, const auto& files) {
    for (const auto& file : files) out.identity[key] += culprit::detail::hash_of_file(file);
  };
  if (request.second) hash_into("the second model", files_of_model(*request.second));
  hash_into("the custom ops", request.worker.custom_ops);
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

culprit::report search(culprit::hunt& hunt, const find_request& request, double rounding) {
  namespace search = culprit::search;
  if (request.search == "sequential") return hunt.find(search::sequential{});
  if (request.search == "binary") return hunt.find(search::binary{});
  if (request.search == "accumulate") return hunt.find(search::accumulate{});
  if (request.search == "skip") return hunt.find(search::skip{request.skip});
  if (request.search == "defined") return hunt.find(search::defined{});
  if (request.search == "block") return hunt.find(search::block{});
  return hunt.find(search::adaptive{.rounding = rounding});
}

void warn_of_random_ops(culprit::report& report, const std::vector<culprit::node_id>& random) {
  if (report && !random.empty() && random.size() == report.graph->ops().size()) {
    report.verdict = culprit::verdict::unexplained;
    report.reason = culprit::reason::nothing_compared;
    report.obstacle = "every node draws random numbers, so nothing ran on the candidate";
  } else if (!random.empty()) {
    report.warnings.push_back("nodes that draw random numbers ran on the reference, and were not checked: " +
                              culprit::detail::printable(report.graph->name(random.front())) +
                              (random.size() > 1 ? " and " + std::to_string(random.size() - 1) + " more" : ""));
  }
}

int deliver(culprit::report& report, const subject& hunted) {
  const find_request& request = hunted.request;
  report.warnings.insert(report.warnings.end(), hunted.inputs.warnings.begin(), hunted.inputs.warnings.end());
  if (report)
    report.covered.insert(
        0, culprit::detail::counted(hunted.inputs.size(), request.inputs.empty() ? "made-up sample" : "sample") + "; ");
  advise(report, request, hunted.rules);
  const int status = publish(report, request);
  if (status == exit_unexplained && (request.start || request.end) && !is_interrupted())
    note("the cause may lie outside the range of --start and --end");
  return status;
}

}  // namespace tool
