#include <culprit/adapt/onnx/mixed_precision.hpp>

#include "nested/opening.hpp"
#include "repair/fixed.hpp"

namespace tool {
namespace {

using culprit::node_id;
using culprit::side;
using culprit::onnx::half_style;

/// Which ops of a graph go to float16, and the same for each body that the samples reach.
struct half_plan {
  model graph;
  std::vector<node_id> ops{};
  std::size_t wide = 0;  // the other ops, but for holders whose bodies follow
  body_place place{};
  bool was_searched = false;
  std::vector<half_plan> bodies{};
};

bool has_plan(const culprit::report& report) { return report || (report.healed && report.healed->passed()); }

/// `known` is the search of this graph. Without one, the graph has passed with every op in float16.
half_plan half_plan_of(const launcher& runtimes, const model& m, const sample_set& inputs, const inquiry* known,
                       const inquiry& top, std::vector<std::string>& unreached) {
  const culprit::indexed_graph whole(m);
  half_plan out{.graph = m, .was_searched = known != nullptr};
  const std::vector<node_id> narrow = known != nullptr
                                          ? known->own.plan.ops_on(side::candidate)
                                          : std::vector(whole.index().ops().begin(), whole.index().ops().end());
  for (const node_id n : whole.index().ops()) {
    const auto search_of = [&](const std::optional<int>& attribute) -> const inquiry* {
      for (const inquiry::body& body : known != nullptr ? std::span(known->bodies) : std::span<const inquiry::body>()) {
        if (body.holder == n && attribute.value_or(body.place.attribute) == body.place.attribute)
          return body.inner.get();
      }
      return nullptr;
    };
    const model::entry& e = m.entries()[whole.handle(n)];
    const bool is_narrow = std::ranges::binary_search(narrow, n);
    if (!can_be_opened(m, e) || !(is_narrow || search_of({}) != nullptr)) {
      is_narrow ? out.ops.push_back(n) : void(++out.wide);
      continue;
    }
    const std::vector<lifted_body> bodies = bodies_in(whole, n, subject(runtimes, top.request, inputs, top.rules));
    for (const auto& attribute : e.node->attribute()) {
      if (attribute.g().node_size() > 1 && std::ranges::count(bodies, attribute.name(), &lifted_body::name) == 0)
        unreached.push_back(attribute.name() + " of " + in_quotes(whole.index().name(n)));
    }
    for (const lifted_body& body : bodies) {
      const inquiry* inner = search_of(body.place.attribute);
      out.bodies.push_back(half_plan_of(runtimes, body.graph, body.visits, inner, top, unreached));
      out.bodies.back().place = body.place;
    }
  }
  return out;
}

struct op_counts {
  std::size_t narrow = 0, wide = 0;
  std::ptrdiff_t between_casts = 0;
};

model applied(const half_plan& plan, half_style style, bool trusts_searched_bodies, op_counts& counts) {
  model out = culprit::onnx::mixed_precision(plan.graph, {{{"", side::candidate, plan.ops}}}, style);
  counts.narrow += plan.ops.size();
  counts.wide += plan.wide;
  counts.between_casts += culprit::onnx::ops_between_casts(out);
  for (const half_plan& body : plan.bodies) {
    if (body.was_searched && !trusts_searched_bodies) {
      counts.wide += body.ops.size() + body.wide;
    } else {
      out = with_body(out, body.place, applied(body, style, trusts_searched_bodies, counts));
    }
  }
  return tidied(out);
}

std::string summary_of(const op_counts& counts, half_style style, double growth,
                       const std::vector<std::string>& unreached) {
  std::string out = std::string("it passes on ONNX Runtime with its default options, in float16 ") +
                    (style == half_style::native ? "" : "storage ") + "except for " + std::to_string(counts.wide) +
                    " of its " + count_of(counts.wide + counts.narrow, "op");
  if (counts.between_casts > 0 && style == half_style::native)
    out += ", and " + std::to_string(counts.between_casts) + " more that compute in float32 between casts";
  out += "; it has " + rounded(growth) + " times the weights";
  if (!unreached.empty())
    out += "; what no sample reaches stays float32: " + unreached.front() +
           (unreached.size() > 1 ? " and " + std::to_string(unreached.size() - 1) + " more" : "");
  return out;
}

}  // namespace

fixed_model write_mixed(const launcher& runtimes, const inquiry& done) {
  if (!has_plan(done.own)) return {false, "no plan was seen to pass"};
  std::vector<std::string> unreached;
  const half_plan plan = half_plan_of(runtimes, done.first, done.inputs, &done, done, unreached);
  const inspector judge(runtimes, done, done.inputs.size());
  std::string why_not = "the plan leaves no float32 value to narrow";
  // A body's plan was proved on the body alone, and perhaps on only some iterations.
  for (const bool trusts_bodies : done.bodies.empty() ? std::vector{true} : std::vector{true, false}) {
    for (const half_style style : {half_style::native, half_style::storage}) {
      if (!done.request.has_time()) return {false, "the time ran out"};
      op_counts counts;
      const model mixed = applied(plan, style, trusts_bodies, counts);
      if (mixed.proto().SerializeAsString().find("/culprit.half") == std::string::npos) return {false, why_not};
      if (const std::optional<std::string> failure = judge.failure_of(mixed)) {
        why_not = "the mixed model fails on ONNX Runtime with its default options: " + *failure;
        continue;
      }
      save_as_written(mixed, *done.request.fixed);
      return {true, summary_of(counts, style, (1 + weight_of(mixed)) / (1 + weight_of(done.first)), unreached)};
    }
  }
  return {false, why_not};
}

}  // namespace tool
