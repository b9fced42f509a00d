#pragma once

#include <culprit/adapt/onnx/command.hpp>
#include <culprit/adapt/onnx/detail/metadata.hpp>
#include <culprit/adapt/onnx/detail/repro_script.hpp>
#include <culprit/adapt/onnx/detail/test_data.hpp>
#include <culprit/adapt/onnx/ort_fp16.hpp>
#include <culprit/backend/samples.hpp>
#include <culprit/repro/reproducers.hpp>
#include <culprit/system/detail/process_tree.hpp>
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
    test_case out{bundle_label::load(folder, "onnx test case"), model::load(folder / "model.onnx"), {}, {}};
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

inline bool is_command(const std::string& backend) {
  return backend.starts_with("cmd:") || backend.starts_with("serve:");
}
inline bool is_built_in_ort(const std::string& backend) {
  return backend == "ort" || backend == "ort-plain" || backend == "ort-fp16";
}

/// Runs a test case's repro.py. Nothing if this machine's Python cannot try it.
inline std::optional<bool> script_fails(const std::filesystem::path& folder, const std::string& candidate) try {
  std::vector<std::string> line{onnx::python_program(), "-B", absolute(folder / "repro.py")};
  if (candidate.starts_with("serve:")) line.emplace_back("--serve");
  if (is_command(candidate)) append(line, onnx::command::parse(candidate.substr(candidate.find(':') + 1)).words);
  child_process script(line.front(), line);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!script.has_ended() && std::chrono::steady_clock::now() < deadline) script.wait_briefly();
  if (script.has_ended()) return script.exit_status() == 2 ? std::nullopt : std::optional(script.exit_status() != 0);
  signal_process_tree(script.id(), SIGKILL);
  return std::nullopt;
} catch (const harness_error&) {
  return std::nullopt;
}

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
  if (!detail::is_command(backend)) return backend;
  const std::size_t start = backend.find(':') + 1;
  std::string script = "PROGRAM";
  for (const std::filesystem::path word : command::parse(backend.substr(start)).words) {
    if (word.extension() == ".py" || word.extension() == ".sh") script = word.filename().string();
  }
  return backend.substr(0, start) + script;
}

/// Writes a region as a test case, with a repro.py, to a new or empty folder. If the region has failed, the script also
/// gets the limit that it broke.
inline void save_test_case(const std::filesystem::path& folder, const region<model>& r, arguments<const value> inputs,
                           const std::vector<value>& expected, bundle_label label, const outcome& failure = {}) {
  // As the candidate was given it.
  cut_model piece =
      cut(r, inputs, detail::is_built_in_ort(label.candidate) ? input_shapes::declared : input_shapes::actual);
  detail::strip_for_sending(piece.proto);
  detail::declare_outputs(piece, expected);
  const std::vector<::onnx::ValueInfoProto> outputs(piece.proto.graph().output().begin(),
                                                    piece.proto.graph().output().end());
  label.framework = "onnx test case";
  label.outputs = outputs.size();
  if (detail::is_built_in_ort(label.reference) || detail::is_built_in_ort(label.candidate))
    label.versions[detail::is_built_in_ort(label.candidate) ? "onnxruntime" : "onnxruntime, as the reference"] =
        Ort::GetVersionString();
  label.reference = name_for_sending(label.reference);
  label.candidate = name_for_sending(label.candidate);
  detail::fill_new_folder(folder, [&] {
    detail::make_folder(folder / "test_data_set_0");
    for (std::size_t i = 0; i < piece.feeds.size(); ++i)
      detail::write_test_data(test_case::data_file(folder, "input", i), piece.feeds[i].first, piece.feeds[i].second);
    std::vector<std::vector<resolved_limit>> limits;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const auto at =
          static_cast<std::size_t>(std::ranges::find(piece.outputs, outputs[i].name()) - piece.outputs.begin());
      detail::write_test_data(test_case::data_file(folder, "output", i), outputs[i].name(), expected[at]);
      limits.push_back({comparator<value>(label.rule, {}).measure(expected[at], expected[at]).limit});
      if (failure.difference && failure.difference->problem.empty() && failure.wrong.front() == r.ids().outputs[at])
        limits.back().push_back(failure.difference->limit);
    }
    save_model(std::move(piece.proto), r.graph().data_folder(), folder / "model.onnx");
    if (label.candidate == "ort-fp16") {
      ::onnx::ModelProto rounded = ort_fp16().rounded(r, inputs).proto;
      detail::strip_for_sending(rounded);
      save_model(std::move(rounded), r.graph().data_folder(), folder / "model_fp16.onnx");
    }
    detail::write_file(folder / "repro.py", detail::script_with(limits));
    label.save(folder, {"model.onnx", "model.onnx.data", "test_data_set_0"});
  });
}

