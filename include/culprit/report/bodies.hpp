#pragma once

#include <culprit/report/detail/phrases.hpp>

// A node that holds graphs, such as a loop, is searched as one op. Each of its bodies is then searched as a graph of
// its own, and this puts the answers together.
namespace culprit {

struct body_report {
  report found;
  std::string label;  ///< such as "then_branch, on 2 samples"
};

namespace detail {

/// The two side by side. The ids of `inner` follow those of `outer`, which stay as they are.
inline std::shared_ptr<const graph_index> joined(const graph_index& outer, const graph_index& inner) {
  graph_draft draft;
  for (const graph_index* graph : {&outer, &inner}) {
    const std::size_t values = draft.producer.size(), positions = draft.kinds.size();
    const auto add = [&](list_table<value_id>& table, std::span<const value_id> ids) {
      for (const value_id v : ids) table.push(static_cast<value_id>(values + to_index(v)));
      table.end_list();
    };
    std::vector<node_id> listed(graph->node_count());
    for (std::size_t id = 0; id < listed.size(); ++id)
      listed[graph->position(static_cast<node_id>(id))] = static_cast<node_id>(id);
    for (const node_id n : listed) {
      draft.kinds.push_back(graph->kind(n));
      draft.is_tensor.push_back(graph->is_tensor(n));
      draft.names.push_back(graph->name(n));
      draft.ops.emplace_back(graph->op(n));
      add(draft.inputs, graph->inputs(n));
      add(draft.results, graph->outputs(n));
      for (const value_id v : graph->outputs(n)) {
        draft.value_names.push_back(graph->name(v));
        draft.producer.push_back(static_cast<std::uint32_t>(positions + graph->position(n)));
      }
    }
  }
  draft.outputs.assign(outer.outputs().begin(), outer.outputs().end());
  draft.lists_outputs = true;
  return std::make_shared<const graph_index>(std::move(draft));
}

/// Gives the ids of a graph that was joined to `outer`.
struct id_shift {
  const graph_index& outer;

  void operator()(node_id& n) const { n = static_cast<node_id>(to_index(n) + outer.node_count()); }
  void operator()(value_id& v) const { v = static_cast<value_id>(to_index(v) + outer.value_count()); }
  void operator()(std::shared_ptr<const region_ids>& region) const {
    if (!region) return;
    region_ids ids = *region;
    all(ids.ops, ids.constants, ids.inputs, ids.outputs);
    region = std::make_shared<const region_ids>(std::move(ids));
  }
  void operator()(outcome& result) const { all(result.region, result.wrong); }
  void operator()(proof_run& run) const { all(run.region); }
  void operator()(finding& found) const {
    all(found.nodes, found.evidence, found.proof, found.victims, found.untested);
  }
  void operator()(doubt& suspect) const { all(suspect.nodes, suspect.evidence); }
  void operator()(error_source& source) const { all(source.node); }
  void operator()(traced_error& point) const { all(point.node); }
  void operator()(step& s) const { all(s.result); }
  template <class T>
  void operator()(std::vector<T>& items) const {
    for (T& item : items) (*this)(item);
  }

