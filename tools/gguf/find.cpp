#include "find.hpp"

#include "capture.hpp"
#include "common/paths.hpp"
#include "common/reports.hpp"
#include "judge.hpp"
#include "reproducers.hpp"

namespace gguf_tool {
namespace {

/// The searches of all steps share one budget.
class step_search {
 public:
  step_search(const device_launcher& devices, const request& asked) : devices_(devices), asked_(asked) {}

  /// A fault of memory spoils other ops' values, which would be blamed for it. So those are looked for first.
  culprit::report run(const saved_graph& saved) {
    const backend reference = remembering_cpu();
    const culprit::comparator<value> fair = fair_judge(saved, reference, asked_.threshold, &most_excused);
    // Values count there only once a run has failed, since a wrong one may be what a later op dies of.
    const auto lenient = [&](const value& expected, const value& actual, const std::string& name) {
      return has_failed_ ? fair.measure(expected, actual, name) : culprit::comparison();
    };
    const culprit::report of_memory = search(saved, reference, true, lenient);
    return of_memory ? search(saved, reference, false, fair) : of_memory;
  }

  double most_excused = 0;

 private:
  culprit::report search(const saved_graph& saved, const backend& reference, bool checks_memory,
                         const culprit::comparator<value>& judge) {
    culprit::options<ggml_cgraph, value> options{
        .compare = judge, .limits = {.cancelled = tool::is_interrupted}, .blame_passes = false};
    if (asked_.max_probes) options.limits.probes = *asked_.max_probes - probes_;
    if (asked_.max_seconds)
      options.limits.time =
          std::chrono::duration<double>(*asked_.max_seconds) - (std::chrono::steady_clock::now() - start_);
    const culprit::indexed_graph whole(saved.graph());
    const culprit::progress_display display;
    if (asked_.verbose) std::cerr << (checks_memory ? "checking memory\n" : "checking values\n");
    has_failed_ = false;
    options.on_step = [&](const culprit::step& s) {
      has_failed_ = has_failed_ || s.result.failed();
      if (asked_.verbose) std::cerr << to_string(s, whole.index()) << '\n';
    };
    if (!asked_.verbose && !asked_.quiet) options.on_progress = display;
    const std::vector<value> none;
    // The search blames from 16 times the rounding, which must not be beyond what the rule allows.
    const double rounding = std::min(0x1p-9, std::sqrt(asked_.threshold) / 16);
    culprit::report report = culprit::find(saved.graph(), none, reference, devices_.start(asked_, saved, checks_memory),
                                           culprit::search::adaptive{.rounding = rounding}, options);
    report.probes = probes_ += report.probes;
    report.ops_compiled = ops_compiled_ += report.ops_compiled;
    return report;
  }

  const device_launcher& devices_;
  const request& asked_;
  bool has_failed_ = false;
  std::size_t probes_ = 0, ops_compiled_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

std::string advice_for(const culprit::report& report, const request& asked) {
  if (!report.stopped.empty()) return "run this again with a larger budget";
  if (report.verdict == culprit::verdict::drift)
    return "raise --threshold, or look for small faults with --each-product";
  if (report.culprits.empty() && !report.smallest_failing) return "run this again with -v, and read the log of probes";
  return asked.repro ? "send report.md and its folder to the backend's maintainers" : "run this again with --repro DIR";
}

/// A clean verdict covers every step, so it has the worst margin and the warnings of all.
culprit::report joined(culprit::report earlier, culprit::report latest) {
  if (!latest) return latest;
  std::tie(earlier.probes, earlier.ops_compiled) = std::tie(latest.probes, latest.ops_compiled);
  if (earlier.whole && latest.whole && earlier.whole->score > latest.whole->score) std::swap(earlier, latest);
  for (const std::string& warning : earlier.warnings) {
    if (std::ranges::count(latest.warnings, warning) == 0) latest.warnings.push_back(warning);
  }
  return latest;
}

}  // namespace

int find(const device_launcher& devices, const request& asked) {
  tool::check_outputs(asked.repro, {asked.json, asked.html, asked.dot}, {asked.source}, {});
  ggml_backend_dev_t device = device_named(asked.candidate);
  model_recorder recorder(asked);
  const auto scratch = culprit::workers<ggml_cgraph, value>::scratch();
  step_search search(devices, asked);
  std::optional<culprit::report> report;
  std::optional<saved_graph> saved;
  std::string place;
  for (std::size_t step = 0; step <= asked.decode && (!report || *report); ++step) {
    const std::string name = step == 0 ? "the prompt" : "decode step " + std::to_string(step);
    if (saved) std::filesystem::remove_all(saved->folder);
    recorder.save_next_step(*scratch / std::to_string(step));
    if (!has_work_for(device, saved.emplace(*scratch / std::to_string(step)))) {
      tool::note(asked.candidate + " takes no op of " + name);
      continue;
    }
    if (asked.verbose) std::cerr << name << '\n';
    report = report ? joined(*report, search.run(*saved)) : search.run(*saved);
    place = name;
  }
  if (!report || !saved)
    throw culprit::bad_input(asked.candidate +
                             " takes no op of this model; expected another device, or a longer prompt");
  report->subject = {{"model", asked.source.filename()}, {"reference", "CPU"}, {"candidate", asked.candidate}};
  report->rule = "nmse (" + tool::rounded(asked.threshold) + ", beyond the CPU's own rounding)";
  report->subject.emplace_back("step", *report ? "all up to " + place : place);
  if (!*report) {
    report->warnings.push_back("this is " + place + ", and no later step was checked");
    report->next = advice_for(*report, asked);
  } else if (search.most_excused > 0 && !asked.checks_each_product) {
    report->warnings.push_back("an NMSE of up to " + tool::rounded(search.most_excused) +
                               " passed as the CPU's own rounding; --each-product finds smaller faults");
  }
  const int status = tool::publish(*report, asked);
  if (!*report && !tool::is_interrupted()) write_reproducers(devices, asked, *saved, *report);
  return status;
}

}  // namespace gguf_tool
