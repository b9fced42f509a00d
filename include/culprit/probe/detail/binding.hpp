#pragma once

#include <culprit/backend/backend.hpp>
#include <culprit/probe/options.hpp>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

// The edge between the user's types and the searches, which are not templates.
namespace culprit::detail {

/// One value of the user's type. Nothing changes it once it is made.
using any_value = std::shared_ptr<const void>;
using runner = std::function<std::vector<any_value>(const region_ids&, std::span<const any_value>)>;

/// Values that stand in for the reference's.
using value_map = std::unordered_map<value_id, any_value>;

/// How coarsely a value was rounded: 0 for `options::compare`, and then the kinds of `options::coarse`.
using grade = std::uint8_t;

/// The runs that a work folder has kept from an earlier search.
struct stored_runs {
  std::function<bool()> were_used;
  runner candidate;  // it answers from no store
  std::function<void()> discard;
};

struct binding {
  std::shared_ptr<const graph_index> graph;
  std::vector<any_value> inputs;
  runner reference, candidate;
  std::string candidate_name;  // if it has one
  std::function<judgement(value_id, grade, const any_value&, const any_value&, comparison&)> judge;
  std::vector<grade> grades;  // by node; empty if no op is coarse
  std::function<void(std::vector<node_id>&, std::ptrdiff_t, std::ptrdiff_t)> exclude;
  std::function<void(const region_ids&, std::span<const any_value>, const std::string&)> export_region;
  std::function<std::vector<std::string>()> passes;
  std::function<runner(const std::vector<std::string>&)> candidate_without;
  std::function<void(const any_value&, const std::function<void(const tensor_view&)>&)>
      for_each_view;  // of an opened value
  std::function<std::string(node_id)> attributes, constant_type;
  std::function<std::vector<std::string>(const any_value&)> type_names;  // of the tensors of an opened value
  std::vector<std::string> ignored_traits;
  std::vector<bool> supported;  // by node
  std::function<void(const step&)> on_step;
  std::function<void(const progress&)> on_progress;
  std::function<void(std::span<const any_value>)> on_reference;  // gets all its values, by id
  std::function<void()> on_lost;                                 // the failures since the candidate last ran are void
  failure_filter same_failure;
  stored_runs stored;
  std::optional<std::string> start, end;
  search_settings settings;
  budget limits;
  stock_rule rule;
  std::function<void()> restart;  // after it, the candidate runs in a fresh process
  bool overlaps = false;
  std::size_t window_values = 0;
  // With bounded memory: the size of a value, and the most that one run may expose.
  std::function<std::size_t(const any_value&)> bytes_of;
  std::size_t window_bytes = 0;
  // A value may then stand for one on disk. This gives the T.
  std::function<any_value(const any_value&)> open = [](const any_value& v) { return v; };
};

template <class T>
std::vector<const T*> typed(std::span<const any_value> values) {
  std::vector<const T*> out;
  for (const any_value& v : values) out.push_back(static_cast<const T*>(v.get()));
  return out;
}

template <graph G, class T>
runner make_runner(const indexed_graph<G>& whole, any_backend<G, T> b) {
  return [whole, b = std::move(b)](const region_ids& ids, std::span<const any_value> inputs) {
    std::vector<T> results = b.run(region<G>(whole, ids), arguments<const T>(typed<T>(inputs)));
    std::vector<any_value> out;
    out.reserve(results.size());
    for (auto&& result : results) out.push_back(std::make_shared<const T>(std::move(result)));
    return out;
  };
}

template <graph G>
auto bind_exclusion(const indexed_graph<G>& whole, const auto& exclude) {
  return [whole, exclude](std::vector<node_id>& ops, std::ptrdiff_t begin, std::ptrdiff_t end) {
    auto handles = whole.handles(ops);
    exclude(handles, begin, end);
    numbering<node_of<G>> kept;
    for (const auto& handle : handles) kept.add(handle);
    std::erase_if(ops, [&](node_id n) { return !kept.find(whole.handle(n)); });
  };
}

template <graph G, class T>
binding bind_types(const indexed_graph<G>& whole, const std::vector<const T*>& inputs,
                   const any_backend<G, T>& reference, const any_backend<G, T>& candidate,
                   const options<G, T>& chosen) {
  check_input_count(whole.index(), inputs.size());
  binding out;
  out.graph = whole.shared_index();
  for (const T* input : inputs) out.inputs.emplace_back(any_value(), input);
  out.reference = make_runner(whole, reference);
  out.candidate = make_runner(whole, candidate);
  out.candidate_name = candidate.worker.name;
  for (const char* complaint : {check_graph_traits<G>(), check_tensor_traits<T>()}) {
    if (complaint != nullptr) out.ignored_traits.emplace_back(complaint);
  }
  std::vector<coarse_ops<G, T>> by_grade{{{}, chosen.compare}};
  for (const coarse_ops<G, T>& kind : chosen.coarse) {
    numbering<node_of<G>> members;
    for (const auto& handle : kind.ops) members.add(handle);
    if (!kind.ops.empty()) out.grades.resize(out.graph->node_count());
    for (const node_id n : out.graph->ops()) {
      if (members.find(whole.handle(n))) out.grades[to_index(n)] = static_cast<grade>(by_grade.size());
    }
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
  out.candidate_without = [whole, candidate](const std::vector<std::string>& names) {
    return make_runner(whole, candidate.without(names));
  };
  out.for_each_view = [](const any_value& v, const auto& visit) {
    for_each_view(*static_cast<const T*>(v.get()), visit);
  };
  if constexpr (requires(const node_of<G>& n) { graph_traits<G>::attributes(whole.graph(), n); })
    out.attributes = [whole](node_id n) {
      return std::string(graph_traits<G>::attributes(whole.graph(), whole.handle(n)));
    };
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
  out.restart = candidate.worker.restart;
  out.overlaps = chosen.overlaps;
  out.window_values = chosen.window;
  out.rule = chosen.compare.stock();
  if (chosen.storage.attach) chosen.storage.attach(out);
  return out;
}

}  // namespace culprit::detail
