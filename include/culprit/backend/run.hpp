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

template <class Tag, class T>
using by_tag = std::conditional_t<std::totally_ordered<Tag>, std::map<Tag, T>, std::vector<std::pair<Tag, T>>>;

/// By value id, with only the graph's inputs filled in.
template <value_list Inputs>
auto table_of(const graph_index& index, const Inputs& inputs) {
  const auto given = addresses(inputs);
  check_input_count(index, given.size());
  std::remove_const_t<decltype(given)> values(index.value_count());
  for (std::size_t i = 0; i < given.size(); ++i) values[to_index(index.inputs()[i])] = given[i];
  return values;
}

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
  std::vector<const T*> values = detail::table_of(index, inputs);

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

/// The values that enter each part, from one pass over the graph.
template <graph G, class Tag, detail::value_list Inputs, class B, class T = std::ranges::range_value_t<Inputs>>
  requires backend<std::remove_reference_t<B>, G, T>
std::vector<std::vector<T>> inputs_of(const split<G, Tag>& parts, const Inputs& inputs, B&& b) {
  const any_backend<G, T> runs(std::forward<B>(b));
  std::vector<const T*> values = detail::table_of(parts.whole.index(), inputs);
  std::deque<std::vector<T>> owned;
  std::vector<std::vector<T>> out;
  for (const auto& part : parts.parts) {
    out.emplace_back();
    for (const value_id v : part.body.ids().inputs) out.back().push_back(detail::clone(*values[to_index(v)]));
    if (!part.body.outputs().empty() && &part != &parts.parts.back())
      owned.push_back(detail::run_on_table(part.body, runs, values));
  }
  return out;
}

/// Runs each part on the backend of its tag, and gives the graph's outputs.
template <graph G, class Tag, detail::value_list Inputs, class T = std::ranges::range_value_t<Inputs>>
std::vector<T> run(const split<G, Tag>& parts, const Inputs& inputs,
                   const std::type_identity_t<detail::by_tag<Tag, any_backend<G, T>>>& backends) {
  const graph_index& index = parts.whole.index();
  std::vector<const T*> values = detail::table_of(index, inputs);
  const auto backend_of = [&](const Tag& tag) -> const any_backend<G, T>& {
    auto found = backends.end();
    if constexpr (std::totally_ordered<Tag>) {
      found = backends.find(tag);
    } else {
      found = ranges::find_if(backends, [&](const auto& entry) { return entry.first == tag; });
    }
    if (found != backends.end()) return found->second;
    throw bad_input("the tag" + detail::tag_text(tag) + " has no backend; expected one for each part with ops");
  };
  std::vector<const any_backend<G, T>*> chosen;
  for (const auto& part : parts.parts) chosen.push_back(part.body.ops().empty() ? nullptr : &backend_of(part.tag));
  std::deque<std::vector<T>> owned;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    if (chosen[i] != nullptr) owned.push_back(detail::run_on_table(parts.parts[i].body, *chosen[i], values));
  }

  std::vector<T> outputs;
  for (const value_id v : index.outputs()) {
    // Only a backend can give the value of a constant that the graph returns.
    if (values[to_index(v)] == nullptr) {
      if (backends.empty()) throw bad_input("the graph returns a constant; expected a backend to evaluate it");
      owned.push_back(detail::run_on_table(region<G>(parts.whole, {}, {v}), backends.begin()->second, values));
    }
    outputs.push_back(detail::clone(*values[to_index(v)]));
  }
  return outputs;
}

}  // namespace culprit
