#include "find.hpp"

#include "common/paths.hpp"
#include "common/reports.hpp"
#include "llama_flags.hpp"
#include "reproducers.hpp"
#include "two_sides.hpp"

namespace gguf_tool {
namespace {

std::string advice_for(const culprit::report& report, const request& asked) {
  if (!report.stopped.empty()) return "run this again with a larger budget";
  if (report.verdict == culprit::verdict::drift) return "raise --threshold, if the model's answers are good enough";
  if (report.culprits.empty() && !report.smallest_failing) return "run this again with -v, and read the log of probes";
  return asked.repro ? "send report.md and its folder to the backend's maintainers" : "run this again with --repro DIR";
}

void describe_run(culprit::report& report, const request& asked, const llama_settings& used) {
  const llama_settings trusted = asked.reference_beside(used);
  std::string reference = asked.trusted ? asked.trusted->filename().string() + " on CPU" : "CPU";
  if (trusted != used) reference += " with " + flags_text(trusted);
  report.subject.insert(report.subject.begin(), {{"model", asked.source.filename().string()},
                                                 {"reference", reference},
                                                 {"candidate", asked.candidate},
                                                 {"flags", flags_text(used)}});
  report.rule =
      "nmse (" + tool::rounded(asked.threshold) + " for a product or a whole step, beyond the CPU's own rounding)";
  if (!report && report.next.empty()) report.next = advice_for(report, asked);
}

}  // namespace

int find(const launchers& workers, const request& asked) {
  tool::check_outputs(asked.repro, {asked.json, asked.html, asked.dot},
                      {asked.source, asked.trusted.value_or(asked.source)}, {});
  device_named(asked.candidate);
  unload_accelerators_but(nullptr);
  effort spent(asked);
  rounding_book rounding(asked.threshold);
  const device_verdict on_device = check_device(workers, asked, rounding, spent);
  const sides_verdict sides =
      asked.has_two_sides() ? compare_sides(workers.live, asked, on_device, rounding, spent) : sides_verdict();
  culprit::report report = sides.report.value_or(on_device.report);
  spent.clear();
  spent.add_cost_to(report);
  describe_run(report, asked, on_device.settings);

  const int status = tool::publish(report, asked, sides.fields);
  for (const auto& [term, text] : report.subject) {
    if (term == "flags" || term == "elsewhere") std::cout << term << ": " << text << '\n';
  }
  std::cout << sides.lines;
  if (asked.repro && !report && !tool::is_interrupted()) {
    if (!sides.report && on_device.check && (!report.culprits.empty() || report.smallest_failing)) {
      write_reproducers(workers.regions, asked, *on_device.check->screened.isolated, report);
    } else {
      tool::note("no op is blamed, so no reproducer was written");
    }
  }
  return status;
}

}  // namespace gguf_tool
