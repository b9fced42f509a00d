#include <charconv>
#include <culprit/adapt/onnx/inputs.hpp>
#include <culprit/adapt/onnx/random_inputs.hpp>
#include <culprit/culprit.hpp>
#include <culprit/report/json.hpp>
#include <iostream>

#include "backends.hpp"
#include "request.hpp"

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

std::vector<value> inputs_for(const model& m, const find_request& request) {
  std::map<std::string, culprit::dims> shapes;
  for (const std::string& text : request.shapes) shapes.insert(parse_shape(text));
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
  for (const auto& file : {request.json, request.fixed}) {
    if (!file) continue;
    std::error_code absent;
    if (fs::is_directory(*file) || !fs::is_directory(fs::absolute(*file).parent_path())) {
      throw culprit::bad_input("cannot write '" + file->string() + "'; expected a file in a folder that exists");
    }
    if (fs::equivalent(*file, request.model, absent))
      throw culprit::bad_input("'" + file->string() + "' is the model; expected another file to write");
  }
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

int find(const find_request& request) {
  check_request(request);
  const backend reference = backend_named(request.reference);
  const backend candidate = backend_named(request.candidate);
  const model m = model::load(request.model);
  const culprit::indexed_graph indexed(m);
  for (const std::string& node : request.skip) static_cast<void>(indexed.index().find_op(node));
  const std::vector<value> inputs = inputs_for(m, request);
  const precision lowest = precision_of(m, request.reference, request.candidate);

  // Without all_outputs, a wrong op that does not feed a range's last op would go unseen.
  culprit::options<model, value> options{
      .compare = comparator_for(request.rule, lowest, m, inputs),
      .find_all = request.find_all,
      .all_outputs = request.search != "sequential" && request.search != "accumulate",
      .start = request.start,
      .end = request.end,
      .limits = {.probes = request.max_probes}};
  if (request.max_seconds) options.limits.time = std::chrono::duration<double>(*request.max_seconds);
  if (request.verbose)
    options.on_step = [&](const culprit::step& step) { std::cerr << to_string(step, indexed.index()) << '\n'; };

  culprit::hunt hunt(m, inputs, reference, candidate, options);
  const culprit::report report = search(hunt, request, lowest);
  std::cout << report << std::flush;
  if (request.json) culprit::save_json(*request.json, report);
  if (report.verdict == culprit::verdict::unexplained) {
    if (request.start || request.end) note("the cause may lie outside the range of --start and --end");
    if (request.fixed) note("no plan was seen to pass, so " + request.fixed->string() + " was not written");
    return exit_unexplained;
  }
  if (request.fixed) write_fixed(m, inputs, reference, options.compare, report.plan, *request.fixed);
  return report.verdict == culprit::verdict::clean ? exit_clean : exit_found;
}

}  // namespace tool
