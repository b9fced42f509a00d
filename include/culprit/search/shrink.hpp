#pragma once

#include <bit>
#include <culprit/graph/region.hpp>
#include <culprit/probe/detail/reference.hpp>
#include <functional>
#include <optional>
#include <ranges>
#include <set>
#include <tuple>
#include <vector>

namespace culprit {
namespace detail {

/// Makes a failing region smaller by moves that are kept only if it still fails.
class shrinker {
 public:
  using predicate = std::function<bool(const region_ids&)>;

  shrinker(const graph_index& graph, region_ids start, predicate fails)
      : graph_(graph), now_(std::move(start)), fails_(std::move(fails)) {}

  [[nodiscard]] const region_ids& current() const { return now_; }

  /// One round: false if no move at any granularity helps.
  bool improve(std::size_t max_granularity) {
    const std::size_t top = (std::min)(std::bit_floor(std::max<std::size_t>(node_count(now_), 1)), max_granularity);
    for (std::size_t g = top; g > 0; g /= 2) {
      if (now_.outputs.size() > node_count(now_) / 2 && drop_outputs(g)) return true;
      if (g == top && (attempt(without_dead_ops(now_)) || attempt(without_unused_inputs(now_)))) return true;
      if (truncate(g) || turn_into_inputs(g)) return true;
    }
    return drop_outputs(1);
  }

 private:
  static std::size_t node_count(const region_ids& r) { return r.inputs.size() + r.constants.size() + r.ops.size(); }

  bool attempt(region_ids next) {
    const auto size = [](const region_ids& r) { return std::tuple(r.ops.size(), r.outputs.size(), r.inputs.size()); };
    if (next.ops.empty() || next.outputs.empty() || size(next) >= size(now_)) return false;
    if (!rejected_.emplace(next.ops, next.outputs, next.inputs).second || !fails_(next)) return false;
    now_ = std::move(next);
    return true;
  }

  /// Inputs that the new ops do not read stay, since removing them is a move of its own.
  [[nodiscard]] region_ids with(std::vector<node_id> ops, std::vector<value_id> outputs) const {
    region_ids out = cut(graph_, std::move(ops), std::move(outputs));
    append(out.inputs, now_.inputs);
    sort_unique(out.inputs);
    return out;
  }

  [[nodiscard]] region_ids without_unused_inputs(const region_ids& r) const {
    region_ids out = cut(graph_, r.ops, r.outputs);
    sort_unique(out.inputs);
    return out;
  }

  [[nodiscard]] region_ids without_dead_ops(const region_ids& r) const {
    std::vector<bool> live(graph_.node_count());
    for (const value_id v : r.outputs) live[to_index(graph_.producer(v))] = true;
    for (const node_id n : r.ops | std::views::reverse) {
      if (live[to_index(n)]) for_each_source(graph_, n, [&](node_id source) { live[to_index(source)] = true; });
    }
    std::vector<node_id> ops = r.ops;
    std::erase_if(ops, [&](node_id n) { return !live[to_index(n)]; });
    return with(std::move(ops), r.outputs);
  }

  bool drop_outputs(std::size_t g) {
    const std::size_t width = std::max<std::size_t>(1, g / 2);
    for (std::size_t at = 0; at < now_.outputs.size(); at += width) {
      region_ids next = now_;
      const auto first = next.outputs.begin() + static_cast<std::ptrdiff_t>(at);
      next.outputs.erase(first, first + static_cast<std::ptrdiff_t>((std::min)(width, next.outputs.size() - at)));
      if (attempt(std::move(next))) return true;
    }
    return false;
  }

  bool truncate(std::size_t g) {
    for (std::size_t count = g; count <= now_.ops.size(); count += 2 * g) {
      const auto kept = std::span(now_.ops).first(count);
      if (attempt(with({kept.begin(), kept.end()}, observable(graph_, kept.last(1))))) return true;
    }
    return false;
  }

  bool turn_into_inputs(std::size_t g) {
    for (std::size_t at = 0; at < now_.ops.size(); at += g) {
      // Only tensors can enter, so the readers of anything else go with it.
      std::vector<bool> gone(graph_.node_count());
      std::vector<node_id> ops;
      for (std::size_t i = 0; i < now_.ops.size(); ++i) {
        const node_id n = now_.ops[i];
        if (i >= at && i < at + g) gone[to_index(n)] = true;
        if (!gone[to_index(n)]) {
          ops.push_back(n);
        } else if (!graph_.is_tensor(n)) {
          for_each_reader(graph_, n, [&](node_id reader) { gone[to_index(reader)] = true; });
        }
      }
      std::vector<value_id> outputs = now_.outputs;
      std::erase_if(outputs, [&](value_id v) { return gone[to_index(graph_.producer(v))]; });
      const region_ids next = with(std::move(ops), std::move(outputs));
      const region_ids live = without_dead_ops(next);
      if (attempt(without_unused_inputs(live)) || attempt(live) || attempt(next)) return true;
    }
    return false;
  }