  void all(auto&... fields) const { ((*this)(fields), ...); }
};

inline void drop_culprit(report& r, std::size_t number) {
  const std::vector<std::size_t> alike = look_alikes_of(r, r.culprits[number].like.value_or(SIZE_MAX));
  for (const std::size_t other : alike) {
    if (alike.size() == 2) r.culprits[other].like.reset();
    if (alike.size() > 2 && alike.front() == number) r.culprits[other].like = alike[1];
  }
  for (finding& found : r.culprits) {
    if (found.like && *found.like > number) --*found.like;
  }
  r.culprits.erase(r.culprits.begin() + static_cast<std::ptrdiff_t>(number));
  if (number < r.summaries.size()) r.summaries.erase(r.summaries.begin() + static_cast<std::ptrdiff_t>(number));
}

/// `share` is the holder's part of the outputs' error.
inline void take_in(report& r, node_id holder, body_report body, double share) {
  report& inner = body.found;
  std::vector<std::string> path = r.inside.contains(holder) ? r.inside.at(holder) : std::vector<std::string>();
  path.push_back(r.graph->name(holder));
  const bool has_plan = inner.healed && inner.healed->passed();
  r.bodies.push_back("in " + path.back() + " (" + body.label + "), " +
                     (has_plan ? proof_text(inner) : headline(inner)));
  append(r.bodies, inner.bodies);
  r.probes += inner.probes;
  r.ops_compiled += inner.ops_compiled;
  r.pass_runs += inner.pass_runs;
  if (inner) return;

  const id_shift shift{*r.graph};
  for (std::size_t id = 0; id < inner.graph->node_count(); ++id) {
    auto n = static_cast<node_id>(id);
    const std::vector<std::string>& further = inner.inside[n];
    shift(n);
    append(r.inside[n] = path, further);
  }
  shift.all(inner.culprits, inner.doubts, inner.drift, inner.harmless, inner.error_path, inner.other_failures,
            inner.steps, inner.unsupported);
  for (finding& found : inner.culprits) {
    if (found.like) *found.like += r.culprits.size();
    if (r.matching) id_shift{*r.matching->second}(found.counterpart);
  }
  for (error_source& source : inner.drift) source.share *= share;
  for (step& s : inner.steps) s.number += r.steps.size();
  if (inner.amplifier && !r.amplifier) shift((r.amplifier = inner.amplifier)->node);
  if (r.summaries.size() == r.culprits.size()) append(r.summaries, inner.summaries);
  append(r.culprits, inner.culprits);
  append(r.doubts, inner.doubts);
  append(r.drift, inner.drift);
  append(r.harmless, inner.harmless);
  append(r.error_path, inner.error_path);
  append(r.other_failures, inner.other_failures);
  append(r.steps, inner.steps);
  append(r.unsupported, inner.unsupported);
  r.intermittent = r.intermittent || inner.intermittent;
  if (r.matching && inner.matching) r.matching->second = joined(*r.matching->second, *inner.matching->second);
  r.graph = joined(*r.graph, *inner.graph);
}

}  // namespace detail

/// A report with what was found in the bodies of one of its nodes. Their nodes join its graph, after its own. They take
/// the holder's place among the culprits if they explain its failure; the plan keeps the holder on the reference.
inline report with_bodies(report r, node_id holder, std::vector<body_report> bodies) {
  const auto holds = [&](const auto& suspect) { return std::ranges::count(suspect.nodes, holder) > 0; };
  const auto blamed = std::ranges::find_if(r.culprits, holds);
  const status failure = blamed != r.culprits.end() ? blamed->evidence.kind : r.whole->kind;
  const auto is_settled = [](const body_report& body) { return body.found.verdict != verdict::unexplained; };
  const auto explains = [&](const body_report& body) {
    return !body.found && body.found.whole && (body.found.whole->kind == failure || failure == status::pass);
  };
  const bool is_explained = std::ranges::all_of(bodies, is_settled) && std::ranges::any_of(bodies, explains);
  const auto source = std::ranges::find(r.drift, holder, &error_source::node);
  const double share = (source != r.drift.end() ? source->share : 1) / static_cast<double>(bodies.size());
  if (is_explained) {
    if (source != r.drift.end()) r.drift.erase(source);
    if (blamed != r.culprits.end()) detail::drop_culprit(r, static_cast<std::size_t>(blamed - r.culprits.begin()));
    std::erase_if(r.doubts, holds);
  }
  // A graph of one op leaves no control for a proof. Its bodies do.
  const bool is_proved = r.verdict != verdict::unexplained || (is_explained && r.graph->ops().size() == 1);
  for (body_report& body : bodies) detail::take_in(r, holder, std::move(body), share);
  std::ranges::stable_sort(r.drift, std::greater(), &error_source::share);
  if (!is_proved) return r;
  r.verdict = r.culprits.empty() ? verdict::drift : verdict::found;
  r.reason = reason::none;
  r.obstacle.clear();
  r.smallest_failing.reset();
  return r;
}

}  // namespace culprit
