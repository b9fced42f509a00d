#include "advice.hpp"

#include <culprit/adapt/onnx/reproducer.hpp>

namespace tool {
namespace {

/// The precision whose rounding the ops' errors look like, or nothing.
std::string precision_suggested_by(const culprit::report& report) {
  std::vector<double> added;
  for (const culprit::traced_error& at : report.error_path) {
    if (at.added > 2e-5) added.push_back(at.added);
  }
  if (added.size() < (report.verdict == culprit::verdict::drift ? 1 : 3 + report.culprits.size())) return "";
  std::ranges::sort(added);
  const double median = added[added.size() / 2];
  return median < 8e-4 ? "float16" : median < 6e-3 ? "bfloat16" : median < 0.03 ? "int8" : "";
}

std::vector<std::string> without_budget(const std::vector<std::string>& words) {
  std::vector<std::string> out;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (words[i] == "--max-probes" || words[i] == "--max-seconds") {
      ++i;
    } else if (!words[i].starts_with("--max-probes=") && !words[i].starts_with("--max-seconds=")) {
      out.push_back(words[i]);
    }
  }
  return out;
}

std::string unused_name(const std::string& stem, const std::string& extension = "") {
  std::string name = stem + extension;
  for (int number = 2; std::filesystem::exists(name); ++number)
    name = (stem + std::to_string(number)).append(extension);
  return name;
}

std::vector<std::string> next_command(const culprit::report& report, const find_request& request,
                                      const std::string& suggested) {
  std::vector<std::string> words = without_budget(request.words);
  const auto with = [&](const std::string& flag, const std::string& text) {
    words.insert(words.end(), {flag, text});
    return words;
  };
  if (request.only_checks) {
    std::ranges::replace(std::span(words).first(2), "check", "find");
    return words;
  }
  const bool has_region = !report.culprits.empty() || report.smallest_failing;
  if (request.repro && has_region) {
    words = {words.front(), "run", *request.repro / (report.culprits.empty() ? "unexplained" : "1")};
    for (const std::string& library : request.worker.custom_ops) with("--custom-ops", library);
    return kind_of(request.candidate).is_command() ? with("--candidate", request.candidate) : words;
  }
  if (words != request.words && !report.stopped.empty()) return words;
  if (!report.stopped.empty())
    return request.work_dir.empty() ? with("--work-dir", unused_name("work")) : std::vector<std::string>();
  if (report.reason == culprit::reason::nothing_compared || !report.obstacle.empty()) return {};
  const bool has_plan = report.healed && report.healed->passed();
  if (has_plan && request.second && !request.fixed) return with("--fixed", unused_name("repaired", ".onnx"));
  if (has_plan && kind_of(request.candidate).rounds_to_half && !request.fixed)
    return with("--fixed", unused_name("mixed", ".onnx"));
  if (!suggested.empty() && report.culprits.empty()) return with("--precision", suggested);
  if (has_region) return with("--repro", unused_name("bug"));
  return request.html ? std::vector<std::string>() : with("--html", unused_name("report", ".html"));
}

}  // namespace

void advise(culprit::report& report, const find_request& request, const value_rules& rules) {
  report.subject = {{"model", request.model.filename()},
                    {"reference", culprit::onnx::name_for_sending(request.reference)},
                    {"candidate", culprit::onnx::name_for_sending(request.candidate)}};
  if (request.second) report.subject.emplace(report.subject.begin() + 1, "second", request.second->filename());
  report.rule = rules.text();
  if (report) return;
  const bool is_undeclared =
      !request.precision && !kind_of(request.candidate).is_onnxruntime && rules.of_outputs() == precision::full;
  const std::string suggested = is_undeclared ? precision_suggested_by(report) : "";
  if (!suggested.empty()) {
    report.warnings.push_back("the ops' errors look like the rounding of " + suggested +
                              (suggested == "float16" ? " or TF32" : "") +
                              "; if the candidate is meant to compute in it, pass --precision " + suggested);
  }
  report.next = command_text(next_command(report, request, suggested));
}

}  // namespace tool
