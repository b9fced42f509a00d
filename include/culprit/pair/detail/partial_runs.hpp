#pragma once

#include <culprit/judge/detail/signature.hpp>
#include <culprit/problem.hpp>
#include <unordered_set>

namespace culprit::detail {

/// By node: whether it follows from constants alone, as a dequantized weight does.
inline std::vector<bool> static_nodes(const graph_index& graph) {
  std::vector<bool> out(graph.node_count());
  for (std::size_t id = 0; id < out.size(); ++id) {
    const auto n = static_cast<node_id>(id);
    const auto is_static = [&](value_id v) -> bool { return out[to_index(graph.producer(v))]; };
    out[id] = graph.kind(n) == node_kind::constant ||
              (!graph.inputs(n).empty() && std::ranges::all_of(graph.inputs(n), is_static));
  }
  return out;
}

/// Computes what can be computed of a graph that may be broken. Static ops run with their readers, unexposed.
class partial_runs {
 public:
  partial_runs(const graph_index& graph, runner run, std::size_t most_runs = SIZE_MAX)
      : graph_(graph), run_(std::move(run)), most_runs_(most_runs), is_static_(static_nodes(graph)) {}

  [[nodiscard]] bool is_static(value_id v) const { return is_static_[to_index(graph_.producer(v))]; }

  [[nodiscard]] std::vector<node_id> dynamic_ops() const {
    std::vector<node_id> out(graph_.ops().begin(), graph_.ops().end());
    std::erase_if(out, [&](node_id n) -> bool { return is_static_[to_index(n)]; });
    return out;
  }

  /// Adds the results of the sorted `ops` to `known`, but for those of an op that fails and of all that need it.
  void add_results(const std::vector<node_id>& ops, value_map& known) {
    for (const node_id n : ops) {
      for (const value_id v : graph_.outputs(n)) known.erase(v);
    }
    constexpr std::size_t most_in_vain = 24;  // by then nothing of the graph loads
    for (std::vector<std::vector<node_id>> pending{ops}; !pending.empty() && (has_run_ || runs < most_in_vain);) {
      const std::vector<node_id> ready = runnable(pending.back(), known);
      pending.pop_back();
      if (ready.empty() || try_to_run(ready, known) || ready.size() == 1) continue;
      const auto middle = ready.begin() + static_cast<std::ptrdiff_t>(ready.size() / 2);
      pending.emplace_back(middle, ready.end());
      pending.emplace_back(ready.begin(), middle);
    }
  }

  [[nodiscard]] bool has_run() const { return has_run_; }
  [[nodiscard]] bool is_spent() const { return runs >= most_runs_; }

  std::size_t runs = 0;

 private:
  [[nodiscard]] std::vector<node_id> runnable(const std::vector<node_id>& ops, const value_map& known) const {
    std::vector<node_id> out;
    const auto is_at_hand = [&](value_id v) {
      return is_static(v) || known.contains(v) || ranges::binary_search(out, graph_.producer(v));
    };
    for (const node_id n : ops) {
      if (std::ranges::all_of(graph_.inputs(n), is_at_hand)) out.push_back(n);
    }
    return out;
  }

  bool try_to_run(std::vector<node_id> ops, value_map& known) {
    std::vector<value_id> exposed = observable(graph_, ops);
    std::unordered_set<node_id> added;
    for (std::size_t i = 0; i < ops.size(); ++i) {
      for_each_source(graph_, ops[i], [&](node_id source) {
        if (is_static_[to_index(source)] && added.insert(source).second) ops.push_back(source);
      });
    }
    sort_unique(ops);
    const region_ids region = cut(graph_, std::move(ops), std::move(exposed));
    std::vector<any_value> inputs;
    for (const value_id v : region.inputs) inputs.push_back(known.at(v));
    // As in a search, an error is believed only once it has come twice running.
    for (std::string before; !is_spent();) {
      ++runs;
      try {
        const std::vector<any_value> results = run_(region, inputs);
        for (std::size_t i = 0; i < results.size(); ++i) known[region.outputs[i]] = results[i];
        return has_run_ = true;
      } catch (...) {
        const outcome failure = current_failure();
        const std::string now = signature_of(failure.kind, failure.message, graph_, region);
        if (failure.kind != status::error || steady_.contains(now)) return false;
        if (before == now) steady_.insert(now);
        if (!std::exchange(before, now).empty()) return false;
      }
    }
    return false;
  }

  const graph_index& graph_;
  runner run_;
  std::size_t most_runs_;
  std::vector<bool> is_static_;
  std::unordered_set<std::string> steady_;
  bool has_run_ = false;
};

}  // namespace culprit::detail
