#include "reproducers/running.hpp"

#include "common/paths.hpp"

namespace tool {

culprit::outcome try_case(const test_case& saved, const backend& candidate) {
  const comparator compare = with_truth({saved.label.rule, {}}, saved.graph, saved.inputs);
  const culprit::region whole{culprit::indexed_graph(saved.graph)};
  return culprit::try_region(whole, culprit::lend(saved.inputs), saved.expected, candidate, compare,
                             saved.label.attempts)
      .result;
}

worker_request limits_for(const test_case& saved, const run_request& request) {
  culprit::text_map settings = saved.label.settings;
  worker_request limits{.custom_ops = request.custom_ops, .precision = settings["precision"]};
  if (settings.contains("timeout")) std::istringstream(settings["timeout"]) >> limits.timeout;
  if (settings.contains("worker_memory")) std::istringstream(settings["worker_memory"]) >> limits.memory_cap;
  limits.timeout = request.timeout.value_or(limits.timeout);
  return limits;
}

int run(const launcher& runtimes, const run_request& request) {
  check_is_one_reproducer(request.folder);
  test_case saved = test_case::load(request.folder);
  if (!request.candidate && kind_of(saved.label.candidate).is_command())
    throw culprit::bad_input("this reproducer was made with the command " + in_quotes(saved.label.candidate) +
                             ", which is never run from here; expected --candidate to name it again");
  const worker_request limits = limits_for(saved, request);
  if (request.reference) {
    const test_case trusted =
        saved.label.settings.contains("original") ? test_case::load(request.folder / "original") : saved;
    saved.expected =
        culprit::run(trusted.graph, trusted.inputs,
                     runtimes.start(*request.reference, {limits.timeout, 0, false, limits.custom_ops, "float32"},
                                    scratch_in(request.work_dir)));
  }

  const std::string name = request.candidate.value_or(saved.label.candidate);
  const backend candidate = runtimes.start(name, limits, scratch_in(request.work_dir));
  const culprit::outcome result = try_case(saved, candidate);
  if (kind_of(name).is_program() && result.kind == culprit::status::error && result.kind != saved.label.failure)
    check_not_broken(candidate);
  std::cout << to_string(result, culprit::indexed_graph(saved.graph).index()) << '\n';
  if (result.failed() && result.kind != saved.label.failure)
    note("when it was saved, the failure was: " + std::string(to_string(saved.label.failure)));
  return result.passed() ? exit_clean : result.failed() ? exit_found : exit_unexplained;
}

}  // namespace tool
