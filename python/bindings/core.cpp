// The library's comparison and search, for the Python package. Python supplies the graph and the two backends.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/chrono.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <culprit/adapt/dlpack.hpp>
#include <culprit/culprit.hpp>
#include <culprit/pair/find_between.hpp>
#include <culprit/report/html.hpp>
#include <culprit/report/json.hpp>
#include <culprit/report/sending.hpp>
#include <culprit/report/terminal.hpp>
#include <culprit/resume/work_folder.hpp>

namespace nb = nanobind;

namespace python {

using array = nb::ndarray<nb::ro>;
using numbers = std::vector<std::uint32_t>;

/// A value's tensors, and a text for all else that it holds.
using leaves = std::pair<std::vector<array>, std::string>;

struct value {
  nb::object held;
  leaves parts;
};

struct graph {
  /// The fields of each `OutlineNode`.
  std::vector<std::tuple<std::string, std::string, std::string, numbers, numbers, bool>> nodes;
  std::vector<std::string> value_names;
  numbers outputs;

  /// From an `Outline`.
  explicit graph(const nb::object& outline)
      : nodes(nb::cast<decltype(nodes)>(outline.attr("nodes"))),
        value_names(nb::cast<decltype(value_names)>(outline.attr("value_names"))),
        outputs(nb::cast<numbers>(outline.attr("outputs"))) {}
};

culprit::tensor_view view_of(const array& a) {
  return culprit::view_of(DLTensor{.data = const_cast<void*>(a.data()),
                                   .device = {static_cast<DLDeviceType>(a.device_type()), a.device_id()},
                                   .ndim = static_cast<std::int32_t>(a.ndim()),
                                   .dtype = {a.dtype().code, a.dtype().bits, a.dtype().lanes},
                                   .shape = const_cast<std::int64_t*>(a.shape_ptr()),
                                   .strides = const_cast<std::int64_t*>(a.stride_ptr()),
                                   .byte_offset = 0});
}

}  // namespace python

template <>
struct culprit::tensor_traits<python::value> {
  static std::vector<tensor_view> unpack(const python::value& v) {
    std::vector<tensor_view> views;
    for (const python::array& a : v.parts.first) views.push_back(python::view_of(a));
    return views;
  }
};

template <>
struct culprit::graph_traits<python::graph> {
  using graph = python::graph;

  static auto nodes(const graph& g) {
    return std::views::iota(std::uint32_t{0}, static_cast<std::uint32_t>(g.nodes.size()));
  }
  static const auto& name(const graph& g, std::uint32_t n) { return std::get<0>(g.nodes[n]); }
  static const auto& op(const graph& g, std::uint32_t n) { return std::get<1>(g.nodes[n]); }
  static node_kind kind(const graph& g, std::uint32_t n) {
    const std::string& word = std::get<2>(g.nodes[n]);
    return word == "op" ? node_kind::op : word == "input" ? node_kind::input : node_kind::constant;
  }
  static const auto& inputs(const graph& g, std::uint32_t n) { return std::get<3>(g.nodes[n]); }
  static const auto& outputs(const graph& g, std::uint32_t n) { return std::get<4>(g.nodes[n]); }
  static bool is_tensor(const graph& g, std::uint32_t n) { return std::get<5>(g.nodes[n]); }
  static const auto& outputs(const graph& g) { return g.outputs; }
  static const auto& value_name(const graph& g, std::uint32_t v) { return g.value_names.at(v); }
};

