#include "reproducers.hpp"

#include <culprit/repro/failing_case.hpp>

#include "common/paths.hpp"
#include "step_check.hpp"

namespace gguf_tool {
namespace {

/// Invalid if the device takes none of the ops.
culprit::outcome try_graph(const device_launcher& devices, request asked, const saved_graph& saved,
                           std::size_t attempts) {
  asked.max_probes.reset();
  asked.max_seconds.reset();
  effort spent(asked);
  rounding_book rounding(asked.threshold);
  culprit::outcome result;
  for (std::size_t run = 0; run < attempts && result.passed(); ++run) {
    const step_check check(devices, asked, saved, rounding, spent);
    result = check.screened.first_failure.failed() ? check.screened.first_failure : check.result;
    if (check.screened.checked == 0) result.kind = culprit::status::invalid;
  }
  return result;
}

std::string list_of(const auto& numbers) {
  std::string out;
  for (const auto number : numbers) out += (out.empty() ? "[" : ",") + std::to_string(number);
  return out + ']';
}

/// As test-backend-ops prints a case.
std::string case_text(node t) {
  std::string out = std::string(ggml_op_desc(t)) + '(';
  if (t->op == GGML_OP_MUL_MAT) {
    const node a = t->src[0], b = t->src[1];
    out += std::string("type_a=") + ggml_type_name(a->type) + ",type_b=" + ggml_type_name(b->type) +
           ",m=" + std::to_string(a->ne[1]) + ",n=" + std::to_string(b->ne[1]) + ",k=" + std::to_string(a->ne[0]) +
           ",bs=" + list_of(std::array{a->ne[2], a->ne[3]}) +
           ",nr=" + list_of(std::array{b->ne[2] / a->ne[2], b->ne[3] / a->ne[3]});
  } else {
    out += std::string("type=") + ggml_type_name(t->type) + ",ne=" + list_of(t->ne);
  }
  return out + ')';
}

std::string bug_report(const culprit::region<ggml_cgraph>& r, const culprit::bundle_label& label,
                       const culprit::report& report, const culprit::outcome& evidence) {
  using culprit::printable;
  // Indented, so that no name can end the block.
  std::string out = std::string("## A fault of a ggml backend\n\n    ggml: ") + ggml_version() + '\n';
  for (const auto& [term, text] : report.subject) out += "    " + term + ": " + printable(text) + '\n';
  if (evidence.difference) out += "    NMSE: " + tool::rounded(evidence.difference->nmse) + '\n';
  out += "    " + printable(label.message) + "\n\nThe ops, in the terms of `test-backend-ops`:\n\n";
  for (const node t : r.ops()) {
    out += "    " + printable(t->name) + ": " + case_text(t) + ' ' +
           culprit::graph_traits<ggml_cgraph>::attributes(r.graph(), t) + '\n';
    for (const node source : culprit::graph_traits<ggml_cgraph>::inputs(r.graph(), t))
      out += "      reads " + printable(source->name) + ": type=" + ggml_type_name(source->type) +
             ",ne=" + list_of(source->ne) + ",nb=" + list_of(source->nb) + '\n';
  }
  return out +
         "\n`culprit-gguf run FOLDER` runs them on the model's real values, which are in `data.bin`. It exits with 1\n"
         "while the fault is there, and with 0 once it is gone. Add `--candidate DEVICE` for a device of another name, "
         "and\n"
         "`--backend-library FILE.so` for a backend that llama.cpp does not load by itself. `./dev gguf` in a checkout "
         "of culprit\n"
         "builds the tool against the llama.cpp in `GGML_ROOT`.\n";
}

void save_region(const culprit::failing_case<ggml_cgraph, value>& taken, const saved_graph& source) {
  graph_writer writer(taken.folder, [](node) { return std::nullopt; });
  for (std::size_t i = 0; i < taken.inputs.size(); ++i) writer.pin(taken.part.inputs()[i], taken.inputs[i].bytes());
  for (const node t : taken.part.ops())
    writer.add_op(t, std::ranges::count(taken.part.outputs(), t) > 0, source.placements.at(t));
  writer.finish();
}

}  // namespace

void write_reproducers(const device_launcher& devices, const request& asked, const saved_graph& saved,
                       const culprit::report& report) {
  const culprit::bundle_label common{.reference = "CPU",
                                     .candidate = asked.candidate,
                                     .versions = {{"ggml", ggml_version()}},
                                     .framework = "ggml graph",
                                     .rule = culprit::rules::nmse{asked.threshold, true}};
  const auto write = [&](const culprit::failing_case<ggml_cgraph, value>& taken) {
    culprit::bundle_label label = taken.label;
    save_region(taken, saved);
    label.reproduces = try_graph(devices, asked, saved_graph(taken.folder), label.attempts).failed();
    label.save(taken.folder, {"graph.json", "data.bin"});
    tool::write_bytes(taken.folder / "report.md", bug_report(taken.part, label, report, taken.evidence));
    std::cout << "wrote " << taken.folder.string()
              << (label.reproduces == true ? ": it fails by itself\n" : ", but it does NOT fail by itself\n");
  };
  culprit::for_each_failing_case(asked.repro.value_or(""), saved.indexed(), std::vector<value>(), report, cpu(), common,
                                 write);
}

int run_reproducer(const device_launcher& devices, request asked) {
  tool::check_is_one_reproducer(asked.source);
  const culprit::bundle_label label = culprit::bundle_label::load(asked.source, "ggml graph");
  const auto* rule = std::get_if<culprit::rules::nmse>(&label.rule);
  if (rule == nullptr)
    throw culprit::bad_input("the reproducer has the rule " + culprit::to_string(label.rule) + "; expected nmse");
  if (asked.candidate.empty()) asked.candidate = label.candidate;
  asked.threshold = rule->max;
  const saved_graph saved(asked.source);
  device_named(asked.candidate);
  const culprit::outcome result = try_graph(devices, asked, saved, label.attempts);
  if (result.kind == culprit::status::invalid)
    throw culprit::bad_input(asked.candidate + " takes no op of this reproducer; expected another device");
  std::cout << to_string(result, saved.indexed().index()) << '\n';
  return result.passed() ? tool::exit_clean : tool::exit_found;
}

}  // namespace gguf_tool