  const graph_index& graph_;
  region_ids now_;
  predicate fails_;
  std::set<std::tuple<std::vector<node_id>, std::vector<value_id>, std::vector<value_id>>> rejected_;
};

}  // namespace detail

template <graph G, class T>
struct shrink_options {
  std::optional<std::size_t> max_granularity{};  ///< the widest move, in ops: a power of two
  bool skip_sanity = false;                      ///< do not check first that the whole graph fails
  /// Gets the smallest failing region so far, before each round.
  std::function<void(const region<G>&, arguments<const T>)> checkpoint{};
  detail::extension<T> storage{};  ///< a `work_folder`, to bound the memory of the recorded values
};

template <graph G, class T>
struct shrunk {
  region<G> smallest;
  std::vector<T> inputs;    ///< one for each of the region's inputs
  std::size_t queries = 0;  ///< calls of the predicate
  std::size_t invalid = 0;  ///< those in which it threw `unsupported` or `bad_region`
  bool reproduces = true;   ///< false if the result passed when it was checked again
};

/// Shrinks a graph for which `still_fails(region, arguments)` holds. `evaluate` is a backend that is
/// run once, to record the values that later enter the cuts. The result refers to the graph.
template <graph G, detail::value_list Inputs, class Evaluate, class StillFails,
          class T = std::ranges::range_value_t<Inputs>>
  requires backend<std::remove_reference_t<Evaluate>, G, T> &&
           std::predicate<StillFails&, const region<G>&, arguments<T>>
shrunk<G, T> shrink(const G& g, const Inputs& inputs, Evaluate&& evaluate, StillFails&& still_fails,
                    const std::type_identity_t<shrink_options<G, T>>& chosen = {}) {
  if (chosen.max_granularity && !std::has_single_bit(*chosen.max_granularity)) {
    throw bad_input("max_granularity is " + std::to_string(*chosen.max_granularity) + "; expected a power of two");
  }
  const indexed_graph<G> whole(g);
  const any_backend<G, T> recorder(std::forward<Evaluate>(evaluate));
  const problem bound =
      detail::bind_types<G, T>(whole, detail::addresses(inputs), recorder, recorder, {.storage = chosen.storage});
  const detail::stopwatch clock({});
  const detail::reference_run recorded(bound, clock);
  const auto inputs_for = [&](const region_ids& ids) {
    std::vector<any_value> out = recorded.gather(ids.inputs);
    for (any_value& v : out) v = bound.open(v);
    return out;
  };
  const auto clones_for = [&](const region_ids& ids) {
    std::vector<T> out;
    for (const any_value& input : inputs_for(ids)) out.push_back(detail::clone(*static_cast<const T*>(input.get())));
    return out;
  };

  std::size_t queries = 0;
  std::size_t invalid = 0;
  const auto fails = [&](const region_ids& ids) -> bool {
    const detail::cloned<T> clones(arguments<const T>(detail::typed<T>(inputs_for(ids))));
    ++queries;
    try {
      return still_fails(region<G>(whole, ids), clones.lend());
    } catch (const unsupported&) {
      ++invalid;
    } catch (const bad_region&) {
      ++invalid;
    }
    return false;
  };

  region_ids start = region<G>(whole).ids();
  std::erase_if(start.outputs, [&](value_id v) { return !detail::is_computed(whole.index(), v); });
  if (!chosen.skip_sanity && !fails(start)) throw bad_input("the whole graph does not fail; expected one that does");
  detail::shrinker search(whole.index(), std::move(start), fails);
  do {
    if (chosen.checkpoint) {
      chosen.checkpoint(region<G>(whole, search.current()),
                        arguments<const T>(detail::typed<T>(inputs_for(search.current()))));
    }
  } while (search.improve(chosen.max_granularity.value_or(SIZE_MAX)));
  const bool reproduces = fails(search.current());
  return {region<G>(whole, search.current()), clones_for(search.current()), queries, invalid, reproduces};
}

}  // namespace culprit