namespace python {
namespace {

/// A name, and rtol, atol and a threshold.
using rule_request = std::tuple<std::string, std::optional<double>, std::optional<double>, std::optional<double>>;

culprit::stock_rule rule_for(const rule_request& asked) {
  namespace rules = culprit::rules;
  const auto& [name, rtol, atol, threshold] = asked;
  if (name == "scaled") return rules::scaled{rtol};
  if (name == "allclose") return rules::allclose{rtol, atol, true};
  if (name == "exact") return rules::exact{true};
  if (name == "nmse") return rules::nmse{threshold.value_or(1e-7), true};
  if (name == "signal") return rules::nmse{threshold.value_or(0.05), true, true};
  if (name == "cosine") return rules::cosine{threshold.value_or(0.99), true};
  if (name == "ulp" && threshold.value_or(0) >= 0 && threshold.value_or(0) < 1e19)
    return rules::ulp{static_cast<std::uint64_t>(threshold.value_or(4)), true};
  throw culprit::bad_input("there is no such rule as '" + culprit::printable(name) +
                           "'; expected scaled, allclose, exact, nmse, signal, cosine, or ulp with a count");
}

/// The figures of the first tensor that fails, or else of the one with the largest error.
culprit::comparison compare(const leaves& expected, const leaves& actual, const auto& measure) {
  culprit::comparison worst;
  if (expected.second != actual.second || expected.first.size() != actual.first.size()) {
    worst.passed = false;
    worst.mismatches = 1;
    worst.problem = "expected " + expected.second + ", got " + actual.second;
  }
  for (std::size_t i = 0; i < expected.first.size() && worst.passed; ++i) {
    culprit::comparison figures = measure(view_of(expected.first[i]), view_of(actual.first[i]));
    if (expected.first.size() > 1) figures.path = "tensor " + std::to_string(i);
    if (!figures.passed || figures.max_abs_error >= worst.max_abs_error) worst = std::move(figures);
  }
  return worst;
}

/// As a search judges, where a narrower dtype gains no tolerance, or else as `culprit::compare` does.
culprit::comparison compare_by(const leaves& expected, const leaves& actual, const rule_request& asked,
                               bool as_search) {
  const culprit::stock_rule rule = rule_for(asked);
  return compare(expected, actual, [&](const culprit::tensor_view& e, const culprit::tensor_view& a) {
    if (as_search) return culprit::comparator<culprit::tensor_view>(rule, {}).measure(e, a);
    return std::visit(
        [&]<class Rule>(const Rule& held) {
          if constexpr (culprit::rule<Rule>) return culprit::compare(e, a, held);
          return culprit::comparison();
        },
        rule);
  });
}

/// Whether `actual` is about as near to the truth as `expected` is, on the whole and in its worst element.
bool is_as_near(const array& truth, const array& expected, const array& actual) {
  constexpr double worst_element_ratio = 8;
  const culprit::tensor_view t = view_of(truth), e = view_of(expected), a = view_of(actual);
  const auto largest_error = [&](const culprit::tensor_view& side) { return culprit::compare(t, side).max_abs_error; };
  return culprit::compare(e, a, t, culprit::rules::three_way{.tol = 0, .equal_nan = true, .exact_dtype = false}) &&
         largest_error(a) <= worst_element_ratio * largest_error(e);
}

using bytes = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

bool have_same_bytes(const bytes& one, const bytes& other) {
  return std::ranges::equal(std::span(one.data(), one.size()), std::span(other.data(), other.size()));
}

/// The same memory under a DLPack type code that NumPy lacks.
array retyped(const array& bits, std::uint8_t code) {
  const std::vector<std::size_t> shape(bits.shape_ptr(), bits.shape_ptr() + bits.ndim());
  return {bits.data(), bits.ndim(), shape.data(), nb::cast(bits), bits.stride_ptr(), {code, bits.dtype().bits, 1}};
}

/// Keeps what Python raises, such as KeyboardInterrupt, until the search has ended.
auto in_python(std::exception_ptr* escaped, const auto& work) try { return work(); } catch (const nb::python_error&) {
  *escaped = std::current_exception();
  throw culprit::harness_error("the search was interrupted");
} catch (const nb::cast_error&) {
  throw culprit::harness_error("a backend gave a tensor that cannot be read through DLPack");
}

/// Calls `run(ops, inputs, outputs, values, passes off)`, which gives an `Ending`.
struct backend {
  static constexpr bool preserves_inputs = true;

