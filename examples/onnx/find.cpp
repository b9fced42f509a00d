#include <charconv>
#include <culprit/adapt/onnx/inputs.hpp>
#include <culprit/adapt/onnx/random_inputs.hpp>
#include <culprit/culprit.hpp>
#include <culprit/judge/same_failure.hpp>
#include <culprit/report/terminal.hpp>
#include <culprit/repro/label.hpp>
#include <culprit/resume/work_folder.hpp>
#include <culprit/store/printed.hpp>
#include <iostream>
#include <set>

#include "reports.hpp"
#include "reproducers.hpp"

namespace tool {
namespace {

namespace fs = std::filesystem;

/// "ids=1x128", "ids=1,128", or "scale=" for rank 0.
std::pair<std::string, culprit::dims> parse_shape(const std::string& text) {
  const auto refuse = [&] { return culprit::bad_input("--shape '" + text + "' is malformed; expected NAME=1x128"); };
  const std::size_t equals = text.rfind('=');
  if (equals == std::string::npos) throw refuse();
  culprit::dims shape;
  const char* end = text.data() + text.size();
  for (const char* at = text.data() + equals + 1; at != end;) {
    if (!shape.empty() && std::string_view("xX,").find(*at++) == std::string_view::npos) throw refuse();
    std::int64_t extent = 0;
    const auto [next, problem] = std::from_chars(at, end, extent);
    if (problem != std::errc() || extent < 0) throw refuse();
    shape.push_back(extent);
    at = next;
  }
  return {text.substr(0, equals), shape};
}

std::vector<value> inputs_from_signature(const model& m, const find_request& request,
                                         const std::map<std::string, culprit::dims>& shapes) {
  culprit::symbols extents;
  for (const auto& [symbol, shape] : shapes) {
    if (shape.size() != 1)
      throw culprit::bad_input("with --signature, --shape sets a symbol; expected " + symbol + "=N");
    extents.known[symbol] = shape[0];
  }
  const std::vector<culprit::buffer> made = culprit::make_inputs(*request.signature, extents, request.seed);
  if (made.size() != m.inputs().size())
    throw culprit::bad_input("the signature has " + std::to_string(made.size()) + " inputs; expected " +
                             std::to_string(m.inputs().size()));
  return {made.begin(), made.end()};
}

std::vector<value> inputs_for(const model& m, const find_request& request) {
  std::map<std::string, culprit::dims> shapes;
  for (const std::string& text : request.shapes) shapes.insert(parse_shape(text));
  if (request.signature) return inputs_from_signature(m, request, shapes);
  auto inputs = request.inputs ? culprit::onnx::load_inputs(m, *request.inputs)
                               : culprit::onnx::random_inputs(m, shapes, request.seed);
  for (const std::string& text : inputs.notes) note(text);
  return std::move(inputs.values);
}

/// Before the search, which may take hours.
void check_request(const find_request& request) {
  if (request.fixed && request.candidate != "ort-fp16")
    throw culprit::bad_input("--fixed writes a float16 model; expected --candidate ort-fp16");
  if (request.skip.empty() == (request.search == "skip"))
    throw culprit::bad_input("--skip and --search skip need each other; expected both or neither");
  if (request.find_all && request.search == "accumulate")
    throw culprit::bad_input("the accumulate search stops at its first culprit; expected no --find-all");
  if (request.repro) culprit::check_bundle_folder(*request.repro);
  std::set<fs::path> taken;
  if (request.repro) taken.insert(fs::weakly_canonical(fs::absolute(*request.repro)));
  for (const auto& file : {request.json, request.html, request.dot, request.fixed}) {
    if (!file) continue;
    std::error_code absent;
    if (fs::is_directory(*file) || !fs::is_directory(fs::absolute(*file).parent_path())) {
      throw culprit::bad_input("cannot write '" + file->string() + "'; expected a file in a folder that exists");
    }
    if (fs::equivalent(*file, request.model, absent))
      throw culprit::bad_input("'" + file->string() + "' is the model; expected another file to write");
    const fs::path full = fs::weakly_canonical(fs::absolute(*file));
    const bool is_in_repro = request.repro && fs::equivalent(full.parent_path(), *request.repro, absent);
    if (!taken.insert(full).second || is_in_repro || (request.inputs && fs::equivalent(*file, *request.inputs, absent)))
      throw culprit::bad_input("'" + file->string() +
                               "' clashes with another option's path; expected a file of its own");
  }
}

culprit::failure_filter filter_for(const find_request& request) {
  if (request.check_str) return culprit::same_failure::contains(*request.check_str);
  if (request.check_regex) return culprit::same_failure::matches(*request.check_regex);
  return request.similarity ? culprit::same_failure::similar(*request.similarity) : nullptr;
}

culprit::work_folder storage_for(const find_request& request, const model& m) {
  culprit::work_folder out{.path = request.work_dir, .memory_limit = request.memory_limit, .on_note = note};
  if (request.work_dir.empty()) return out;
  out.identity = {{"the model", std::to_string(std::hash<std::string>()(m.proto().SerializeAsString()))},
                  {"the candidate", request.candidate + ": " + version_of(request.candidate)},
                  {"the reference", request.reference + ": " + version_of(request.reference)},
                  {"the workers' limits", std::to_string(request.worker.timeout) + " s, " +
                                              std::to_string(request.worker.memory_cap) + " bytes"}};
  return out;
}

/// Prints probes, and keeps the smallest failing region as a test case.
void watch_steps(culprit::options<model, value>& options, const subject& hunted, const culprit::graph_index& index) {
  const auto latest = std::make_shared<culprit::outcome>();
  options.on_step = [&, latest](const culprit::step& step) {
    if (hunted.request.verbose) std::cerr << to_string(step, index) << '\n';
    *latest = step.result;
  };
  if (hunted.request.work_dir.empty()) return;
  options.export_region = [&, latest, smallest = index.ops().size()](auto inputs, const auto& r,
                                                                     const std::string&) mutable {
    constexpr std::size_t most_outputs = 16;  // a trace has too many to hold at once
    if (r.ops().size() >= smallest || r.outputs().size() > most_outputs || latest->unwanted) return;
    smallest = r.ops().size();
    write_checkpoint(hunted, r, inputs, *latest);
  };
}

/// A healed graph with every op on the reference passes without the candidate.
bool has_only_errors(const culprit::report& report) {
  if (report.healed && report.plan.ops_on(culprit::side::candidate).empty() &&
      report.whole->kind == culprit::status::error)
    return true;
  return report.stopped.empty() && report.whole && report.whole->kind == culprit::status::error &&
         std::ranges::none_of(report.steps, [](const culprit::step& step) {
           return step.result.kind == culprit::status::mismatch || step.result.passed();
         });
}

culprit::report search(culprit::hunt& hunt, const find_request& request, precision lowest) {
  namespace search = culprit::search;
  if (request.search == "sequential") return hunt.find(search::sequential{});
  if (request.search == "binary") return hunt.find(search::binary{});
  if (request.search == "accumulate") return hunt.find(search::accumulate{});
  if (request.search == "skip") return hunt.find(search::skip{request.skip});
  if (request.search == "defined") return hunt.find(search::defined{});
  if (request.search == "block") return hunt.find(search::block{});
  return hunt.find(search::adaptive{.rounding = lowest == precision::full   ? 0
                                                : lowest == precision::half ? 0x1p-11
                                                                            : 0x1p-8});
}

}  // namespace

int find(const launcher& runtimes, const find_request& request) {
  check_request(request);
  const bool has_room = request.memory_limit == 0 && request.worker.memory_cap == 0;
  const backend reference = runtimes.start(request.reference, {request.worker.timeout, 0, has_room}, request.scratch());
  const backend candidate = runtimes.start(
      request.candidate, {request.worker.timeout, request.worker.memory_cap, has_room}, request.scratch());
  const culprit::failure_filter same_failure = filter_for(request);
  const model m = model::load(request.model);
  const culprit::indexed_graph indexed(m);
  for (const std::string& node : request.skip) static_cast<void>(indexed.index().find_op(node));
  const std::vector<value> inputs = inputs_for(m, request);
  const precision lowest = precision_of(m, request.reference, request.candidate);

  const comparator rule = rule_for(request.rule, lowest);
  const subject hunted{runtimes, request, m, inputs, reference, rule};

  // Without all_outputs, a wrong op that does not feed a range's last op would go unseen.
  culprit::options<model, value> options{
      .compare = with_truth(rule, m, inputs),
      .find_all = request.find_all,
      .all_outputs = request.search != "sequential" && request.search != "accumulate",
      .start = request.start,
      .end = request.end,
      .limits = {.probes = request.max_probes, .cancelled = is_interrupted},
      .blame_passes = !is_command(request.candidate),
      .same_failure = same_failure,
      .jobs = request.jobs,
      .storage = storage_for(request, m)};
  if (request.max_seconds) options.limits.time = std::chrono::duration<double>(*request.max_seconds);
  watch_steps(options, hunted, indexed.index());
  const culprit::progress_display display;
  if (!request.verbose && !request.quiet) options.on_progress = display;

  culprit::hunt hunt(m, inputs, reference, candidate, options);
  // A new journal has dropped the note of the smallest region, whose test case is then another search's.
  if (!request.work_dir.empty() && !fs::exists(request.work_dir / "smallest.json"))
    fs::remove_all(request.work_dir / "smallest");
  const culprit::report report = search(hunt, request, lowest);
  display.clear();
  if (is_command(request.candidate) && has_only_errors(report)) check_not_broken(candidate);
  culprit::print(report);
  save_reports(request, report);
  if (is_interrupted()) return exit_unexplained;
  if (request.repro) write_reproducers(hunted, report);
  if (report.verdict == culprit::verdict::unexplained) {
    if (request.start || request.end) note("the cause may lie outside the range of --start and --end");
    if (request.fixed) note("no plan was seen to pass, so " + request.fixed->string() + " was not written");
    return exit_unexplained;
  }
  if (request.fixed) write_fixed(m, inputs, reference, options.compare, report.plan, *request.fixed);
  return report.verdict == culprit::verdict::clean ? exit_clean : exit_found;
}

}  // namespace tool
