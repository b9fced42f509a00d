#pragma once

#include <culprit/backend/backend.hpp>
#include <culprit/graph/detail/units.hpp>
#include <culprit/graph/split.hpp>
#include <deque>
#include <map>
#include <string>
#include <vector>

namespace culprit {

namespace detail {

/// Takes a region's inputs from a table by value id, and points its outputs' entries at the results.
template <graph G, class T>
std::vector<T> run_on_table(const region<G>& r, const any_backend<G, T>& b, std::vector<const T*>& values) {
  std::vector<const T*> lent;
  for (const value_id v : r.ids().inputs) lent.push_back(values[to_index(v)]);
  std::vector<T> results = b.run(r, arguments<const T>(lent));
  for (std::size_t i = 0; i < results.size(); ++i) values[to_index(r.ids().outputs[i])] = std::addressof(results[i]);
  return results;
}

}  // namespace detail

/// Runs a whole graph on one backend, and gives its outputs.
template <graph G, detail::value_list Inputs, class B, class T = std::ranges::range_value_t<Inputs>>
  requires backend<std::remove_reference_t<B>, G, T>
std::vector<T> run(const G& g, const Inputs& inputs, B&& b) {
  const indexed_graph<G> whole(g);
  const auto lent = detail::addresses(inputs);
  detail::check_input_count(whole.index(), lent.size());
  return any_backend<G, T>(std::forward<B>(b)).run(region<G>(whole), arguments<const T>(lent));
}

/// The values that enter a region when the whole graph runs on `inputs`.
template <graph G, detail::value_list Inputs, class B, class T = std::ranges::range_value_t<Inputs>>
  requires backend<std::remove_reference_t<B>, G, T>
std::vector<T> inputs_of(const region<G>& r, const Inputs& inputs, B&& b) {
  const graph_index& index = r.whole().index();
  const auto given = detail::addresses(inputs);
  detail::check_input_count(index, given.size());
  std::vector<const T*> values(index.value_count());
  for (std::size_t i = 0; i < given.size(); ++i) values[to_index(index.inputs()[i])] = given[i];

  std::vector<value_id> computed = r.ids().inputs;
  std::erase_if(computed, [&](value_id v) { return !detail::is_computed(index, v); });
  const detail::unit_graph units(index);
  detail::unit_list makers;
  for (const value_id v : computed) makers.push_back(units.of(index.producer(v)));
  const region<G> before(r.whole(), detail::cut(index, units.ops(detail::flagged(units.upstream(makers))), computed));
  const std::vector<T> results =
      computed.empty() ? std::vector<T>() : detail::run_on_table(before, any_backend<G, T>(std::forward<B>(b)), values);
  std::vector<T> out;
  for (const value_id v : r.ids().inputs) out.push_back(detail::clone(*values[to_index(v)]));
  return out;
}

/// Runs each part on the backend that its tag names, and gives the graph's outputs.
template <graph G, detail::value_list Inputs, class T = std::ranges::range_value_t<Inputs>>
std::vector<T> run(const split<G>& parts, const Inputs& inputs,
                   const std::type_identity_t<std::map<std::string, any_backend<G, T>>>& backends) {
  const graph_index& index = parts.whole.index();
  const auto given = detail::addresses(inputs);
  detail::check_input_count(index, given.size());
  for (const auto& part : parts.parts) {
    if (part.body.ops().empty() || backends.contains(part.tag)) continue;
    throw bad_input("the tag " + detail::quote(part.tag) + " has no backend; expected one for each part with ops");
  }

  std::vector<const T*> values(index.value_count());
  for (std::size_t i = 0; i < given.size(); ++i) values[to_index(index.inputs()[i])] = given[i];
  std::deque<std::vector<T>> owned;
  const auto run_region = [&](const region<G>& r, const any_backend<G, T>& b) {
    owned.push_back(detail::run_on_table(r, b, values));
  };
  for (const auto& part : parts.parts) {
    if (!part.body.ops().empty()) run_region(part.body, backends.at(part.tag));
  }

  std::vector<T> outputs;
  for (const value_id v : index.outputs()) {
    // Only a backend can give the value of a constant that the graph returns.
    if (values[to_index(v)] == nullptr) {
      if (backends.empty()) throw bad_input("the graph returns a constant; expected a backend to evaluate it");
      run_region(region<G>(parts.whole, {}, {v}), backends.begin()->second);
    }
    outputs.push_back(detail::clone(*values[to_index(v)]));
  }
  return outputs;
}

}  // namespace culprit
