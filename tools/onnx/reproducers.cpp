#include "reproducers.hpp"

#include <culprit/adapt/onnx/reproducer.hpp>
#include <iostream>

#include "common/paths.hpp"

namespace tool {
namespace {

namespace fs = std::filesystem;
using culprit::onnx::test_case;

culprit::bundle_label label_for(const subject& hunted) {
  const find_request& request = hunted.request;
  culprit::bundle_label label{.reference = request.reference, .candidate = request.candidate};
  label.settings = {{"timeout", std::to_string(request.worker.timeout)},
                    {"worker_memory", std::to_string(request.worker.memory_cap)}};
  for (const std::string& name : {request.reference, request.candidate}) {
    if (const std::string key(kind_of(name).version_key); !key.empty()) label.versions[key] = version_of(name);
  }
  return label;
}

worker_request limits_of(const culprit::bundle_label& label) {
  worker_request limits;
  if (label.settings.contains("timeout")) std::istringstream(label.settings.at("timeout")) >> limits.timeout;
  if (label.settings.contains("worker_memory"))
    std::istringstream(label.settings.at("worker_memory")) >> limits.memory_cap;
  return limits;
}

culprit::outcome try_case(const test_case& saved, const backend& candidate) {
  const comparator compare = with_truth({saved.label.rule, {}}, saved.graph, saved.inputs);
  const culprit::region whole{culprit::indexed_graph(saved.graph)};
  return culprit::try_region(whole, culprit::lend(saved.inputs), saved.expected, candidate, compare,
                             saved.label.attempts)
      .result;
}

/// The rule by which a failing region was judged. `precisions` is by node id.
culprit::stock_rule rule_for_failure(const subject& hunted, const culprit::graph_index& graph,
                                     const std::vector<precision>& precisions, const culprit::outcome& evidence) {
  const culprit::region_ids& region = *evidence.region;
  precision lowest = precision::full;
  for (const culprit::node_id n : region.ops) lowest = std::max(lowest, precisions[to_index(n)]);
  return hunted.rules.rule_of(
      region.outputs.empty() ? "" : graph.name(evidence.wrong.empty() ? region.outputs.back() : evidence.wrong.front()),
      lowest);
}

/// Gives the sample that the test case holds.
std::size_t write_test_case(const subject& hunted, const culprit::stock_rule& rule,
                            culprit::failing_case<model, batch> all) {
  const find_request& request = hunted.request;
  all.label.rule = rule;
  // The truth cannot be had from the second model's piece.
  if (const auto* three_way = std::get_if<culprit::rules::three_way>(&rule); three_way != nullptr && request.second)
    all.label.rule = culprit::rules::allclose{three_way->tol, three_way->tol, true};
  const auto run_afresh = [&](const test_case& saved) {
    return try_case(saved, hunted.runtimes.start(request.candidate, request.worker, request.scratch()));
  };
  const culprit::reproducer written = culprit::onnx::save_test_case(all, run_afresh, hunted.inputs.names);
  std::cout << "wrote " << written.folder.string()
            << (written.reproduces ? ": it fails in a fresh process\n" : ", but it does NOT fail in a fresh process\n");
  if (written.script_fails == false)
    note("its repro.py passes with this machine's Python, whose packages may be of other versions");
  return written.sample;
}

void note_if_none(const culprit::report& report) {
  if (report.culprits.empty() && !report.smallest_failing) note("there is no culprit, so no reproducer was written");
}

}  // namespace

void write_reproducers(const model& m, const subject& hunted, const culprit::report& report) {
  const culprit::indexed_graph whole(m);
  culprit::for_each_failing_case(
      *hunted.request.repro, whole, hunted.inputs.values, report, hunted.reference, label_for(hunted),
      [&](const auto& all) {
        write_test_case(hunted,
                        rule_for_failure(hunted, whole.index(), hunted.rules.own_precisions(whole), all.evidence), all);
      });
  note_if_none(report);
}

void write_reproducers(const model_pair& pair, const subject& hunted, const culprit::report& report,
                       const std::vector<precision>& precisions) {
  using side_region = culprit::side_region<model, batch>;
  const auto write = [&](const culprit::failing_case<pairing, batch>& all) {
    const side_region original(pair.first, culprit::side::reference, all.part, culprit::lend(all.inputs));
    const side_region made(pair.second, culprit::side::candidate, all.part, culprit::lend(all.inputs));
    if (made.body.outputs().size() != all.expected.size() || original.body.outputs().size() != all.expected.size())
      return note("one of the models computes nothing there, so " + all.folder.string() + " was not written");
    std::vector<batch> expected;
    for (std::size_t i = 0; i < all.expected.size(); ++i)
      expected.push_back(as_in_second(all.expected[i], pair.pieces.matches[all.part.outputs()[i]]));
    culprit::bundle_label label = all.label;
    label.settings["original"] = "original";
    const std::size_t sample = write_test_case(
        hunted, rule_for_failure(hunted, *report.graph, precisions, all.evidence),
        {all.folder, all.culprit, made.body, {made.inputs().begin(), made.inputs().end()}, expected, label, {}});
    const std::vector<value> inputs = sample_of(original.inputs(), sample);
    culprit::onnx::save_test_case(
        all.folder / "original", original.body, culprit::lend(inputs), sample_of(all.expected, sample),
        {.reference = label.reference, .candidate = label.reference, .rule = culprit::rules::scaled{}});
  };
  culprit::for_each_failing_case(*hunted.request.repro, culprit::indexed_graph(pair.pieces), hunted.inputs.values,
                                 report, pair.reference(hunted.reference), label_for(hunted), write);
  note_if_none(report);
}

void write_checkpoint(const subject& hunted, const culprit::region<model>& r, culprit::arguments<const batch> inputs,
                      const culprit::outcome& failure) {
  const fs::path kept = hunted.request.work_dir / "smallest", draft = hunted.request.scratch() / "smallest";
  culprit::bundle_label label = label_for(hunted);
  std::tie(label.failure, label.message, label.log) = std::tie(failure.kind, failure.message, failure.log);
  label.rule = rule_for_failure(hunted, r.whole().index(), hunted.rules.own_precisions(r.whole()), failure);
  // A mismatch names its sample.
  const std::vector<std::string>& names = hunted.inputs.names;
  const auto named = std::ranges::find(names, failure.difference ? failure.difference->path : "");
  const auto sample = static_cast<std::size_t>(named == names.end() ? 0 : named - names.begin());
  const std::vector<value> given = sample_of(inputs, sample);
  fs::remove_all(draft);
  culprit::onnx::save_test_case(draft, r, culprit::lend(given), sample_of(hunted.reference.run(r, inputs), sample),
                                label, failure);
  fs::remove_all(kept);
  fs::rename(draft, kept);
}

int run(const launcher& runtimes, const run_request& request) {
  check_is_one_reproducer(request.folder);
  test_case saved = test_case::load(request.folder);
  if (!request.candidate && kind_of(saved.label.candidate).is_command())
    throw culprit::bad_input("this reproducer was made with the command " + in_quotes(saved.label.candidate) +
                             ", which is never run from here; expected --candidate to name it again");
  worker_request limits = limits_of(saved.label);
  limits.timeout = request.timeout.value_or(limits.timeout);
  limits.custom_ops = request.custom_ops;
  if (request.reference) {
    const test_case trusted =
        saved.label.settings.contains("original") ? test_case::load(request.folder / "original") : saved;
    saved.expected = culprit::run(trusted.graph, trusted.inputs,
                                  runtimes.start(*request.reference, limits, scratch_in(request.work_dir)));
  }

  const std::string name = request.candidate.value_or(saved.label.candidate);
  const backend candidate = runtimes.start(name, limits, scratch_in(request.work_dir));
  const culprit::outcome result = try_case(saved, candidate);
  if (kind_of(name).is_command() && result.kind == culprit::status::error && result.kind != saved.label.failure)
    check_not_broken(candidate);
  std::cout << to_string(result, culprit::indexed_graph(saved.graph).index()) << '\n';
  if (result.failed() && result.kind != saved.label.failure)
    note("when it was saved, the failure was: " + std::string(to_string(saved.label.failure)));
  return result.passed() ? exit_clean : result.failed() ? exit_found : exit_unexplained;
}

}  // namespace tool