  nb::callable run, split;
  std::vector<std::string> all_passes{}, passes_off{};
  std::exception_ptr* escaped = nullptr;
  culprit::worker_tag worker{};

  std::vector<value> operator()(const culprit::region<graph>& r, culprit::arguments<value> inputs) const {
    return in_python(escaped, [&] { return results_of(r, inputs); });
  }

  [[nodiscard]] std::vector<value> results_of(const culprit::region<graph>& r, culprit::arguments<value> inputs) const {
    std::vector<nb::object> given;
    for (const value& input : inputs) given.push_back(input.held);
    const nb::object reply = run(r.ops(), r.inputs(), r.outputs(), given, passes_off);
    const auto status = nb::cast<std::string>(reply.attr("status"));
    if (status != "pass") {
      const auto message = nb::cast<std::string>(reply.attr("message")), log = nb::cast<std::string>(reply.attr("log"));
      if (status == "crash") throw culprit::backend_crash(message, log);
      if (status == "timeout") throw culprit::backend_timeout(message, log);
      if (status == "invalid") throw culprit::unsupported(message);
      throw culprit::backend_error(message, log);
    }
    std::vector<value> results;
    for (const nb::handle result : reply.attr("result"))
      results.push_back({nb::borrow(result), nb::cast<leaves>(split(result))});
    return results;
  }

  [[nodiscard]] const std::vector<std::string>& passes() const { return all_passes; }
  [[nodiscard]] backend without(const std::vector<std::string>& names) const {
    return {run, split, all_passes, names, escaped, worker};
  }
};

/// Its values are stored as pickles.
auto storage_for(const culprit::work_folder& folder, const nb::callable& split) {
  const nb::module_ pickle = nb::module_::import_("pickle");
  const auto to_bytes = [pickle](const value& v) {
    const auto pickled = nb::cast<nb::bytes>(pickle.attr("dumps")(v.held));
    culprit::buffer out(culprit::dtype::uint8, {static_cast<std::int64_t>(pickled.size())});
    std::memcpy(out.data(), pickled.c_str(), pickled.size());
    return out;
  };
  return folder.storing_as<value>(to_bytes, [pickle, split](const culprit::buffer& stored) {
    const nb::object held = pickle.attr("loads")(nb::bytes(stored.data(), stored.size_bytes()));
    return value{held, nb::cast<leaves>(split(held))};
  });
}

/// Takes a `Request`, and gives the fields of an `Answer`.
nb::dict search(const nb::object& asked) {
  const auto get = [&]<class T>(const char* name, T& into) { into = nb::cast<T>(asked.attr(name)); };
  const graph g(asked.attr("graph"));
  const auto split = nb::cast<nb::callable>(asked.attr("split"));
  std::vector<value> inputs;
  for (const nb::handle input : asked.attr("inputs"))
    inputs.push_back({nb::borrow(input), nb::cast<leaves>(split(input))});
  std::exception_ptr escaped;
  backend reference{{}, split, {}, {}, &escaped}, candidate = reference;
  rule_request rule;
  culprit::search::by_name policy;
  culprit::work_folder folder;
  culprit::options<graph, value> options;
  get("reference", reference.run);
  get("candidate", candidate.run);
  get("passes", candidate.all_passes);
  get("rule", rule);
  get("search", policy.name);
  get("skip", policy.skipped);
  get("find_all", options.find_all);
  get("max_probes", options.limits.probes);
  get("max_seconds", options.limits.time);
  get("identity", folder.identity);
  folder.path = nb::cast<std::string>(asked.attr("work_dir"));
  if (const nb::object restart = asked.attr("restart"); !restart.is_none())
    candidate.worker.restart = [&escaped, restart] { in_python(&escaped, restart); };
  options.compare = {
      [&, judge = nb::object(asked.attr("judge"))](const value& e, const value& a, const std::string& name) {
        if (judge.is_none()) return compare_by(e.parts, a.parts, rule, true);
        return in_python(&escaped, [&] { return nb::cast<culprit::comparison>(judge(name, e.held, a.held)); });
      },
      rule_for(rule)};
  options.all_outputs = policy.needs_all_outputs();
  options.storage = storage_for(folder, split);
  const culprit::progress_display display;
  if (nb::cast<bool>(asked.attr("progress")) && culprit::is_terminal(stderr)) options.on_progress = display;

  const bool is_pair = !asked.attr("second").is_none();
  culprit::report report;
  try {
    report = !is_pair
                 ? culprit::find(culprit::make_problem(g, inputs, reference, candidate, options), policy)
                 : culprit::find_between(g, graph(asked.attr("second")), inputs, reference, candidate,
                                         {.compare = options.compare,
                                          .limits = options.limits,
                                          .rounding = nb::cast<double>(asked.attr("rounding")),
                                          .conversions = nb::cast<std::vector<std::string>>(asked.attr("conversions")),
                                          .on_progress = options.on_progress,
                                          .find_all = options.find_all,
                                          .all_outputs = options.all_outputs,
                                          .storage = options.storage},
                                         policy);
  } catch (const culprit::error&) {
    if (!escaped) throw;
  }
  if (escaped) std::rethrow_exception(escaped);
  const culprit::indexed_graph whole(g);
  const auto failing_region = [&](const culprit::outcome& seen) {
    nb::dict broken;
    if (seen.difference && seen.difference->problem.empty() && seen.difference->path.empty())
      broken[nb::cast(whole.handle(seen.wrong.front()))] = to_string(seen.difference->limit);
    return nb::make_tuple(whole.handles(seen.region->ops), whole.handles(seen.region->inputs),
                          whole.handles(seen.region->outputs), broken);
  };
  nb::list regions;
  for (const culprit::finding& found : report.culprits) regions.append(failing_region(found.evidence));
  for (const culprit::doubt& suspect : report.doubts) regions.append(failing_region(suspect.evidence));
  nb::dict out;
  out["document"] = culprit::to_json(report);
  out["text"] = (std::ostringstream() << report).str();
  out["page"] = culprit::to_html(culprit::for_sending(report));
  out["regions"] = regions;
  return out;
}

}  // namespace
}  // namespace python

