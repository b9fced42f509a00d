// A program that was written for release 0.1.0. It must build and pass with every later release, so it is
// never changed to follow the library. The examples and tests of each adapter do the same for it.
#include <culprit/compare/device_comparator.hpp>
#include <culprit/culprit.hpp>
#include <culprit/guard/guard.hpp>
#include <culprit/judge/same_failure.hpp>
#include <culprit/report/dot.hpp>
#include <culprit/report/html.hpp>
#include <culprit/report/json.hpp>
#include <culprit/report/terminal.hpp>
#include <culprit/repro/main.hpp>
#include <culprit/repro/reproducers.hpp>
#include <culprit/store/printed.hpp>
#include <culprit/tensor/convert.hpp>
#include <culprit/tensor/npy.hpp>
#include <source_location>

#include "support/calc.hpp"
#include "support/scratch.hpp"

namespace {

using namespace culprit;
using calc::floats;
using G = calc::graph;
using name_lists = std::vector<std::vector<std::string>>;

void expect(bool holds, std::source_location where = std::source_location::current()) {
  if (!holds) throw std::logic_error("line " + std::to_string(where.line()) + " does not hold");
}

const G g = calc::chain(4, {{2, "wrong"}});
const std::vector<floats> inputs{{1, 2, 3}};

static_assert(graph<G> && tensor<floats> && comparable<std::optional<floats>> &&
              backend<decltype(calc::reference), G, floats>);
static_assert(rule<rules::exact> && kernel<cpu_kernel> && search_policy<search::adaptive> &&
              std::same_as<node_of<G>, value_of<G>>);
static_assert(dtype_of<float>::value == dtype::float32 && size_of(dtype::bfloat16) == 2 &&
              is_floating(dtype::float16) && is_complex(dtype::complex64));

template <class... Errors>
constexpr bool are_errors = (std::derived_from<Errors, error> && ...);
static_assert(are_errors<bad_input, bad_region, reference_error, unsupported, export_error, harness_error, split_error,
                         backend_error, backend_crash, backend_timeout, restart_compile, skip_graph, guard_error,
                         accuracy_error>);

void tensors(const test::scratch& folder) {
  const floats numbers{1, 2, 3, 4};
  const tensor_view view{numbers.data(), dtype::float32, dims{2, 2}, column_major_strides({2, 2}), device::cpu};
  const buffer dense(view);
  expect(dense.as<float>()[1] == 3 && dense.size() == 4 && dense.size_bytes() == 16 && dense.type() == dtype::float32 &&
         element_count(dense.shape()) == 4);
  expect(to_string(view) == "float32[2, 2]" && row_major_strides(view.shape) == dims{2, 1});
  save_npy(folder / "a.npy", convert(dense, dtype::float64));
  expect(compare(parse_npy(to_npy(view)), load_npy(folder / "a.npy"), rules::exact{.equal_nan = true},
                 cpu_kernel{.threads = 1, .widest = instruction_set::portable})
             .passed);

  const comparison c =
      compare(view_of(numbers.data(), {2, 2}), view, rules::allclose{.rtol = 1e-3, .atol = 0, .equal_nan = false});
  const element& worst = *c.worst;
  const tensor_summary& side_summary = c.expected;
  expect(!c && c.mismatches == 2 && c.elements == 4 && c.finite_pairs == 4 && c.nonfinite_mismatches == 0 &&
         c.first->index == 1 && worst.expected != element_value(worst.actual));
  expect(c.max_abs_error == 1 && c.max_rel_error > 0 && c.rmse > 0 && c.nmse > 0 && c.cosine < 1 &&
         side_summary.nans + side_summary.infinities == 0 && side_summary.rms > 0 && c.problem.empty() &&
         c.path.empty());
  expect(compare(view, view, rules::ulp{.max = 1}) && compare(view, view, rules::nmse{.max = 1e-7}) &&
         compare(view, view, rules::cosine{.min = 0.9}) && compare(view, view, rules::scaled{.rtol = 1e-3}) &&
         compare(view, view, view, rules::three_way{.tol = 1e-3}));
  expect(device_comparator(
             [](const tensor_view& e, const tensor_view& a) { return cpu_kernel{}(e, a, element_test{}); })(view, view)
             .passed);
  const auto model = [](arguments<floats> in) { return in[0]; };
  expect(same_results(model, model, inputs).result == agreement::answer::same);

  const store values(folder / "store");
  std::vector<std::string> warnings;
  values.save("made", make_inputs("f32[s0]", symbols{.known = {{"s0", 2}}, .otherwise = 1}, 7));
  const input_form form = parse_signature("x: i64[2]").at(0);
  expect(values.contains("made") && values.load<buffer>("made", warnings).at(0).shape() == make_input(form).shape());
}

void graphs() {
  const indexed_graph<G> whole(g);
  const graph_index& index = whole.index();
  const node_id op = index.find_op("n2");
  const value_id result = index.outputs(op)[0];
  expect(whole.handle(op) == index.position(op) && index.kind(op) == node_kind::op && index.op(op) == "wrong" &&
         index.producer(result) == op && to_index(index.readers(result)[0]) == 3);
  expect(index.node_count() == 5 && index.value_count() == 5 && index.ops().size() == 4 &&
         index.name(index.inputs()[0]) == "x" && index.is_returned(index.outputs()[0]));
  const fusions<std::size_t> groups = fusion_groups(g, [](std::size_t n) { return n > 1; });
  expect(groups.groups.empty() && groups.accelerated.size() == 3);

  const split<G> parts = split_by_tags(g, {"a", "b"}, [](std::size_t n) { return n < 3 ? "a" : "b"; });
  const region<G>& body = parts.parts[1].body;
  const region_ids& ids = body.ids();
  expect(&body.graph() == &g && body.ops().size() == ids.ops.size() && body.constants().empty() &&
         body.inputs().size() == body.outputs().size() && !body.overwritten_outputs()[0]);
  const any_backend<G, floats> reference = calc::reference;
  expect(run(parts, inputs, {{"a", reference}, {"b", calc::candidate}}) == run(g, inputs, reference));
  const std::vector<floats> entering = inputs_of(body, inputs, reference);
  const trial<floats> tried = try_region(body, lend(entering), reference.run(body, lend(entering)), calc::candidate);
  expect(tried.result.passed() && tried.actual.size() == 1);
}

void searches(const test::scratch& folder) {
  std::size_t steps = 0;
  const options<G, floats> chosen{
      .compare = [](const floats& e, const floats& a) { return scored{e == a, 1}; },
      .find_all = false,
      .accumulate_error = false,
      .all_outputs = false,
      .return_intermediate = false,
      .start = "n1",
      .end = "n4",
      .exclude = [](std::vector<std::size_t>&, std::ptrdiff_t, std::ptrdiff_t) {},
      .export_region = [](arguments<const floats>, const region<G>&, const std::string&) {},
      .on_step = [&](const step& s) { steps = s.number; },
      .on_progress = progress_display(stderr, std::chrono::hours(1)),
      .limits = budget{.probes = 99, .time = std::chrono::hours(1), .cancelled = [] { return false; }},
      .blame_passes = true,
      .same_failure = nullptr,
      .jobs = 1,
      .storage = work_folder{.path = folder / "work", .memory_limit = 0, .identity = {{"a", "b"}}, .on_note = nullptr}};
  const report r =
      find(g, inputs, calc::reference, calc::candidate, search::adaptive{.flaky_passes = 5, .rounding = 0}, chosen);
  const finding& found = r.culprits.at(0);
  const outcome& evidence = found.evidence;
  const traced_error& point = r.error_path.at(0);
  const fallback_plan& plan = r.plan;
  expect(!r && r.verdict == verdict::found && r.names() == name_lists{{"n2"}} && r.steps.size() == steps &&
         r.probes > 0 && r.ops_compiled > 0 && r.pass_runs == 0 && r.policy == "adaptive");
  expect(r.harmless.empty() && r.drift.empty() && r.other_failures.empty() && r.whole->failed() && r.healed->passed() &&
         !r.smallest_failing && !r.intermittent && r.stopped.empty());
  expect(found.minimal && !found.cure && found.failure == status::mismatch && evidence.kind == status::mismatch &&
         evidence.wrong.size() == 1 && evidence.difference && evidence.message.empty() && evidence.log.empty());
  expect(point.added > point.inherited && plan.ops_on(side::reference) == found.nodes &&
         split_by_tags(g, plan).parts[1].tag == plan.parts[1].tag);
  expect(!to_json(r).empty() && !to_html(r).empty() && !to_dot(r, 10).empty() &&
         !to_string(evidence, *r.graph).empty() && !to_string(r.steps[0], *r.graph).empty());
  save_json(folder / "r.json", r);
  save_html(folder / "r.html", r);
  save_dot(folder / "r.dot", r);
  print(r, stdout);

  hunt shared(g, inputs, calc::reference, calc::candidate);
  const auto own = [](prober& p, findings& out) {
    const search_settings& settings = p.settings();
    for (const node_id op : p.remaining(p.range())) {
      if (const outcome seen = p.probe(p.widen({&op, 1})); seen.failed() && !settings.find_all)
        out.culprits.push_back({{op}, seen});
    }
  };
  for (const report& each :
       {shared.find(search::sequential{}), shared.find(search::binary{}), shared.find(search::accumulate{}),
        shared.find(search::block{.find_last_node = {}}), shared.find(own)})
    expect(each.names() == r.names());
  expect(shared.search(search::defined{}).culprits.size() == 1 &&
         shared.search(search::skip{.nodes = {"n2"}}).culprits.empty() && shared.run_nodes("n2", "n2").failed() &&
         shared.probes() >= shared.steps().size());
  for (const failure_filter& filter :
       {same_failure::contains("b"), same_failure::matches("b+"), same_failure::similar(0.5)})
    expect(filter("abc", "abd"));

  const auto holds_n2 = [](const region<G>& part, arguments<floats>) { return std::ranges::count(part.ops(), 2) > 0; };
  const shrunk<G, floats> small =
      shrink(g, inputs, calc::reference, holds_n2,
             shrink_options<G, floats>{.max_granularity = 2, .skip_sanity = false, .checkpoint = nullptr});
  expect(small.smallest.ops().size() == 1 && small.inputs.size() == 1 && small.queries > small.invalid &&
         small.reproduces);
}

void reproducers(const test::scratch& folder, const workers<G, floats>& pool) {
  const isolation limits{
      .timeout = std::chrono::seconds(100), .memory_cap = 0, .scratch = folder.path, .cancelled = nullptr};
  const report r = find(g, inputs, calc::reference, pool.backend("candidate", limits));
  check_bundle_folder(folder / "bug");
  const reproducer written =
      save_reproducers(
          folder / "bug", pool, g, inputs, r,
          reproducer_options<floats>{.label = bundle_label{.reference = "reference", .candidate = "candidate"},
                                     .compare = rules::scaled{},
                                     .limits = limits})
          .at(0);
  const bundle<G, floats> saved = load_bundle(written.folder, pool.framework());
  const loaded<G>& part = saved.graph;
  const stock_rule& stored = saved.label.rule;
  expect(written.reproduces && saved.label.failure == status::mismatch && saved.expected != saved.actual &&
         saved.warnings.empty() && std::holds_alternative<rules::scaled>(stored));
  save_bundle(folder / "again", pool.framework(), part.body(), lend(saved.inputs), saved.label,
              bundle_outputs<floats>{.expected = &saved.expected, .actual = nullptr});
  const std::string again = folder / "again";
  const std::array words{"repro", "minifier-query", "--bundle", again.c_str()};
  expect(reproducer_main(words.size(), words.data(), pool.framework()) == 1);
}

void guards(const test::scratch& folder) {
  int mode = 0;
  const guarded_state kept = preserve(mode);
  const framework<G, floats> kit{
      .name = "calc",
      .save = calc::save,
      .load = calc::load,
      .backend = nullptr,
      .compare = {},
      .settings = [] { return text_map(); },
      .configure = [](const text_map&) {},
      .versions = {},
      .program =
          program_recipe{.headers = {}, .framework = {}, .include_folders = {}, .packages = {}, .libraries = {}}};
  const guard_options<G, floats> chosen{
      .framework = kit,
      .level = repro_level::accuracy,
      .folder = folder / "guard",
      .suppress_errors = false,
      .heal = true,
      .whole_graph = false,
      .only_forward = false,
      .skip_export_error = true,
      .preserves_inputs = false,
      .dynamic_shapes = false,
      .recompile_limit = 8,
      .accumulated_recompile_limit = 256,
      .fail_on_recompile_limit_hit = false,
      .restart_limit = 100,
      .skip = nullptr,
      .state = {kept, preserve([&] { return mode; }, [&](int before) { mode = before; }),
                forbid_change("mode", [&] { return mode; })},
      .limits = {},
      .warn = nullptr};
  const auto compile = [](const G& part, arguments<floats>, compile_context<floats>& context) {
    context.require("no restart", [none = context.restarts.empty()](arguments<const floats>) { return none; });
    return [&part](const std::vector<floats>& given) { return run(part, given, calc::candidate); };
  };
  const guard<G, floats> guarded(compile, calc::reference, chosen);
  for (const hook_handle& handle : {guarded.on_compiled([](const G&, compiled<floats>&) {}),
                                    guarded.on_guard_failure([](const G&, const std::string&) {}),
                                    guarded.on_new_guards([](const G&, const std::vector<std::string>&) {}),
                                    guarded.on_metrics([](const compile_metrics&) {})})
    handle.remove();
  const guarded_function<G, floats> f = guarded(g, inputs);
  expect(f(inputs) == run(g, inputs, calc::reference) && f.cache_size() == 1 && f.compile(inputs).run != nullptr);
  const std::vector<compile_metrics> records = guarded.metrics();
  expect(records.back().result == "healed" && guarded.replay(records.back().bundle, side::reference) == f(inputs) &&
         guarded.framework().name == "calc" && !to_json_lines(records).empty() && !to_trace(records).empty());

  const auto packaged = ahead_of_time([](const region<G>& part, arguments<floats>) { return part; }, calc::save,
                                      [](const std::filesystem::path& package) {
                                        return [part = calc::load(package)](arguments<floats> given) {
                                          return run(part, given, calc::reference);
                                        };
                                      });
  expect(guard<G, floats>(packaged, calc::reference)(g)(inputs) == f(inputs));
}

}  // namespace

int main(int argc, char** argv) {
  const workers<G, floats> pool = serve_workers(argc, argv, calc::framework());
  const test::scratch folder;
  tensors(folder);
  graphs();
  searches(folder);
  reproducers(folder, pool);
  guards(folder);
}
