// The library's comparison and search, for the Python package. Python supplies the graph and the two backends.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <culprit/adapt/dlpack.hpp>
#include <culprit/culprit.hpp>
#include <culprit/report/html.hpp>
#include <culprit/report/json.hpp>
#include <culprit/report/sending.hpp>
#include <culprit/report/terminal.hpp>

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
  /// A name, an op, whether it is an input, the values that it reads and makes, and whether a cut may follow it.
  std::vector<std::tuple<std::string, std::string, bool, numbers, numbers, bool>> nodes;
  std::vector<std::string> value_names;
  numbers outputs;
};

culprit::tensor_view view_of(const array& a) {
  const DLDataType type{a.dtype().code, a.dtype().bits, a.dtype().lanes};
  return {a.data(), culprit::detail::dtype_from_dlpack(type), culprit::dims(a.shape_ptr(), a.shape_ptr() + a.ndim()),
          culprit::dims(a.stride_ptr(), a.stride_ptr() + a.ndim()),
          culprit::detail::device_from_dlpack(a.device_type())};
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
    return std::get<2>(g.nodes[n]) ? node_kind::input : node_kind::op;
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

culprit::comparator<culprit::tensor_view> comparator_for(const rule_request& asked) {
  namespace rules = culprit::rules;
  const auto& [name, rtol, atol, threshold] = asked;
  if (name == "scaled") return rules::scaled{rtol};
  if (name == "allclose") return rules::allclose{rtol, atol, true};
  if (name == "exact") return rules::exact{true};
  if (name == "nmse") return rules::nmse{threshold.value_or(1e-7), true};
  if (name == "cosine") return rules::cosine{threshold.value_or(0.99), true};
  if (name == "ulp" && threshold.value_or(0) >= 0 && threshold.value_or(0) < 1e19)
    return rules::ulp{static_cast<std::uint64_t>(threshold.value_or(4)), true};
  throw culprit::bad_input("there is no such rule as " + culprit::detail::quote(name) +
                           "; expected scaled, allclose, exact, nmse, cosine, or ulp with a count");
}

/// The figures of the first tensor that fails, or else of the one with the largest error.
culprit::comparison compare(const leaves& expected, const leaves& actual,
                            const culprit::comparator<culprit::tensor_view>& rule) {
  if (expected.second != actual.second || expected.first.size() != actual.first.size())
    return culprit::detail::incomparable("expected " + expected.second + ", got " + actual.second);
  culprit::comparison worst;
  for (std::size_t i = 0; i < expected.first.size() && worst.passed; ++i) {
    culprit::comparison figures;
    rule(view_of(expected.first[i]), view_of(actual.first[i]), "", figures);
    if (expected.first.size() > 1) figures.path = "tensor " + std::to_string(i);
    if (!figures.passed || figures.max_abs_error >= worst.max_abs_error) worst = std::move(figures);
  }
  return worst;
}

/// Calls `run(ops, inputs, outputs, values, passes off)`, which gives a status and then the results or two texts.
struct backend {
  static constexpr bool preserves_inputs = true;

  nb::callable run, split;
  std::vector<std::string> all_passes{}, passes_off{};
  std::exception_ptr* escaped = nullptr;  // what Python raised past `run`, such as KeyboardInterrupt

  std::vector<value> operator()(const culprit::region<graph>& r, culprit::arguments<value> inputs) const try {
    std::vector<nb::object> given;
    for (const value& input : inputs) given.push_back(input.held);
    const nb::object reply = run(r.ops(), r.inputs(), r.outputs(), given, passes_off);
    const auto status = nb::cast<std::string>(reply[0]);
    if (status != "pass") {
      const auto kind = status == "crash"     ? culprit::status::crash
                        : status == "timeout" ? culprit::status::timeout
                        : status == "invalid" ? culprit::status::invalid
                                              : culprit::status::error;
      culprit::detail::throw_failure(
          {.kind = kind, .message = nb::cast<std::string>(reply[1]), .log = nb::cast<std::string>(reply[2])});
    }
    std::vector<value> results;
    for (const nb::handle result : reply[1]) results.push_back({nb::borrow(result), nb::cast<leaves>(split(result))});
    return results;
  } catch (const nb::python_error&) {
    *escaped = std::current_exception();
    throw culprit::harness_error("the search was interrupted");
  } catch (const nb::cast_error&) {
    throw culprit::harness_error("a backend gave a tensor that cannot be read through DLPack");
  }

  [[nodiscard]] const std::vector<std::string>& passes() const { return all_passes; }
  [[nodiscard]] backend without(const std::vector<std::string>& names) const {
    return {run, split, all_passes, names, escaped};
  }
};

/// The report as JSON, text and HTML, and each culprit's region as its ops, inputs and outputs.
auto search(const decltype(graph::nodes)& nodes, const std::vector<std::string>& value_names, const numbers& outputs,
            const std::vector<nb::object>& given, const nb::callable& reference, const nb::callable& candidate,
            const nb::callable& split, const std::vector<std::string>& passes, const rule_request& rule,
            std::optional<std::size_t> max_probes, bool shows_progress) {
  const graph g{nodes, value_names, outputs};
  std::vector<value> inputs;
  for (const nb::object& input : given) inputs.push_back({input, nb::cast<leaves>(split(input))});
  culprit::options<graph, value> options{
      .compare = [judge = comparator_for(rule)](const value& e,
                                                const value& a) { return compare(e.parts, a.parts, judge); },
      .limits = {.probes = max_probes}};
  const culprit::progress_display display;
  if (shows_progress && culprit::detail::is_terminal(stderr)) options.on_progress = display;
  std::exception_ptr escaped;
  culprit::report report;
  try {
    report = culprit::find(g, inputs, backend{reference, split, {}, {}, &escaped},
                           backend{candidate, split, passes, {}, &escaped}, culprit::search::adaptive{}, options);
  } catch (const culprit::error&) {
    if (!escaped) throw;
  }
  if (escaped) std::rethrow_exception(escaped);
  report.rule = std::get<0>(rule);
  const culprit::indexed_graph whole(g);
  std::vector<std::tuple<numbers, numbers, numbers>> regions;
  for (const culprit::finding& found : report.culprits) {
    const culprit::region_ids& ids = *found.evidence.region;
    regions.emplace_back(whole.handles(ids.ops), whole.handles(ids.inputs), whole.handles(ids.outputs));
  }
  return std::tuple(culprit::to_json(report), (std::ostringstream() << report).str(),
                    culprit::to_html(culprit::for_sending(report)), regions);
}

}  // namespace
}  // namespace python

NB_MODULE(_core, m) {  // NOLINT(performance-unnecessary-value-param): the macro's own signature
  m.attr("version") = CULPRIT_VERSION;
  const nb::exception<culprit::error> failure(m, "Error", PyExc_RuntimeError);
  const nb::exception<culprit::bad_input> refusal(m, "BadInput", PyExc_ValueError);
  m.def("search", python::search);
  m.def("compare", [](const python::leaves& expected, const python::leaves& actual, const python::rule_request& rule) {
    const nb::gil_scoped_release others_may_run;
    const culprit::comparison figures = python::compare(expected, actual, python::comparator_for(rule));
    return std::tuple(figures.passed, to_string(figures),
                      culprit::detail::dump_json(culprit::detail::comparison_json(figures)));
  });
}
