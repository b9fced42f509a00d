#pragma once

#include <culprit/adapt/onnx/command.hpp>
#include <culprit/adapt/onnx/detail/metadata.hpp>
#include <culprit/adapt/onnx/detail/repro_script.hpp>
#include <culprit/adapt/onnx/detail/test_data.hpp>
#include <culprit/adapt/onnx/ort_fp16.hpp>
#include <culprit/repro/reproducers.hpp>
#include <functional>
#include <sstream>
#include <string>
#include <vector>

namespace culprit::onnx {

/// A reproducer in the layout that ONNX's own tests have: model.onnx and test_data_set_0.
struct test_case {
  bundle_label label;
  model graph;
  std::vector<value> inputs, expected;

  /// Throws bad_input for one that is cut short, altered or newer.
  static test_case load(const std::filesystem::path& folder) {
    bundle_label label = detail::read_label(folder);
    if (label.framework != "onnx test case")
      throw bad_input(detail::quote(folder.string()) + " is a bundle of " + detail::quote(label.framework) +
                      "; expected an ONNX test case");
    test_case out{std::move(label), model::load(folder / "model.onnx"), {}, {}};
    for (const auto* input : out.graph.inputs())
      out.inputs.push_back(detail::read_test_data(data_file(folder, "input", out.inputs.size()), *input));
    for (const auto& output : out.graph.proto().graph().output())
      out.expected.push_back(detail::read_test_data(data_file(folder, "output", out.expected.size()), output));
    return out;
  }

  static std::filesystem::path data_file(const std::filesystem::path& folder, const std::string& stem,
                                         std::size_t number) {
    return folder / "test_data_set_0" / (stem + '_' + std::to_string(number) + ".pb");
  }
};

}  // namespace culprit::onnx

namespace culprit::detail {

/// A fence that the text cannot close.
inline std::string code_block(const std::string& text) {
  std::string fence = "```";
  while (text.find(fence) != std::string::npos) fence += '`';
  return fence + '\n' + text + (text.ends_with('\n') ? "" : "\n") + fence + "\n\n";
}

inline std::string whole_lines(const std::string& text) {
  std::string out;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) out += printable(line) + '\n';
  return out;
}

inline std::string bug_report(const bundle_label& label, const std::string& listing, const finding* found) {
  const auto lines = [](const text_map& facts) {
    std::string out;
    for (const auto& [key, value] : facts)
      out += key == "cpu features" ? "" : printable(key) + ": " + printable(value) + '\n';
    return out;
  };
  const char* arguments = label.candidate.starts_with("cmd:")     ? " PROGRAM ARG..."
                          : label.candidate.starts_with("serve:") ? " --serve PROGRAM ARG..."
                                                                  : "";
  std::string out = std::string("## ") +
                    (label.failure == status::mismatch  ? "Wrong result"
                     : label.failure == status::timeout ? "Hang"
                     : label.failure == status::crash   ? "Crash"
                                                        : "Error") +
                    " on a small ONNX model\n\n";
  out += label.settings.contains("original")
             ? "The attached `model.onnx` was made from `original/model.onnx`, and does not give its results:\n\n"
             : "The attached `model.onnx` runs on the reference, and fails on the candidate:\n\n";
  out += code_block(lines({{"candidate", label.candidate}, {"reference", label.reference}}) + '\n' + listing);
  out += "### What happens\n\n" + code_block(whole_lines(label.message) + whole_lines(label.log));
  if (found != nullptr && found->cure && !found->cure->empty()) {
    std::string names;
    for (const std::string& pass : *found->cure) names += printable(pass) + '\n';
    out += "It passes with this turned off:\n\n" + code_block(names);
  }
  if (label.attempts > 1) out += "It fails in only some of the runs.\n\n";
  if (label.reproduces == false)
    out += "**It failed in the search, but passed when these files were run in a fresh process.**\n\n";
  out += "### To reproduce\n\nThe inputs and the reference's outputs are in `test_data_set_0/`.\n\n";
  out += code_block(std::string("python repro.py") + arguments);
  return out + "### Environment\n\n" +
         code_block(lines(label.versions) + lines(label.machine) + lines(label.environment));
}

}  // namespace culprit::detail

