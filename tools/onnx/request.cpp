#include "request.hpp"

#include <culprit/adapt/onnx/mapped.hpp>

#include "backends/named.hpp"
#include "common/paths.hpp"

namespace tool {

namespace fs = std::filesystem;

std::set<fs::path> files_of_model(const fs::path& file) {
  std::set<fs::path> files = culprit::onnx::map_model(file).data_files();
  files.insert(fs::canonical(file));
  return files;
}

namespace {

void check_request(const find_request& request) {
  if (request.anonymous && request.second)
    throw culprit::bad_input("--anonymous cannot make up weights that two models share; expected one model");
  if (request.candidate.empty())
    throw culprit::bad_input("--candidate is required, or a second model (see culprit-onnx --help)");
  if (request.fixed && !kind_of(request.candidate).rounds_to_half && !request.second)
    throw culprit::bad_input(
        "--fixed writes a float16 or a repaired model; expected --candidate ort-fp16, or a second model");
  if (request.skip.empty() == (request.search == "skip"))
    throw culprit::bad_input("--skip and --search skip need each other; expected both or neither");
  if (request.find_all && request.search == "accumulate")
    throw culprit::bad_input("the accumulate search stops at its first culprit; expected no --find-all");
  std::error_code absent;
  if (const fs::path kept = request.work_dir / "smallest";
      !request.work_dir.empty() && !fs::is_empty(kept, absent) && !absent && !fs::exists(kept / "bundle.json", absent))
    throw culprit::bad_input("'" + kept.string() +
                             "' is no reproducer, and would be replaced; expected another --work-dir");
  if (request.repro && !request.work_dir.empty()) {
    const fs::path repro = fs::weakly_canonical(fs::absolute(*request.repro) / ""),
                   work = fs::weakly_canonical(fs::absolute(request.work_dir) / "");
    const auto is_inside = [&](const char* own) { return lies_in(repro, work / own); };
    if (lies_in(work, repro) ||
        std::ranges::any_of(std::array{"store", "scratch", "smallest", "symbolic", "optimized", "inside"}, is_inside))
      throw culprit::bad_input("--repro clashes with --work-dir; expected a folder for each");
  }
  if (request.fixed && fs::exists(request.fixed->string() + ".data", absent) && !fs::exists(*request.fixed, absent))
    throw culprit::bad_input("'" + request.fixed->string() +
                             ".data' exists, and could be replaced; expected another name for --fixed");
  const std::vector outputs{request.json, request.html, request.dot, request.fixed};
  std::vector<fs::path> models{request.model};
  if (request.second) models.push_back(*request.second);
  // Only a file that exists can hold a model's weights.
  if (std::ranges::any_of(outputs, [&](const auto& file) { return file && fs::exists(*file, absent); })) {
    for (const fs::path& each : std::exchange(models, {}))
      std::ranges::copy(files_of_model(each), std::back_inserter(models));
  }
  check_outputs(request.repro, outputs, models, request.inputs);
}

}  // namespace

void complete(find_request& request) {
  request.names_candidate = !request.candidate.empty();
  if (request.second && !request.names_candidate) request.candidate = "ort-plain";
  check_request(request);
  request.worker.precision = request.precision.value_or("");
  if (kind_of(request.reference).is_named) static_cast<void>(facts_of(request.reference, "float32"));
  if (!kind_of(request.candidate).is_named) return;
  request.precision = facts_of(request.candidate, request.worker.precision).precision;
  if (!request.worker.precision.empty() && request.precision != request.worker.precision)
    note(request.candidate + " cannot be told to compute in " + request.worker.precision + ", so it is held to " +
         *request.precision);
}

}  // namespace tool
