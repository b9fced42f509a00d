#pragma once

#include <culprit/probe/detail/pieces.hpp>
#include <culprit/probe/detail/problem_hooks.hpp>

namespace culprit {

/// What a search works on, without the user's types. `make_problem` gives one, and its members may then be wrapped, as
/// a work folder does.
struct problem : detail::problem_hooks {
  std::shared_ptr<const graph_index> graph;
  std::vector<any_value> inputs;
  runner reference, candidate;
  /// With a work folder, a value may stand for one on disk. This gives the value itself.
  std::function<any_value(const any_value&)> open = [](const any_value& v) { return v; };
  /// Visits the tensors of an opened value.
  std::function<void(const any_value&, const std::function<void(const tensor_view&)>&)> for_each_view;
  budget limits;
  std::function<void(const step&)> on_step;
  std::function<void(const progress&)> on_progress;
};

namespace detail {

/// In graph order.
template <graph G>
std::vector<node_id> ops_among(const indexed_graph<G>& whole, const std::vector<node_of<G>>& handles) {
  numbering<G, node_of<G>> members;
  for (const auto& handle : handles) members.add(handle);
  std::vector<node_id> out;
  for (const node_id n : whole.index().ops()) {
    if (members.find(whole.handle(n))) out.push_back(n);
  }
  return out;
}

template <graph G>
std::function<std::string(node_id)> attributes_in([[maybe_unused]] const indexed_graph<G>& whole) {
  if constexpr (requires(const node_of<G>& n) { graph_traits<G>::attributes(whole.graph(), n); }) {
    return [whole](node_id n) { return std::string(graph_traits<G>::attributes(whole.graph(), whole.handle(n))); };
  } else {
    return {};
  }
}

template <graph G>
auto bind_exclusion(const indexed_graph<G>& whole, const auto& exclude) {
  return [whole, exclude](std::vector<node_id>& ops, std::ptrdiff_t begin, std::ptrdiff_t end) {
    auto handles = whole.handles(ops);
    exclude(handles, begin, end);
    numbering<G, node_of<G>> kept;
    for (const auto& handle : handles) kept.add(handle);
    std::erase_if(ops, [&](node_id n) { return !kept.find(whole.handle(n)); });
  };
}

template <graph G, class T>
problem bind_types(const indexed_graph<G>& whole, const std::vector<const T*>& inputs,
                   const any_backend<G, T>& reference, const any_backend<G, T>& candidate,
                   const options<G, T>& chosen) {
  check_input_count(whole.index(), inputs.size());
  problem out;
  out.graph = whole.shared_index();
  for (const T* input : inputs) out.inputs.emplace_back(any_value(), input);
  out.reference = make_runner(whole, reference);
  out.random_ops = ops_among(whole, chosen.random_ops);
  const auto sparing = [whole, trusted = out.reference, random = out.random_ops](const any_backend<G, T>& tried) {
    return sparing_ops(whole.shared_index(), random, trusted, make_runner(whole, tried));
  };
  out.candidate = sparing(candidate);
  out.worker = candidate.worker;
  check_tensor_traits<T>();
  std::vector<coarse_ops<G, T>> by_grade{{{}, chosen.compare}};
  for (const coarse_ops<G, T>& kind : chosen.coarse) {
    if (!kind.ops.empty()) out.grades.resize(out.graph->node_count());
    for (const node_id n : ops_among(whole, kind.ops)) out.grades[to_index(n)] = static_cast<grade>(by_grade.size());
    by_grade.push_back({{}, kind.compare, kind.rounding});
  }
  out.judge = [graph = out.graph, by_grade](value_id v, grade g, const any_value& e, const any_value& a,
                                            comparison& figures) {
    judgement verdict =
        by_grade[g].compare(*static_cast<const T*>(e.get()), *static_cast<const T*>(a.get()), graph->name(v), figures);
    verdict.coarse_rounding = by_grade[g].rounding;
    return verdict;
  };
  out.type_names = [](const any_value& v) { return type_names_of(*static_cast<const T*>(v.get())); };
  if (chosen.exclude) out.exclude = bind_exclusion(whole, chosen.exclude);
  if (chosen.export_region) {
    out.export_region = [whole, hook = chosen.export_region](const region_ids& ids, std::span<const any_value> values,
                                                             const std::string& label) {
      hook(arguments<const T>(typed<T>(values)), region<G>(whole, ids), label);
    };
  }
  if (chosen.blame_passes) out.passes = [candidate] { return candidate.passes(); };
  out.candidate_without = [=](const std::vector<std::string>& names) { return sparing(candidate.without(names)); };
  out.for_each_view = [](const any_value& v, const auto& visit) {
    for_each_view(*static_cast<const T*>(v.get()), visit);
  };
  out.attributes = attributes_in(whole);
  if constexpr (requires(const node_of<G>& n) { graph_traits<G>::constant_type(whole.graph(), n); })
    out.constant_type = [whole](node_id n) {
      return std::string(graph_traits<G>::constant_type(whole.graph(), whole.handle(n)));
    };
  out.supported.resize(out.graph->node_count());
  for (const node_id n : out.graph->ops())
    out.supported[to_index(n)] = candidate.supports(whole.graph(), whole.handle(n));
  out.on_step = chosen.on_step;
  out.on_progress = chosen.on_progress;
  out.same_failure = chosen.same_failure;
  out.start = chosen.start;
  out.end = chosen.end;
  if (chosen.jobs == 0) throw bad_input("jobs is 0; expected at least 1");
  out.settings = {chosen.find_all, chosen.accumulate_error, chosen.all_outputs, chosen.return_intermediate,
                  chosen.jobs};
  out.limits = chosen.limits;

  out.overlaps = chosen.overlaps;
  out.window_values = chosen.window;
  out.rule = chosen.compare.stock();
  if (chosen.storage.attach) chosen.storage.attach(out);
  return out;
}

}  // namespace detail

/// The graph, the inputs and backends that are passed as lvalues must outlive the problem. `inputs` has a value for
/// each input node, in the order of `graph_traits::nodes`.
template <graph G, detail::value_list Inputs, class Reference, class Candidate,
          class T = std::ranges::range_value_t<Inputs>>
  requires backend<std::remove_reference_t<Reference>, G, T> && backend<std::remove_reference_t<Candidate>, G, T>
problem make_problem(const G& g, const Inputs& inputs, Reference&& reference, Candidate&& candidate,
                     const std::type_identity_t<options<G, T>>& chosen = {}) {
  return detail::bind_types<G, T>(chosen.fusion ? indexed_graph<G>(g, chosen.fusion) : indexed_graph<G>(g),
                                  detail::addresses(inputs), std::forward<Reference>(reference),
                                  std::forward<Candidate>(candidate), chosen);
}

}  // namespace culprit
