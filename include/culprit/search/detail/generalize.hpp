#pragma once

#include <culprit/search/detail/symptom.hpp>
#include <range/v3/algorithm/equal.hpp>
#include <vector>

// A model repeats its layers, and so a fault. These find the places that are like a culprit.
namespace culprit::detail {

/// Without the ops' names, every stretch of a graph would look alike.
inline bool have_same_ops(oracle& runs, unit x, unit y) {
  return ranges::equal(runs.units().members(x), runs.units().members(y), [&](node_id m, node_id n) {
    return !runs.graph().op(m).empty() && runs.graph().op(m) == runs.graph().op(n);
  });
}

inline bool reads(const unit_graph& graph, unit reader, unit source) {
  return ranges::any_of(graph.sources(reader), [&](unit one) { return one == source; });
}

/// The same ops along the same edges.
inline bool are_alike(oracle& runs, const unit_list& x, const unit_list& y) {
  if (x.size() != y.size()) return false;
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (!have_same_ops(runs, x[i], y[i])) return false;
    for (std::size_t j = 0; j < i; ++j) {
      if (reads(runs.units(), x[i], x[j]) != reads(runs.units(), y[i], y[j])) return false;
    }
  }
  return true;
}

/// The group moved so that it ends at `last`: along its edges where it has any, and otherwise by distance.
inline unit_list moved(oracle& runs, const unit_list& group, unit last) {
  const unit_graph& graph = runs.units();
  unit_list out(group.size(), last);
  for (std::size_t i = group.size() - 1; i-- > 0;) {
    if (last < group.back() - group[i]) return {};
    out[i] = last - (group.back() - group[i]);
    for (std::size_t j = i + 1; j < group.size(); ++j) {
      if (!reads(graph, group[j], group[i]) || (reads(graph, out[j], out[i]) && have_same_ops(runs, group[i], out[i])))
        continue;
      for (const unit source : graph.sources(out[j])) {
        if (have_same_ops(runs, group[i], source)) out[i] = source;
      }
    }
  }
  return std::ranges::adjacent_find(out, std::greater_equal<>()) == out.end() && are_alike(runs, group, out)
             ? out
             : unit_list();
}

/// The sets of `scope` that are like the group and share no unit, those in the most similar place first.
inline std::vector<unit_list> look_alikes(oracle& runs, const unit_list& group, const unit_list& scope) {
  std::vector<unit_list> out;
  std::vector<bool> is_free(runs.units().size());
  for (const unit u : scope) is_free[u] = true;
  for (const unit last : scope) {
    unit_list like = have_same_ops(runs, group.back(), last) ? moved(runs, group, last) : unit_list();
    if (like.empty() || !std::ranges::all_of(like, [&](unit u) -> bool { return is_free[u]; })) continue;
    for (const unit u : like) is_free[u] = false;
    out.push_back(std::move(like));
  }
  const auto attributes = [&](unit u) {
    return runs.bound().attributes ? runs.bound().attributes(runs.units().members(u).back()) : std::string();
  };
  sort_by(out, [&](const unit_list& like) {
    const bool same_sources = ranges::equal(runs.units().sources(group.front()), runs.units().sources(like.front()),
                                            [&](unit x, unit y) { return have_same_ops(runs, x, y); });
    return (attributes(group.back()) == attributes(like.back()) ? 0 : 2) + (same_sources ? 0 : 1);
  });
  return out;
}

/// Sorts sets into batches in which no edge joins two of them, so that each runs as it would alone.
inline std::vector<std::vector<unit_list>> separate_batches(const unit_graph& graph,
                                                            const std::vector<unit_list>& sets) {
  std::vector<std::vector<unit_list>> batches;
  std::vector<std::vector<bool>> touched;
  for (const unit_list& set : sets) {
    const auto is_clear = [&](const std::vector<bool>& related) {
      return !ranges::any_of(set, [&](unit u) -> bool { return related[u]; });
    };
    const auto at = static_cast<std::size_t>(std::ranges::find_if(touched, is_clear) - touched.begin());
    if (at == batches.size()) {
      batches.emplace_back();
      touched.emplace_back(graph.size());
    }
    batches[at].push_back(set);
    for (const unit u : set) {
      for (const auto neighbours : {graph.sources(u), graph.readers(u)}) {
        for (const unit other : neighbours) touched[at][other] = true;
      }
    }
  }
  return batches;
}

inline unit_list all_units_of(std::span<const unit_list> sets) {
  unit_list out;
  for (const unit_list& set : sets) append(out, set);
  sort_unique(out);
  return out;
}

/// Runs the sets side by side, and counts each passing run as a pass of every set in it.
inline void clear_in_batches(const symptom& followed, const std::vector<unit_list>& sets) {
  oracle& runs = followed.runs();
  for (const std::vector<unit_list>& batch : separate_batches(runs.units(), sets)) {
    if (batch.size() < 2) continue;
    const record& known = followed.probe(all_units_of(batch));
    if (!known.result().passed()) continue;
    for (const unit_list& set : batch) {
      record& piece = runs.log.record_of(runs.graph(), runs.key_of(set));
      if (piece.endings.empty()) runs.log.credit_pass(piece, known.main().runs.back());
    }
  }
}

/// Those of `likes` that fail alone. They are tried one by one, since each that fails needs that run for its
/// proof; after a miss, a batch says which of the rest are worth a try.
inline std::vector<failing_set> failing_look_alikes(const symptom& followed, std::vector<unit_list> likes) {
  std::vector<failing_set> out;
  for (std::size_t at = 0, misses = 0; at < likes.size() && misses < thrift::misses; ++at) {
    followed.look_ahead(likes.size() - at, [&](std::size_t i) { return likes[at + i]; });
    if (const record& alone = followed.probe(likes[at]); followed.answer_of(alone) == answer::fails) {
      out.push_back({likes[at], &alone});
      continue;
    }
    ++misses;
    const std::vector<unit_list> rest(likes.begin() + static_cast<std::ptrdiff_t>(at) + 1, likes.end());
    likes.resize(at + 1);
    for (std::vector<unit_list>& batch : separate_batches(followed.runs().units(), rest)) {
      const record& known = followed.probe(all_units_of(batch));
      const unit_list wrong = followed.wrong_units(known.seen());
      const auto is_right = [&](const unit_list& like) {
        return !ranges::any_of(like, [&](unit u) { return ranges::binary_search(wrong, u); });
      };
      if (followed.follows_mismatch()) std::erase_if(batch, is_right);
      if (followed.answer_of(known) == answer::fails) append(likes, batch);
    }
  }
  return out;
}

}  // namespace culprit::detail
