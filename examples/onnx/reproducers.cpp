#include "reproducers.hpp"

#include <culprit/adapt/onnx/reproducer.hpp>
#include <iostream>

namespace tool {
namespace {

namespace fs = std::filesystem;
using culprit::onnx::test_case;

culprit::bundle_label label_for(const subject& hunted) {
  const find_request& request = hunted.request;
  culprit::bundle_label label{.reference = request.reference, .candidate = request.candidate};
  label.settings = {{"timeout", std::to_string(request.worker.timeout)},
                    {"worker_memory", std::to_string(request.worker.memory_cap)}};
  if (request.candidate == "opencv" || request.reference == "opencv") label.versions["opencv"] = version_of("opencv");
  if (is_command(request.candidate)) label.versions["runner"] = version_of(request.candidate);
  return label;
}

worker_request limits_of(const culprit::bundle_label& label) {
  worker_request limits;
  if (label.settings.contains("timeout")) std::istringstream(label.settings.at("timeout")) >> limits.timeout;
  if (label.settings.contains("worker_memory"))
    std::istringstream(label.settings.at("worker_memory")) >> limits.memory_cap;
  return limits;
}

culprit::outcome try_case(const test_case& saved, const backend& candidate) {
  const comparator compare = with_truth({saved.label.rule, {}}, saved.graph, saved.inputs);
  const culprit::region whole{culprit::indexed_graph(saved.graph)};
  return culprit::try_region(whole, culprit::lend(saved.inputs), saved.expected, candidate, compare,
                             saved.label.attempts)
      .result;
}

}  // namespace

void write_reproducers(const subject& hunted, const culprit::report& report) {
  const find_request& request = hunted.request;
  const auto written = culprit::onnx::save_test_cases(
      *request.repro, hunted.graph, hunted.inputs, report, hunted.reference, label_for(hunted),
      [&](const test_case& saved) {
        return try_case(saved, hunted.runtimes.start(request.candidate, request.worker, request.scratch()));
      },
      [&](const std::string& name) { return hunted.rules.rule_of(name); });
  for (const culprit::reproducer& each : written)
    std::cout << "wrote " << each.folder.string()
              << (each.reproduces ? ": it fails in a fresh process\n" : ", but it does NOT fail in a fresh process\n");
  if (written.empty()) note("there is no culprit, so no reproducer was written");
}

void write_checkpoint(const subject& hunted, const culprit::region<model>& r, culprit::arguments<const value> inputs,
                      const culprit::outcome& failure) {
  const fs::path kept = hunted.request.work_dir / "smallest", draft = hunted.request.scratch() / "smallest";
  culprit::bundle_label label = label_for(hunted);
  std::tie(label.failure, label.message, label.log) = std::tie(failure.kind, failure.message, failure.log);
  label.rule = hunted.rules.rule_of(r.outputs().empty() ? "" : r.outputs().back());
  fs::remove_all(draft);
  culprit::onnx::save_test_case(draft, r, inputs, hunted.reference.run(r, inputs), label);
  fs::remove_all(kept);
  fs::rename(draft, kept);
}

int run(const launcher& runtimes, const run_request& request) {
  if (!fs::exists(request.folder / "bundle.json") && fs::exists(request.folder / "1" / "bundle.json"))
    throw culprit::bad_input("'" + request.folder.string() + "' holds reproducers; expected one of them, such as '" +
                             (request.folder / "1").string() + "'");
  test_case saved = test_case::load(request.folder);
  if (!request.candidate && is_command(saved.label.candidate))
    throw culprit::bad_input("this reproducer was made with '" + saved.label.candidate +
                             "', and a stored command is never run; expected --candidate to name it again");
  worker_request limits = limits_of(saved.label);
  limits.timeout = request.timeout.value_or(limits.timeout);
  limits.custom_ops = request.custom_ops;
  if (request.reference)
    saved.expected = culprit::run(saved.graph, saved.inputs,
                                  runtimes.start(*request.reference, limits, scratch_in(request.work_dir)));

  const std::string name = request.candidate.value_or(saved.label.candidate);
  const backend candidate = runtimes.start(name, limits, scratch_in(request.work_dir));
  const culprit::outcome result = try_case(saved, candidate);
  if (is_command(name) && result.kind == culprit::status::error && result.kind != saved.label.failure)
    check_not_broken(candidate);
  std::cout << to_string(result, culprit::indexed_graph(saved.graph).index()) << '\n';
  if (result.failed() && result.kind != saved.label.failure)
    note("when it was saved, the failure was: " + std::string(to_string(saved.label.failure)));
  return result.passed() ? exit_clean : result.failed() ? exit_found : exit_unexplained;
}

}  // namespace tool