/// Writes a failing case with the first sample on which it fails, and adds a report.md to paste into a bug report.
/// `run_afresh(test case)` must run it in a fresh process. Its repro.py is run too, where Python has the packages.
/// `files` has the text of further files, by name.
inline reproducer save_test_case(const failing_case<model, samples<value>>& taken,
                                 const std::function<outcome(const test_case&)>& run_afresh,
                                 const std::vector<std::string>& sample_names = {}, const text_map& files = {}) {
  bundle_label label = taken.label;
  for (const auto& opset : taken.part.graph().header().opset_import())
    label.versions["opset " + (opset.domain().empty() ? "ai.onnx" : opset.domain())] = std::to_string(opset.version());
  const std::size_t count = taken.expected.empty() ? 1 : taken.expected.front().each.size();
  reproducer out{taken.folder};
  std::vector<value> inputs;
  const auto write = [&](const outcome& failure) {
    if (sample_names.size() > 1) label.settings["sample"] = sample_names[out.sample];
    inputs = sample_of(taken.inputs, out.sample);
    for (const auto& file : std::filesystem::directory_iterator(taken.folder)) remove_all(file);
    save_test_case(taken.folder, taken.part, lend(inputs), sample_of(taken.expected, out.sample), label, failure);
  };
  outcome result = taken.evidence;
  for (;; ++out.sample) {
    write({});
    const test_case saved = test_case::load(taken.folder);
    outcome own = run_afresh(saved);
    out.reproduces = own.failed();
    if (out.reproduces) {
      const indexed_graph whole(saved.graph);
      detail::set_failure(label, whole.index(), own);
      const auto& names = taken.part.outputs();
      for (value_id& v : own.wrong)
        v = taken.part.ids().outputs.at(
            static_cast<std::size_t>(std::ranges::find(names, whole.handle(v)) - names.begin()));
      result = std::move(own);
    }
    if (out.reproduces || out.sample + 1 == count) break;
  }
  label.reproduces = out.reproduces;
  write(out.reproduces || count == 1 ? result : outcome());
  label = bundle_label::load(taken.folder, "onnx test case");
  for (const auto& [name, text] : files) detail::write_file(taken.folder / name, text);
  detail::write_file(taken.folder / "report.md",
                     detail::bug_report(label, detail::listing<model, value>(taken.part, lend(inputs)), taken.culprit));
  // Outside a worker, nothing would bound the time or the memory of a crash or a hang.
  if (out.reproduces && (result.kind == status::mismatch || result.kind == status::error))
    out.script_fails = detail::script_fails(taken.folder, taken.label.candidate);
  return out;
}

/// As `save_reproducers`, but each is such a test case. `rule_of(value)` is for a search whose rule differs by value.
inline std::vector<reproducer> save_test_cases(const std::filesystem::path& folder, const model& m,
                                               const std::vector<value>& inputs, const report& r,
                                               const any_backend<model, value>& reference, const bundle_label& common,
                                               const std::function<outcome(const test_case&)>& run_afresh,
                                               const std::function<stock_rule(const std::string&)>& rule_of = {}) {
  std::vector<samples<value>> one;
  for (const value& input : inputs) one.push_back({{input}});
  std::vector<reproducer> out;
  const auto write = [&](failing_case<model, samples<value>> taken) {
    if (rule_of) taken.label.rule = rule_of(taken.judged_value());
    out.push_back(save_test_case(taken, run_afresh));
  };
  for_each_failing_case(folder, indexed_graph<model>(m), one, r,
                        any_backend<model, samples<value>>(on_samples(reference, 1)), common, write);
  return out;
}

}  // namespace culprit::onnx
