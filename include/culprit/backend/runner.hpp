#pragma once

#include <culprit/backend/backend.hpp>
#include <span>
#include <unordered_map>

namespace culprit {

/// One value of the user's type. Nothing changes it once it is made.
using any_value = std::shared_ptr<const void>;

/// A backend without its types. It gives a value for each output of the region.
using runner = std::function<std::vector<any_value>(const region_ids&, std::span<const any_value>)>;

namespace detail {

/// Values that stand in for the reference's.
using value_map = std::unordered_map<value_id, any_value>;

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

}  // namespace detail

}  // namespace culprit
