#include <charconv>
#include <culprit/adapt/onnx/inputs.hpp>
#include <culprit/adapt/onnx/mapped.hpp>
#include <culprit/adapt/onnx/random_inputs.hpp>
#include <culprit/culprit.hpp>
#include <culprit/judge/same_failure.hpp>
#include <culprit/report/terminal.hpp>
#include <culprit/resume/work_folder.hpp>
#include <culprit/store/printed.hpp>
#include <iostream>

#include "advice.hpp"
#include "fixed.hpp"
#include "random_ops.hpp"
#include "reports.hpp"
#include "reproducers.hpp"
#include "symbolic.hpp"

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
  constexpr std::array roundings{0.0, 0x1p-11, 0x1p-8, 0x1p-8};
  return hunt.find(search::adaptive{.rounding = roundings[static_cast<std::size_t>(lowest)]});
}

culprit::report hunt_in(const subject& hunted, const backend& candidate, const comparator& compare) {
  const find_request& request = hunted.request;
  const culprit::indexed_graph indexed(hunted.graph);
  for (const std::string& node : request.skip) static_cast<void>(indexed.index().find_op(node));
  // Without all_outputs, a wrong op that does not feed a range's last op would go unseen.
  culprit::options<model, value> options{
      .compare = compare,
      .find_all = request.find_all,
      .all_outputs = request.search != "sequential" && request.search != "accumulate",
      .start = request.start,
      .end = request.end,
      .limits = {.probes = request.max_probes, .cancelled = is_interrupted},
      .blame_passes = !is_command(request.candidate),
      .same_failure = filter_for(request),
      .jobs = request.jobs,
      .storage = storage_for(request),
      // ONNX Runtime's time to load a model grows with the square of its outputs.
      .window = 4096,
      .overlaps = request.memory_limit == 0};
  if (request.max_seconds) options.limits.time = std::chrono::duration<double>(*request.max_seconds);
  watch_steps(options, hunted, indexed.index());
  const culprit::progress_display display;
  if (!request.verbose && !request.quiet) options.on_progress = display;

  const std::vector<std::string> random = random_nodes(hunted.graph);
  culprit::hunt hunt(hunted.graph, hunted.inputs, hunted.reference,
                     random.empty() ? candidate : with_random_ops_on(hunted.reference, candidate), options);
  // A new journal has dropped the note of the smallest region, whose test case is then another search's.
  if (!request.work_dir.empty() && !fs::exists(request.work_dir / "smallest.json"))
    fs::remove_all(request.work_dir / "smallest");
  culprit::report report = search(hunt, request, hunted.rules.of_outputs());
  display.clear();
  if (is_command(request.candidate) && has_only_errors(report)) check_not_broken(candidate);
  if (report && !random.empty() && random.size() == indexed.index().ops().size()) {
    report.verdict = culprit::verdict::unexplained;
    report.obstacle = "every node draws random numbers, so nothing ran on the candidate";
  } else if (!random.empty()) {
    report.warnings.push_back("nodes that draw random numbers ran on the reference, and were not checked: " +
                              culprit::detail::printable(random.front()) +
                              (random.size() > 1 ? " and " + std::to_string(random.size() - 1) + " more" : ""));
  }
  return report;
}

int deliver(const subject& hunted, const comparator& compare, culprit::report report) {
  const find_request& request = hunted.request;
  advise(report, request, hunted.rules);
  culprit::print(report);
  save_reports(request, report);
  if (is_interrupted()) return exit_unexplained;
  if (request.repro) write_reproducers(hunted, report);
  const bool is_unexplained = report.verdict == culprit::verdict::unexplained;
  if (is_unexplained && (request.start || request.end))
    note("the cause may lie outside the range of --start and --end");
  if (request.fixed && (report || (report.healed && report.healed->passed()))) {
    write_fixed(hunted.graph, hunted.inputs, hunted.reference, compare, report.plan, *request.fixed);
  } else if (request.fixed) {
    note("no plan was seen to pass, so " + request.fixed->string() + " was not written");
  }
  return is_unexplained ? exit_unexplained : report ? exit_clean : exit_found;
}

/// The flags that would set the sizes that were guessed.
std::string shape_flags(const model& m, const std::vector<value>& inputs) {
  std::string out;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!culprit::detail::has_symbolic_size(*m.inputs()[i])) continue;
    std::string shape;
    for (const std::int64_t extent : std::get<culprit::buffer>(inputs[i]).shape())
      shape += (shape.empty() ? "" : "x") + std::to_string(extent);
    out += " --shape " + shell_word(m.inputs()[i]->name() + '=' + shape);
  }
  return out;
}

}  // namespace

int find(const launcher& runtimes, const find_request& request) {
  check_request(request);
  worker_request limits = request.worker;
  limits.keeps_freed_memory = request.memory_limit == 0 && limits.memory_cap == 0;
  const backend candidate = runtimes.start(request.candidate, limits, request.scratch());
  limits.memory_cap = 0;
  const backend reference = runtimes.start(request.reference, limits, request.scratch());
  static_cast<void>(filter_for(request));
  const model m = culprit::onnx::map_model(request.model);
  const std::vector<value> inputs = inputs_for(m, request);
  const value_rules rules(m, request);
  const comparator compare = rules.for_search(inputs);
  const subject hunted{runtimes, request, m, inputs, reference, rules};
  const bool is_symbolic = culprit::detail::has_symbolic_input(m);

  culprit::report report;
  try {
    report = hunt_in(hunted, candidate, compare);
  } catch (const culprit::reference_error& refusal) {
    if (request.inputs || request.signature || !is_symbolic) throw;
    throw culprit::bad_input(refusal.what() +
                             ("; sizes were guessed, so give others in place of" + shape_flags(m, inputs)));
  }
  if (!report || !is_symbolic || request.fixed_sizes || request.candidate.starts_with("ort"))
    return deliver(hunted, compare, std::move(report));

  // These backends were given the inputs' real sizes, and the user's model has symbolic ones.
  const model symbolic = with_symbolic_cuts(m, request.worker.custom_ops);
  find_request again = request;
  if (!again.work_dir.empty()) again.work_dir /= "symbolic";
  const subject hunted_again{runtimes, again, symbolic, inputs, reference, rules};
  culprit::report second = hunt_in(hunted_again, candidate, compare);
  second.probes += report.probes;
  second.ops_compiled += report.ops_compiled;
  if (!second) second.warnings.emplace_back("the model passes once its inputs' symbolic sizes are fixed");
  return deliver(hunted_again, compare, std::move(second));
}

}  // namespace tool