namespace culprit::onnx {

/// Of "cmd:..." or "serve:...", only the protocol and the name of its script: a command line may hold secrets.
inline std::string name_for_sending(const std::string& backend) {
  if (!backend.starts_with("cmd:") && !backend.starts_with("serve:")) return backend;
  const std::size_t start = backend.find(':') + 1;
  std::string script = "PROGRAM";
  for (const std::filesystem::path word : command::parse(backend.substr(start)).words) {
    if (word.extension() == ".py" || word.extension() == ".sh") script = word.filename().string();
  }
  return backend.substr(0, start) + script;
}

/// Writes a region as a test case, with a repro.py, to a new or empty folder.
inline void save_test_case(const std::filesystem::path& folder, const region<model>& r, arguments<const value> inputs,
                           const std::vector<value>& expected, bundle_label label) {
  // As the candidate was given it.
  cut_model piece = cut(r, inputs, label.candidate.starts_with("ort") ? input_shapes::declared : input_shapes::actual);
  detail::strip_for_sending(piece.proto);
  detail::declare_outputs(piece, expected);
  const std::vector<::onnx::ValueInfoProto> outputs(piece.proto.graph().output().begin(),
                                                    piece.proto.graph().output().end());
  label.framework = "onnx test case";
  label.outputs = outputs.size();
  if (label.reference.starts_with("ort") || label.candidate.starts_with("ort"))
    label.versions[label.candidate.starts_with("ort") ? "onnxruntime" : "onnxruntime, as the reference"] =
        Ort::GetVersionString();
  label.reference = name_for_sending(label.reference);
  label.candidate = name_for_sending(label.candidate);
  detail::fill_new_folder(folder, [&] {
    detail::make_folder(folder / "test_data_set_0");
    for (std::size_t i = 0; i < piece.feeds.size(); ++i)
      detail::write_test_data(test_case::data_file(folder, "input", i), piece.feeds[i].first, piece.feeds[i].second);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const auto at =
          static_cast<std::size_t>(std::ranges::find(piece.outputs, outputs[i].name()) - piece.outputs.begin());
      detail::write_test_data(test_case::data_file(folder, "output", i), outputs[i].name(), expected[at]);
    }
    save_model(std::move(piece.proto), r.graph().data_folder(), folder / "model.onnx");
    if (label.candidate == "ort-fp16") {
      ::onnx::ModelProto rounded = ort_fp16().rounded(r, inputs).proto;
      detail::strip_for_sending(rounded);
      save_model(std::move(rounded), r.graph().data_folder(), folder / "model_fp16.onnx");
    }
    detail::write_file(folder / "repro.py", detail::repro_script);
    detail::write_label(folder, label, {"model.onnx", "model.onnx.data", "test_data_set_0"});
  });
}

}  // namespace culprit::onnx

namespace culprit::detail {

/// Saves a test case, runs it afresh, and adds report.md.
inline reproducer write_test_case(const failing_case<onnx::model, onnx::value>& taken,
                                  const std::function<outcome(const onnx::test_case&)>& run_afresh) {
  bundle_label label = taken.label;
  for (const auto& opset : taken.part.graph().header().opset_import())
    label.versions["opset " + (opset.domain().empty() ? "ai.onnx" : opset.domain())] = std::to_string(opset.version());
  onnx::save_test_case(taken.folder, taken.part, lend(taken.inputs), taken.expected, label);

  onnx::test_case saved = onnx::test_case::load(taken.folder);
  const outcome result = run_afresh(saved);
  if (result.failed()) set_failure(saved.label, indexed_graph(saved.graph).index(), result);
  saved.label.reproduces = result.failed();
  write_label(taken.folder, saved.label, {"model.onnx", "model.onnx.data", "test_data_set_0"});
  const std::string nodes = listing<onnx::model, onnx::value>(taken.part, lend(taken.inputs));
  write_file(taken.folder / "report.md", bug_report(saved.label, nodes, taken.culprit));
  return {taken.folder, result.failed()};
}

/// The value by whose rule a failing region is judged. Requires an output.
inline std::string judged_value(const report& r, const finding* culprit) {
  const outcome& evidence = culprit != nullptr ? culprit->evidence : r.smallest_failing.value();
  return r.graph->name(evidence.wrong.empty() ? evidence.region->outputs.back() : evidence.wrong.front());
}

}  // namespace culprit::detail

namespace culprit::onnx {

/// As `save_reproducers`, but each is a test case with a report.md to paste into a bug report.
/// `run_afresh(test case)` must run it in a fresh process. `rule_of(value)` is for a search whose rule differs by
/// value.
inline std::vector<reproducer> save_test_cases(const std::filesystem::path& folder, const model& m,
                                               const std::vector<value>& inputs, const report& r,
                                               const any_backend<model, value>& reference, const bundle_label& common,
                                               const std::function<outcome(const test_case&)>& run_afresh,
                                               const std::function<stock_rule(const std::string&)>& rule_of = {}) {
  std::vector<reproducer> out;
  const auto write = [&](detail::failing_case<model, value> taken) {
    if (rule_of && !taken.part.outputs().empty()) taken.label.rule = rule_of(detail::judged_value(r, taken.culprit));
    out.push_back(detail::write_test_case(taken, run_afresh));
  };
  detail::for_each_failing_case(folder, indexed_graph<model>(m), inputs, r, reference, common, write);
  return out;
}

}  // namespace culprit::onnx
