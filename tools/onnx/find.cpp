#include <culprit/adapt/onnx/mapped.hpp>
#include <culprit/adapt/onnx/symbolic.hpp>

#include "advice.hpp"
#include "backends/named.hpp"
#include "common/paths.hpp"
#include "common/reports.hpp"
#include "repair/fixed.hpp"
#include "reproducers/writing.hpp"

namespace tool {
namespace {

/// A search that goes on from a clean one, with another model or another request.
std::unique_ptr<inquiry> search_again(const launcher& runtimes, const inquiry& clean, const model& first,
                                      find_request request, const char* folder, const char* warning) {
  if (request.max_probes) *request.max_probes -= clean.told.probes;
  if (!request.work_dir.empty()) request.work_dir /= folder;
  auto next = std::make_unique<inquiry>(first, clean.second, clean.inputs, std::move(request));
  next->search(runtimes);
  next->told.probes += clean.told.probes;
  next->told.ops_compiled += clean.told.ops_compiled;
  if (!next->told && next->told.stopped.empty()) next->told.warnings.emplace_back(warning);
  return next;
}

/// The first search runs a stand-in that is easier to search. A clean one is followed by the run that the user has.
std::unique_ptr<inquiry> search_as_deployed(const launcher& runtimes, std::unique_ptr<inquiry> asked) {
  asked->search(runtimes);
  find_request request = asked->request;
  if (!asked->told) return asked;
  if (request.second && !request.names_candidate) {
    request.candidate = "ort";
    if (!inspector(runtimes, *asked, asked->inputs.size()).failure_of(*asked->second)) {
      asked->told.covered += "; the second model also with ONNX Runtime's optimizations";
      return asked;
    }
    return search_again(runtimes, *asked, asked->first, request, "optimized",
                        "the second model passes once ONNX Runtime's optimizations are off");
  }
  const backend_kind& kind = kind_of(request.candidate);
  if (request.second || request.fixed_sizes || kind.is_onnxruntime ||
      !culprit::onnx::has_symbolic_input(asked->first) ||
      (kind.is_named && !facts_of(request.candidate, request.worker.precision).takes_symbols))
    return asked;
  return search_again(runtimes, *asked, culprit::onnx::with_symbolic_cuts(asked->first, request.worker.custom_ops),
                      request, "symbolic", "the model passes once its inputs' symbolic sizes are fixed");
}

/// For `check`, which does not ask why.
int tell_failure(const culprit::report& report, const culprit::outcome& failure, const find_request& request) {
  std::cout << "failed: " << to_string(failure, *report.graph) << '\n';
  for (const std::string& warning : report.warnings) std::cout << "warning: " << warning << '\n';
  std::cout << "next: " << culprit::printable(report.next) << '\n';
  save_reports(report, request);
  return exit_found;
}

void tell_of_fixed(const fixed_model& made, const culprit::report& report, const find_request& request) {
  const std::string file = request.fixed->string();
  save_reports(report, request,
               {{"fixed",
                 {{"written", made.is_written},
                  {"file", request.fixed->filename().string()},
                  {"summary", culprit::for_sending(made.summary)},
                  {"held_out", made.held_out},
                  {"restored", made.restored}}}});
  if (!made.restored.empty())
    std::cout << "for a converter: nodes_to_exclude = node_block_list = "
              << nlohmann::json(made.restored).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) << '\n';
  std::cout << (made.is_written ? "wrote " + file : file + " was not written") << ": "
            << culprit::printable(made.summary)
            << (!made.is_written && std::filesystem::exists(file) ? "; the file of that name is an earlier one\n"
                                                                  : "\n");
}

}  // namespace

int find(const launcher& runtimes, const find_request& given) {
  const model first = culprit::onnx::map_model(given.model);
  const std::optional<model> second =
      given.second ? std::optional(culprit::onnx::map_model(*given.second)) : std::nullopt;
  const std::unique_ptr<inquiry> done = search_as_deployed(
      runtimes, std::make_unique<inquiry>(first, second,
                                          samples_for(first, second ? &*second : nullptr, runtimes, given), given));

  const find_request& request = done->request;
  culprit::report& report = done->told;
  report.warnings.insert(report.warnings.end(), done->inputs.warnings.begin(), done->inputs.warnings.end());
  if (report)
    report.covered.insert(0,
                          count_of(done->inputs.size(), request.inputs.empty() ? "made-up sample" : "sample") + "; ");
  advise(report, request, done->rules);
  if (request.only_checks && report.smallest_failing && report.smallest_failing->failed())
    return tell_failure(report, *report.smallest_failing, request);
  const int status = publish(report, request);
  if (is_interrupted()) return exit_unexplained;
  if (status == exit_unexplained && (request.start || request.end))
    note("the cause may lie outside the range of --start and --end");
  if (request.repro) write_reproducers(runtimes, *done);
  if (request.fixed)
    tell_of_fixed(request.second ? write_repaired(runtimes, *done) : write_mixed(runtimes, *done), report, request);
  return status;
}

}  // namespace tool
