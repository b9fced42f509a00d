#pragma once

#include <culprit/backend/backend.hpp>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

namespace culprit {
namespace detail {

/// One run of a region, node by node. A value is freed after its last use, and an evaluator gets a
/// clone of any value that is needed again, so it may work in place. In a graph that lists its
/// writes, it gets the values themselves, so that views see them.
template <graph G, class T>
class interpreter {
 public:
  interpreter(const region<G>& r, arguments<T> inputs) : region_(r), index_(r.whole().index()) {
    const region_ids& ids = r.ids();
    // A small region of a large graph must not pay for the whole graph.
    if (16 * ids.ops.size() > index_.value_count()) dense_.resize(index_.value_count());
    for (std::size_t i = 0; i < inputs.size(); ++i) at(ids.inputs[i]).borrowed = std::addressof(inputs[i]);
    for (const auto* nodes : {&ids.constants, &ids.ops}) {
      for (const node_id n : *nodes) {
        for (const value_id v : index_.inputs(n)) ++at(v).uses_left;
      }
    }
    for (const value_id v : ids.outputs) ++at(v).uses_left;
    if constexpr (lists_writes<G>) {
      for (const value_id v : ids.inputs) at(v).owned.emplace(detail::clone(*at(v).borrowed));
      const std::vector<bool> overwritten = r.overwritten_outputs();
      for (std::size_t i = 0; i < overwritten.size(); ++i) {
        if (overwritten[i]) as_made_[ids.outputs[i]];
      }
    }
  }

  template <class Evaluate>
  std::vector<T> run(Evaluate& evaluate) && {
    for (const node_id n : region_.ids().constants) step(n, evaluate);
    for (const node_id n : region_.ids().ops) step(n, evaluate);
    std::vector<T> results;
    results.reserve(region_.outputs().size());
    for (const value_id v : region_.ids().outputs) {
      if constexpr (lists_writes<G>) {
        if (as_made_.contains(v)) at(v).owned.emplace(detail::clone(*as_made_[v]));
      }
      results.push_back(take(v));
    }
    return results;
  }

 private:
  struct slot {
    std::optional<T> owned;
    const T* borrowed = nullptr;
    std::uint32_t uses_left = 0;
  };

  slot& at(value_id v) { return dense_.empty() ? sparse_[v] : dense_[to_index(v)]; }

  T take(value_id v) {
    slot& s = at(v);
    if (!s.owned) return detail::clone(*s.borrowed);
    if (--s.uses_left > 0) return detail::clone(*s.owned);
    T last = std::move(*s.owned);
    s.owned.reset();
    return last;
  }

  template <class Evaluate>
  void step(node_id n, Evaluate& evaluate) {
    operands_.clear();
    operands_.reserve(index_.inputs(n).size());
    lent_.clear();
    for (const value_id v : index_.inputs(n))
      lent_.push_back(std::addressof(lists_writes<G> ? *at(v).owned : operands_.emplace_back(take(v))));
    arguments<T> operands(lent_);
    const auto call = [&]() -> decltype(auto) {
      const auto& node = region_.whole().handle(n);
      if constexpr (std::invocable<Evaluate&, const node_of<G>&, arguments<T>&>) {
        return evaluate(node, operands);
      } else {
        return evaluate(region_.graph(), node, operands);
      }
    };
    using result = decltype(call());
    const auto outputs = index_.outputs(n);
    if constexpr (std::same_as<result, std::vector<T>>) {
      std::vector<T> results = call();
      check_count(n, results.size());
      for (std::size_t i = 0; i < outputs.size(); ++i) keep(outputs[i], std::move(results[i]));
    } else {
      check_count(n, 1);
      keep(outputs.front(), call());
    }
    // A constant is often the graph's own tensor, shared: work in place must not reach it.
    if constexpr (lists_writes<G>) {
      settle_memory(n);
    } else if (index_.kind(n) == node_kind::constant) {
      for (const value_id v : outputs) ++at(v).uses_left;
    }
  }

  void settle_memory(node_id n) {
    for (const value_id v : index_.outputs(n)) {
      std::optional<T>& made = at(v).owned;
      if (made && index_.kind(n) == node_kind::constant) made.emplace(detail::clone(*made));
      if (as_made_.contains(v)) as_made_[v].emplace(detail::clone(*made));
    }
    for (const value_id v : index_.inputs(n)) {
      if (--at(v).uses_left == 0) at(v).owned.reset();
    }
  }

  void keep(value_id v, T value) {
    if (slot& s = at(v); s.uses_left > 0) s.owned.emplace(std::move(value));
  }

  void check_count(node_id n, std::size_t count) const {
    if (count == index_.outputs(n).size()) return;
    throw error("node " + quote(index_.name(n)) + " gave " + counted(count, "value") + "; expected " +
                std::to_string(index_.outputs(n).size()));
  }

  const region<G>& region_;
  const graph_index& index_;
  std::vector<slot> dense_;
  std::unordered_map<value_id, slot> sparse_;
  std::unordered_map<value_id, std::optional<T>> as_made_;  // outputs that a later op overwrites
  std::vector<T> operands_;
  std::vector<T*> lent_;
};

template <class Evaluate, class G, class T>
concept node_evaluator = std::invocable<Evaluate&, const node_of<G>&, arguments<T>&> ||
                         std::invocable<Evaluate&, const G&, const node_of<G>&, arguments<T>&>;

}  // namespace detail

/// A backend made of a function that evaluates one node: `f(node, arguments)` or
/// `f(graph, node, arguments)`, giving a T, or a std::vector<T> for several results. Constants are
/// evaluated like ops. The function may overwrite its arguments; or, if the traits have `overwrites`, just those.
template <class Evaluate>
class per_node {
 public:
  static constexpr bool preserves_inputs = true;

  explicit per_node(Evaluate evaluate) : evaluate_(std::make_shared<Evaluate>(std::move(evaluate))) {}

  template <graph G, class T>
    requires detail::node_evaluator<Evaluate, G, T>
  std::vector<T> operator()(const region<G>& r, arguments<T> inputs) const {
    return detail::interpreter<G, T>(r, inputs).run(*evaluate_);
  }

 private:
  std::shared_ptr<Evaluate> evaluate_;
};

}  // namespace culprit
