#pragma once

#include <culprit/probe/detail/oracle.hpp>
#include <culprit/search/detail/examine.hpp>
#include <culprit/search/report.hpp>
#include <culprit/tensor/detail/number.hpp>

// What a report keeps of a culprit's values, since it does not keep the values.
namespace culprit::detail {

inline double distance_between(const number& e, const number& a) {
  const auto gap = [](double x, double y) {
    return x == y || (std::isnan(x) && std::isnan(y)) ? 0 : std::isnan(x - y) ? infinity : std::fabs(x - y);
  };
  return (std::max)(gap(e.real, a.real) + gap(e.low, a.low), gap(e.imag, a.imag));
}

inline error_map map_errors(const tensor_view& expected, const tensor_view& actual) {
  const dims& shape = expected.shape;
  if (shape != actual.shape || element_count(shape) == 0 || expected.location != device::cpu ||
      actual.location != device::cpu)
    return {};
  error_map out;
  out.columns = shape.empty() ? 1 : shape[shape.size() - 1];
  out.rows = element_count(shape) / out.columns;
  const std::int64_t height = std::min<std::int64_t>(out.rows, 48), width = std::min<std::int64_t>(out.columns, 64);
  out.height = static_cast<std::size_t>(height);
  out.width = static_cast<std::size_t>(width);
  out.blocks.resize(out.height * out.width);
  const dims e_strides = strides_of(expected), a_strides = strides_of(actual);
  const std::int64_t e_step = shape.empty() ? 0 : e_strides[shape.size() - 1],
                     a_step = shape.empty() ? 0 : a_strides[shape.size() - 1];
  for (std::int64_t row = 0; row < out.rows; ++row) {
    const std::int64_t e = offset_of(row * out.columns, shape, e_strides),
                       a = offset_of(row * out.columns, shape, a_strides);
    for (std::int64_t column = 0; column < out.columns; ++column) {
      double& block =
          out.blocks[static_cast<std::size_t>(row * height / out.rows * width + column * width / out.columns)];
      block = (std::max)(block, distance_between(load_number(element_at(expected, e + column * e_step), expected.type),
                                                 load_number(element_at(actual, a + column * a_step), actual.type)));
    }
  }
  return out;
}

/// Of the first wrong value, if that is one tensor.
inline error_map map_errors(const oracle& runs, const outcome& evidence) {
  const record* known =
      evidence.wrong.empty() ? nullptr : runs.log.find({evidence.region->ops, evidence.region->outputs});
  if (known == nullptr || known->seen().values.empty()) return {};
  const std::vector<value_id>& outputs = evidence.region->outputs;
  const auto at =
      static_cast<std::size_t>(std::find(outputs.begin(), outputs.end(), evidence.wrong.front()) - outputs.begin());
  if (!known->seen().values[at]) return {};
  const problem& bound = runs.bound();
  error_map out;
  std::size_t pairs = 0;
  bound.for_each_view(bound.open(runs.reference()[outputs[at]]), [&](const tensor_view& expected) {
    bound.for_each_view(bound.open(known->seen().values[at]), [&](const tensor_view& actual) {
      out = ++pairs == 1 ? map_errors(expected, actual) : error_map();
    });
  });
  return out;
}

inline culprit_summary summarize(const oracle& runs, const finding& found) {
  const problem& bound = runs.bound();
  const graph_index& graph = runs.graph();
  culprit_summary out{.attributes = {}, .inputs = {}, .errors = map_errors(runs, found.evidence)};
  std::vector<node_id> sorted = found.nodes;
  sort_unique(sorted);
  const node_set members(sorted);
  std::unordered_set<value_id> listed;
  for (const node_id n : found.nodes) {
    out.attributes.push_back(bound.attributes ? bound.attributes(n) : "");
    for (const value_id v : graph.inputs(n)) {
      constexpr std::size_t most = 32;
      if (out.inputs.size() == most || members.contains(graph.producer(v)) || !listed.insert(v).second) continue;
      std::string type;
      if (graph.kind(graph.producer(v)) == node_kind::constant) {
        if (bound.constant_type) type = bound.constant_type(graph.producer(v));
      } else {
        std::vector<std::string> parts = bound.type_names(bound.open(runs.reference()[v]));
        // As for the samples of one value.
        if (parts.size() > 1 && std::count(parts.begin(), parts.end(), parts.front()) == std::ssize(parts))
          parts = {std::to_string(parts.size()) + " of " + parts.front()};
        for (const std::string& part : parts) type += type.size() > 80 ? "" : (type.empty() ? "" : " ") + part;
      }
      out.inputs.emplace_back(graph.name(v), std::move(type));
    }
  }
  return out;
}

/// Three or more culprits with the same ops, edges and failure are one entry.
inline void mark_look_alikes(oracle& runs, std::vector<finding>& all) {
  constexpr std::size_t several = 3;
  const auto is_like = [&](const finding& x, const finding& y) {
    return x.failure == y.failure && x.examined->symptom == y.examined->symptom && x.cure == y.cure &&
           ranges::equal(x.nodes, y.nodes,
                         [&](node_id m, node_id n) { return runs.graph().op(m) == runs.graph().op(n); }) &&
           are_alike(runs, x.examined->set.units, y.examined->set.units);
  };
  for (finding& f : all) f.like.reset();
  for (std::size_t first = 0; first < all.size(); ++first) {
    std::vector<std::size_t> alike;
    for (std::size_t i = first; !all[first].like && i < all.size(); ++i) {
      if (!all[i].like && is_like(all[first], all[i])) alike.push_back(i);
    }
    if (alike.size() < several) continue;
    for (const std::size_t i : alike) all[i].like = first;
  }
}

/// The smallest probe with the failure that is left, and with no op that is explained.
inline std::optional<outcome> smallest_failing(const report& r) {
  const outcome* followed = r.healed && r.healed->failed() ? &*r.healed : r.whole ? &*r.whole : nullptr;
  if (followed == nullptr || !followed->failed() || r.graph->ops().empty()) return std::nullopt;
  std::vector<bool> explained(r.graph->node_count());
  for (const error_source& source : r.harmless) explained[to_index(source.node)] = true;
  for (const finding& found : r.culprits) {
    for (const node_id n : found.nodes) explained[to_index(n)] = r.healed.has_value();
  }
  const outcome* smallest = followed;
  for (const step& s : r.steps) {
    const std::vector<node_id>& ops = s.result.region->ops;
    if (!is_same_failure(s.result, *followed) || ops.size() >= smallest->region->ops.size()) continue;
    if (!ranges::any_of(ops, [&](node_id n) -> bool { return explained[to_index(n)]; })) smallest = &s.result;
  }
  return *smallest;
}

}  // namespace culprit::detail
