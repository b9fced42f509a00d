#include "reproducers/writing.hpp"

#include "backends/named.hpp"
#include "common/paths.hpp"
#include "reproducers/anonymous.hpp"
#include "reproducers/running.hpp"

namespace tool {
namespace {

namespace fs = std::filesystem;

culprit::bundle_label label_for(const subject& hunted) {
  const find_request& request = hunted.request;
  culprit::bundle_label label{.reference = request.reference, .candidate = request.candidate};
  label.settings = {{"timeout", std::to_string(request.worker.timeout)},
                    {"worker_memory", std::to_string(request.worker.memory_cap)}};
  if (!request.worker.precision.empty()) label.settings["precision"] = request.worker.precision;
  for (const std::string& name : {request.reference, request.candidate}) {
    if (kind_of(name).is_named)
      label.versions[family_of(name) + (name == request.candidate ? "" : ", as the reference")] = version_of(name);
    if (const std::string key(kind_of(name).version_key); !key.empty()) label.versions[key] = version_of(name);
  }
  return label;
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

culprit::reproducer save_case(const subject& hunted, const culprit::stock_rule& rule,
                              culprit::failing_case<model, batch> all, const std::vector<std::string>& samples) {
  const find_request& request = hunted.request;
  all.label.rule = rule;
  // The truth cannot be had from the second model's piece.
  if (const auto* three_way = std::get_if<culprit::rules::three_way>(&rule); three_way != nullptr && request.second)
    all.label.rule = culprit::rules::allclose{three_way->tol, three_way->tol, true};
  const auto run_afresh = [&](const test_case& saved) {
    return try_case(saved, hunted.runtimes.start(request.candidate, request.worker, request.scratch()));
  };
  culprit::text_map files;
  if (kind_of(request.candidate).is_named) files["runner.py"] = runner_text();
  return culprit::onnx::save_test_case(all, run_afresh, samples, files);
}

void tell_of(const culprit::reproducer& written) {
  std::cout << "wrote " << written.folder.string()
            << (written.reproduces ? ": it fails in a fresh process\n" : ", but it does NOT fail in a fresh process\n");
  if (written.script_fails == false)
    note("its repro.py passes with this machine's Python, whose packages may be of other versions");
}

/// True if it was written.
bool try_disguise(const subject& hunted, const culprit::failing_case<model, batch>& real, const disguise& made,
                  const culprit::by_side<backend>& on) {
  test_case trial{label_for(hunted), made.graph, made.inputs, {}};
  try {
    trial.expected = culprit::run(made.graph, made.inputs, on.first);
  } catch (const culprit::backend_error&) {
    return false;
  }
  const culprit::indexed_graph whole(made.graph);
  const value_rules rules(made.graph, hunted.request);
  trial.label.rule =
      rules.rule_of(whole.handle(whole.index().outputs().back()), std::ranges::max(rules.own_precisions(whole)));
  trial.label.attempts = real.label.attempts;
  const culprit::outcome result = try_case(trial, on.second);
  if (result.kind != real.evidence.kind) return false;
  culprit::failing_case<model, batch> hidden{real.folder, real.culprit, culprit::region(whole), {}, {},
                                             trial.label, result};
  for (const value& input : trial.inputs) hidden.inputs.push_back({{input}});
  for (const value& output : trial.expected) hidden.expected.push_back({{output}});
  const culprit::reproducer written = save_case(hunted, trial.label.rule, hidden, {});
  if (written.reproduces) return tell_of(written), true;
  for (const auto& file : fs::directory_iterator(real.folder)) fs::remove_all(file);
  return false;
}

void write_anonymous(const subject& hunted, const culprit::failing_case<model, batch>& real) {
  constexpr std::uint32_t styles = 4, attempts = 8 * styles;
  const find_request& request = hunted.request;
  const culprit::by_side<backend> on{
      hunted.runtimes.start(request.reference, request.for_reference(), request.scratch()),
      hunted.runtimes.start(request.candidate, request.worker, request.scratch())};
  const auto shapes = kind_of(request.candidate).is_onnxruntime ? culprit::onnx::input_shapes::declared
                                                                : culprit::onnx::input_shapes::actual;
  // A mismatch names its sample.
  const auto& names = hunted.inputs.names;
  const auto named = std::ranges::find(names, real.evidence.difference ? real.evidence.difference->path : "");
  std::string why_not = "it does not fail on made-up values";
  try {
    for (std::uint32_t attempt = 0; attempt < attempts && (attempt == 0 || request.has_time()); ++attempt) {
      const std::vector<value> inputs =
          sample_of(real.inputs, named != names.end() ? static_cast<std::size_t>(named - names.begin())
                                                      : attempt / styles % names.size());
      if (try_disguise(
              hunted, real,
              disguised(culprit::onnx::cut(real.part, culprit::lend(inputs), shapes), real.part.graph(), attempt), on))
        return;
    }
  } catch (const culprit::unsupported& obstacle) {
    why_not = std::string("it cannot be made anonymous, since ") + obstacle.what();
  }
  std::cout << real.folder.string() << " was not written: " << why_not << '\n';
}

void write_for_pieces(const inquiry& done, const subject& hunted, const culprit::failing_case<pairing, batch>& all) {
  using side_region = culprit::side_region<model, batch>;
  const model_pair& pair = *done.pair;
  const side_region original(pair.first, culprit::side::reference, all.part, culprit::lend(all.inputs));
  const side_region made(pair.second, culprit::side::candidate, all.part, culprit::lend(all.inputs));
  if (made.body.outputs().size() != all.expected.size() || original.body.outputs().size() != all.expected.size())
    return note("one of the models computes nothing there, so " + all.folder.string() + " was not written");
  std::vector<batch> expected;
  for (std::size_t i = 0; i < all.expected.size(); ++i)
    expected.push_back(as_in_second(all.expected[i], pair.pieces.matches[all.part.outputs()[i]]));
  culprit::bundle_label label = all.label;
  label.settings["original"] = "original";
  const culprit::reproducer written =
      save_case(hunted, rule_for_failure(hunted, *done.own.graph, done.precisions, all.evidence),
                {all.folder, all.culprit, made.body, {made.inputs().begin(), made.inputs().end()}, expected, label, {}},
                hunted.inputs.names);
  tell_of(written);
  const std::vector<value> inputs = sample_of(original.inputs(), written.sample);
  culprit::onnx::save_test_case(
      all.folder / "original", original.body, culprit::lend(inputs), sample_of(all.expected, written.sample),
      {.reference = label.reference, .candidate = label.reference, .rule = culprit::rules::scaled{}});
}

void write_for_ops(const inquiry& done, const subject& hunted, const culprit::failing_case<model, batch>& all) {
  if (done.request.anonymous) return write_anonymous(hunted, all);
  tell_of(save_case(hunted, rule_for_failure(hunted, *done.own.graph, done.precisions, all.evidence), all,
                    hunted.inputs.names));
}

/// In the order of the report, in which a graph's own culprits come before those of its bodies.
void write_each(const launcher& runtimes, const inquiry& done, bool is_top, std::size_t& count) {
  const subject hunted = done.on(runtimes);
  const fs::path& folder = *done.request.repro;
  const auto write = [&](const culprit::report& one) {
    if (count > 0 && !done.request.has_time()) return note("the time ran out before a reproducer was written");
    if (done.pair) {
      culprit::for_each_failing_case(
          folder, *done.pieces, done.inputs.values, one, done.pair->reference(hunted.reference), label_for(hunted),
          [&](const auto& all) { write_for_pieces(done, hunted, all); }, count);
    } else {
      culprit::for_each_failing_case(
          folder, culprit::indexed_graph(done.first), done.inputs.values, one, hunted.reference, label_for(hunted),
          [&](const auto& all) { write_for_ops(done, hunted, all); }, count);
    }
  };
  culprit::report one = done.own;
  one.smallest_failing.reset();
  for (const culprit::finding& found : done.own.culprits) {
    if (!done.still_blames(found)) continue;
    one.culprits = {found};
    write(one);
    ++count;
  }
  for (const inquiry::body& body : done.bodies) write_each(runtimes, *body.inner, false, count);
  if (!is_top || !done.told.smallest_failing) return;
  one.culprits.clear();
  one.smallest_failing = done.own.smallest_failing;
  write(one);
}

}  // namespace

void write_reproducers(const launcher& runtimes, const inquiry& done) {
  std::size_t count = 0;
  write_each(runtimes, done, true, count);
  if (count == 0 && !done.told.smallest_failing) note("there is no culprit, so no reproducer was written");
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

}  // namespace tool