NB_MODULE(_core, m) {  // NOLINT(performance-unnecessary-value-param): the macro's own signature
  using culprit::comparison;
  m.attr("version") = CULPRIT_VERSION;
  const nb::exception<culprit::error> failure(m, "Error", PyExc_RuntimeError);
  const nb::exception<culprit::bad_input> refusal(m, "BadInput", PyExc_ValueError);
  nb::class_<comparison>(m, "Figures")
      .def_ro("passed", &comparison::passed)
      .def_ro("elements", &comparison::elements)
      .def_ro("finite_pairs", &comparison::finite_pairs)
      .def_ro("mismatches", &comparison::mismatches)
      .def_ro("max_abs_error", &comparison::max_abs_error)
      .def_ro("nmse", &comparison::nmse)
      .def_ro("cosine", &comparison::cosine)
      .def_ro("problem", &comparison::problem)
      .def_prop_ro("text", [](const comparison& c) { return to_string(c); })
      .def_prop_ro("limit", [](const comparison& c) { return to_string(c.limit); });
  m.def("search", python::search);
  m.def("have_same_bytes", python::have_same_bytes);
  m.def("retyped", python::retyped, nb::rv_policy::reference);
  m.def("is_as_near", python::is_as_near, nb::call_guard<nb::gil_scoped_release>());
  m.def("compare", python::compare_by, nb::arg("expected"), nb::arg("actual"), nb::kw_only(), nb::arg("rule"),
        nb::arg("as_search"), nb::call_guard<nb::gil_scoped_release>());
}
