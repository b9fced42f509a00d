#pragma once

#include <chrono>
#include <culprit/probe/binding.hpp>
#include <exception>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace culprit::detail {

/// Values that stand in for the reference's.
using value_map = std::unordered_map<value_id, any_value>;

/// Unwinds a search. It is no std::exception, so that nothing takes it for a backend's failure.
struct out_of_budget {
  std::string reason;
};

/// The text of the exception that is being handled.
inline std::string current_message() {
  try {
    throw;
  } catch (const std::exception& failure) {
    return failure.what();
  } catch (const char* text) {
    return text;
  } catch (const std::string& text) {
    return text;
  } catch (...) {
    return "an exception of unknown type";
  }
}

class stopwatch {
 public:
  explicit stopwatch(budget limits) : limits_(std::move(limits)) {}

  [[nodiscard]] std::chrono::duration<double> elapsed() const { return std::chrono::steady_clock::now() - start_; }

  void check() const {
    if (limits_.cancelled && limits_.cancelled()) throw out_of_budget{"the search was cancelled"};
    if (limits_.time && elapsed() >= *limits_.time) throw out_of_budget{"the time budget ran out"};
  }

 private:
  budget limits_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// The trusted backend, and every value that it gave for the whole graph.
class reference_run {
 public:
  reference_run(const binding& bound, const stopwatch& clock)
      : bound_(bound), clock_(clock), values_(bound.graph->value_count()) {
    const graph_index& graph = *bound.graph;
    for (std::size_t i = 0; i < bound.inputs.size(); ++i) values_[to_index(graph.inputs()[i])] = bound.inputs[i];
    if (graph.ops().empty()) return;
    const region_ids all = cut(graph, {graph.ops().begin(), graph.ops().end()}, observable(graph, graph.ops()));
    try {
      std::vector<any_value> results = bound.reference(all, gather(all.inputs));
      for (std::size_t i = 0; i < results.size(); ++i) values_[to_index(all.outputs[i])] = std::move(results[i]);
    } catch (...) {
      throw reference_error("the reference fails on the whole graph, so nothing can be blamed: " +
                            printable(current_message()));
    }
  }

  const any_value& operator[](value_id v) const { return values_[to_index(v)]; }

  [[nodiscard]] std::vector<any_value> gather(std::span<const value_id> ids, const value_map& instead = {}) const {
    std::vector<any_value> out;
    out.reserve(ids.size());
    for (const value_id v : ids) {
      const auto other = instead.find(v);
      out.push_back(other == instead.end() ? (*this)[v] : other->second);
    }
    return out;
  }

  /// Runs a region again. Nothing if the reference refuses it; `why` then has its message.
  std::optional<std::vector<any_value>> rerun(const region_ids& region, std::span<const any_value> inputs,
                                              std::string* why = nullptr) const {
    clock_.check();
    try {
      return bound_.reference(region, inputs);
    } catch (...) {
      if (why != nullptr) *why = current_message();
      return std::nullopt;
    }
  }

 private:
  const binding& bound_;
  const stopwatch& clock_;
  std::vector<any_value> values_;
};

}  // namespace culprit::detail
