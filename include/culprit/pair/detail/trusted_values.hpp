#pragma once

#include <culprit/pair/detail/partial_runs.hpp>
#include <culprit/pair/detail/value_tools.hpp>
#include <set>

namespace culprit::detail {

/// Every value of the first graph, among which those of the second look for their partners.
class trusted_values {
 public:
  trusted_values(const graph_index& first, const runner& run, std::span<const any_value> inputs,
                 const value_tools& tools)
      : graph(first), tools_(tools), forms_(first.value_count()) {
    for (std::size_t i = 0; i < inputs.size(); ++i) values_[graph.inputs()[i]] = inputs[i];
    partial_runs runs(graph, run);
    const std::vector<node_id> ops = runs.dynamic_ops();
    constexpr std::size_t window = 4096;
    for (std::size_t at = 0; at < ops.size(); at += window) {
      const auto some = std::span(ops).subspan(at, (std::min)(window, ops.size() - at));
      runs.add_results({some.begin(), some.end()}, values_);
    }
    for (const auto& [v, held] : values_) {
      forms_[to_index(v)] = tools.form_of(held);
      // A name that is made of a position says nothing.
      if (std::string name = graph.name(v); !name.starts_with('#')) named_.emplace(std::move(name), v);
    }
  }

  [[nodiscard]] bool has(value_id v) const { return values_.contains(v); }
  [[nodiscard]] const any_value& operator[](value_id v) const { return values_.at(v); }
  [[nodiscard]] const value_form& form(value_id v) const { return forms_[to_index(v)]; }

  [[nodiscard]] std::optional<value_id> named(const std::string& name) const {
    const auto found = named_.find(name);
    return found == named_.end() ? std::nullopt : std::optional(found->second);
  }

  /// Infinite if their forms differ.
  [[nodiscard]] double gap(value_id v, const any_value& other, const value_form& other_form) const {
    return form(v).fits(other_form) ? tools_.gap((*this)[v], other) : infinity;
  }

  /// For each of `results`, how near it comes to any of `pool`.
  [[nodiscard]] std::vector<double> gaps_of(const std::vector<value_id>& results, const value_map& values,
                                            const std::vector<value_id>& pool) const {
    std::vector<double> out(results.size(), infinity);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!values.contains(results[i])) continue;
      const value_form form = tools_.form_of(values.at(results[i]));
      for (std::size_t k = 0; form.is_telling() && k < pool.size() && out[i] > 1e-6; ++k)
        out[i] = (std::min)(out[i], gap(pool[k], values.at(results[i]), form));
    }
    return out;
  }

  /// The first few values that depend on `start`, in graph order. With no start, the first of all.
  [[nodiscard]] std::vector<value_id> following(std::optional<value_id> start) const {
    constexpr std::size_t most = 128;
    std::set<node_id> pending;
    if (start) pending.insert(graph.readers(*start).begin(), graph.readers(*start).end());
    if (!start)
      pending.insert(graph.ops().begin(),
                     graph.ops().begin() + static_cast<std::ptrdiff_t>((std::min)(most, graph.ops().size())));
    std::vector<value_id> out;
    while (!pending.empty() && out.size() < most) {
      for (const value_id v : graph.outputs(pending.extract(pending.begin()).value())) {
        if (has(v)) out.push_back(v);
        pending.insert(graph.readers(v).begin(), graph.readers(v).end());
      }
    }
    return out;
  }

  const graph_index& graph;

 private:
  const value_tools& tools_;
  value_map values_;
  std::vector<value_form> forms_;
  std::unordered_map<std::string, value_id> named_;
};

}  // namespace culprit::detail
