#include "nested/opening.hpp"

#include <culprit/backend/run.hpp>
#include <culprit/report/bodies.hpp>

namespace tool {
namespace {

using culprit::node_id;
using culprit::side;

/// A body of the first model, and what the second has in its place.
struct body_pair {
  lifted_body first;
  std::optional<model> second{};
  body_place place = first.place;  // in the model that --fixed would change
};

std::vector<lifted_body> bodies_reached(const excerpt& part, const std::vector<batch>& operands,
                                        const subject& hunted) {
  const find_request& request = hunted.request;
  return bodies_of(part, operands, hunted.inputs.names,
                   hunted.runtimes.start(request.reference, request.for_reference(), request.scratch()), request);
}

/// Both sides of a piece, with inputs that correspond in order.
std::pair<excerpt, excerpt> excerpts_of(const inquiry& outer, node_id piece, const subject& hunted) {
  const model_pair& pair = *outer.pair;
  const auto results = outer.pieces->index().outputs(piece);
  const culprit::region both(*outer.pieces, {piece}, {results.begin(), results.end()});
  const std::vector<batch> entering = culprit::inputs_of(both, outer.inputs.values, pair.reference(hunted.reference));
  culprit::by_side<std::vector<std::string>> names;
  culprit::by_side<std::vector<batch>> given;
  for (std::size_t i = 0; i < entering.size(); ++i) {
    const culprit::value_match& match = pair.pieces.matches[both.inputs()[i]];
    names.first.push_back(pair.first.handle(match.value.first));
    given.first.push_back(entering[i]);
    if (match.value.second == culprit::no_value) continue;
    names.second.push_back(pair.second.handle(match.value.second));
    given.second.push_back(as_in_second(entering[i], match));
  }
  const auto of = [&](side s) {
    const culprit::side_region<model, batch> own(s == side::reference ? pair.first : pair.second, s, both,
                                                 culprit::lend(entering));
    return excerpt(own.body, names[s], given[s]);
  };
  return {of(side::reference), of(side::candidate)};
}

/// A tool that has negated a condition, or put a loop's state in another order, has bodies that do not correspond.
bool are_alike(const std::vector<batch>& ours, std::vector<batch> theirs) {
  for (std::size_t i = 0; i < std::min(ours.size(), theirs.size()); ++i) {
    const auto* dense = std::get_if<culprit::buffer>(&ours[i].each.front());
    if (dense != nullptr) theirs[i] = as_in_second(theirs[i], {.value = {}, .type = {{}, dense->type()}});
  }
  return culprit::compare(ours, theirs, culprit::rules::nmse{0.05, true}).passed;
}

std::vector<body_pair> pairs_in(const excerpt& first, const excerpt& second, const subject& hunted) {
  const std::vector<batch> operands = first.operands(hunted.reference, hunted.inputs.size());
  std::vector<lifted_body> bodies = bodies_reached(first, operands, hunted);
  const ::onnx::NodeProto& holder = *first.holders.front()->node;
  const ::onnx::NodeProto* twin = second.holders.size() == 1 ? second.holders.front()->node : nullptr;
  if (first.graph.function_called_by(holder)) return {{std::move(bodies.front()), inlined(second)}};
  if (twin == nullptr || twin->op_type() != holder.op_type()) {
    // The tool has put a branch in the place of its If.
    if (holder.op_type() != "If" || bodies.size() != 1) return {};
    bodies.front().graph = inlined(first, bodies.front().place.attribute);
    return {{std::move(bodies.front()), inlined(second), {}}};
  }
  if (!are_alike(operands, second.operands(hunted.reference, hunted.inputs.size()))) return {};
  std::vector<body_pair> out;
  for (lifted_body& body : bodies) {
    const auto same = std::ranges::find(twin->attribute(), body.name, [](const auto& each) { return each.name(); });
    const int number = static_cast<int>(same - twin->attribute().begin());
    const model theirs =
        lifted(second, number, std::span(body.visits.values).first(static_cast<std::size_t>(same->g().input_size())));
    out.push_back({std::move(body), theirs, {second.holders.front()->outputs.front(), number}});
  }
  return out;
}

/// The ops or pieces that stand alone in the report.
std::set<node_id> suspects_in(const culprit::report& report) {
  std::set<node_id> out;
  const auto add = [&](const std::vector<node_id>& nodes) {
    if (nodes.size() == 1) out.insert(nodes.front());
  };
  for (const culprit::finding& found : report.culprits) add(found.nodes);
  for (const culprit::doubt& suspect : report.doubts) add(suspect.nodes);
  if (report.smallest_failing && report.smallest_failing->failed()) add(report.smallest_failing->region->ops);
  out.insert(report.unsupported.begin(), report.unsupported.end());
  if (report.verdict == culprit::verdict::drift)
    std::ranges::copy(report.plan.ops_on(side::reference), std::inserter(out, out.end()));
  return out;
}

find_request request_within(const inquiry& outer, const std::string& folder) {
  find_request out = outer.request;
  out.start = out.end = std::nullopt;
  if (!std::exchange(out.skip, {}).empty()) out.search = "adaptive";
  if (out.max_probes) *out.max_probes -= std::min(*out.max_probes, outer.told.probes);
  if (!out.work_dir.empty()) out.work_dir = out.work_dir / "inside" / folder;
  return out;
}

/// Takes the visits in even spreads, the first of which has the last visit, until one spread is not clean.
std::pair<std::unique_ptr<inquiry>, std::string> search_body(const launcher& runtimes, const inquiry& outer,
                                                             const body_pair& body, node_id holder) {
  constexpr std::size_t at_once = 32;
  const sample_set& all = body.first.visits;
  const std::size_t spreads = (all.size() + at_once - 1) / at_once;
  std::unique_ptr<inquiry> inner;
  std::size_t tried = 0;
  for (std::size_t spread = 0; spread < spreads && (!inner || inner->told); ++spread) {
    const std::size_t probes = inner ? inner->told.probes : 0;
    sample_set some = all.those([&](std::size_t i) { return (all.size() - 1 - i) % spreads == spread; });
    tried += some.size();
    const std::string folder =
        std::to_string(to_index(holder)) + '-' + std::to_string(body.place.attribute) + '-' + std::to_string(spread);
    find_request request = request_within(outer, folder);
    if (request.max_probes) *request.max_probes -= std::min(*request.max_probes, probes);
    inner = std::make_unique<inquiry>(body.first.graph, body.second, std::move(some), std::move(request));
    inner->search(runtimes);
    inner->told.probes += probes;
  }
  const std::string of_all = tried < body.first.runs ? std::to_string(tried) + " of " : "";
  return {std::move(inner), body.first.name + ", " + of_all + count_of(body.first.runs, "run")};
}

void open_holder(const launcher& runtimes, inquiry& outer, const culprit::indexed_graph<model>& whole,
                 node_id suspect) {
  const std::vector<node_id> ops =
      outer.pair ? outer.pair->pieces.pieces[outer.pieces->handle(suspect)].ops.first : std::vector{suspect};
  const auto holds = [&](node_id n) { return can_be_opened(outer.first, outer.first.entries()[whole.handle(n)]); };
  if (std::ranges::count_if(ops, holds) != 1) return;
  const node_id holder = *std::ranges::find_if(ops, holds);
  std::vector<body_pair> bodies;
  if (const subject hunted = outer.on(runtimes); outer.pair) {
    const auto [first, second] = excerpts_of(outer, suspect, hunted);
    bodies = pairs_in(first, second, hunted);
  } else {
    for (lifted_body& body : bodies_in(whole, holder, hunted)) bodies.push_back({std::move(body)});
  }
  std::vector<culprit::body_report> reports;
  std::vector<inquiry::body> opened;
  for (const body_pair& body : bodies) {
    auto [inner, label] = search_body(runtimes, outer, body, suspect);
    reports.push_back({inner->told, std::move(label)});
    if (!inner->told) opened.push_back({suspect, body.place, std::move(inner)});
  }
  if (reports.empty()) return;
  const auto first_added = static_cast<node_id>(outer.told.graph->node_count());
  outer.told = culprit::with_bodies(std::move(outer.told), holder, std::move(reports));
  std::ranges::move(opened, std::back_inserter(outer.bodies));
  // The other ops of a piece are lifted with the body, and do not lie in it.
  std::erase_if(outer.told.inside, [&](const auto& entry) {
    const auto is_it = [&](node_id n) {
      return n != holder && whole.index().name(n) == outer.told.graph->name(entry.first);
    };
    return entry.first >= first_added && std::ranges::any_of(ops, is_it);
  });
}

}  // namespace

std::vector<lifted_body> bodies_in(const culprit::indexed_graph<model>& whole, node_id holder, const subject& hunted) {
  const auto results = whole.index().outputs(holder);
  const culprit::region alone(whole, {holder}, {results.begin(), results.end()});
  const excerpt part(alone, alone.inputs(), culprit::inputs_of(alone, hunted.inputs.values, hunted.reference));
  return bodies_reached(part, part.operands(hunted.reference, hunted.inputs.size()), hunted);
}

void open_holders(const launcher& runtimes, inquiry& outer) {
  const culprit::indexed_graph whole(outer.first);
  for (const node_id suspect : suspects_in(outer.own)) {
    if (is_interrupted() || !outer.own.stopped.empty()) return;
    const auto pass_over = [&](const std::exception& problem) {
      outer.told.warnings.push_back("the search could not go inside " + in_quotes(outer.own.graph->name(suspect)) +
                                    ": " + culprit::printable(problem.what()));
    };
    try {
      open_holder(runtimes, outer, whole, suspect);
    } catch (const culprit::harness_error&) {
      if (!is_interrupted()) throw;
    } catch (const std::exception& problem) {
      pass_over(problem);
    }
  }
}

}  // namespace tool
