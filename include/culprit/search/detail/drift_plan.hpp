#pragma once

#include <culprit/search/detail/drift.hpp>
#include <culprit/search/detail/stretches.hpp>

namespace culprit::detail {

/// Looks for a small set whose healing makes a drifting graph pass. Each part that a plan leaves on the candidate
/// costs a probe, so units from all over the graph are tried only within a budget, and then a few long stretches.
class drift_planner {
 public:
  drift_planner(oracle& runs, healer& healing, const drift_analysis& analysis, unit_list healed, std::size_t passes)
      : oracle_(runs),
        healer_(healing),
        analysis_(analysis),
        healed_(std::move(healed)),
        passes_(passes),
        last_probe_(runs.probes() + thrift::drift_probes * passes) {}

  std::optional<unit_list> find() && {
    std::optional<unit_list> found = among_prefixes();
    if (!found) found = among_stretches();
    if (found && 2 * found->size() > analysis_.scope().size()) found = nearest_with_tail().value_or(*found);
    if (found) drop_chunks(*found);
    return found;
  }

 private:
  bool cures(std::span<const unit> units) {
    const outcome& result = healer_.heal(joined(healed_, units), passes_).result;
    if (result.kind == status::mismatch && 2 * units.size() <= analysis_.scope().size() &&
        result.score < least_error_) {
      nearest_.assign(units.begin(), units.end());
      least_error_ = result.score;
    }
    return result.passed();
  }

  /// The ranking cannot see a small error near the outputs behind a large one that comes earlier.
  std::optional<unit_list> nearest_with_tail() {
    const unit_list &scope = analysis_.scope(), base = nearest_;
    if (4 * least_error_ >= oracle_.probe_whole().result().score) return std::nullopt;
    for (std::size_t length = 4; 2 * (base.size() + length) <= scope.size(); length *= 4) {
      unit_list units = joined(base, std::span(scope).last(length));
      sort_unique(units);
      if (cures(units)) return units;
    }
    return std::nullopt;
  }

  bool can_afford(std::span<const unit> units) {
    const fallback_plan plan = healer_.plan(joined(healed_, units), false);
    const auto parts =
        static_cast<std::size_t>(std::ranges::count(plan.parts, side::candidate, &fallback_plan::part::backend));
    return oracle_.probes() + parts * passes_ <= last_probe_;
  }

  std::optional<unit_list> among_prefixes() {
    unit_list order = analysis_.healing_order();
    const auto prefix = [&](std::size_t length) { return std::span(order).first(length); };
    std::size_t low = 0, high = std::min<std::size_t>(4, order.size());
    for (;; low = std::exchange(high, (std::min)(4 * high, order.size()))) {
      double share = 0;
      for (const unit u : prefix(high)) share += analysis_.share_of(u);
      // A few units that make nearly all of the error are worth a try, wherever they lie.
      const bool is_promising = share > 0.9 && 4 * high <= order.size();
      if (!is_promising && (!can_afford(prefix(high)) || (high > 16 && 4 * high > order.size()))) return std::nullopt;
      if (cures(prefix(high))) break;
      if (high == order.size()) return std::nullopt;
    }
    // Each try runs the whole graph, so this stops near the shortest prefix and not at it.
    while (high - low > 1 + high / 16 && can_afford(prefix((low + high) / 2)))
      (cures(prefix((low + high) / 2)) ? high : low) = (low + high) / 2;
    order.resize(high);
    return order;
  }

  std::optional<unit_list> among_stretches() {
    const unit_list& scope = analysis_.scope();
    std::vector<double> shares;
    for (const unit u : scope) shares.push_back(analysis_.share_of(u));
    std::optional<unit_list> best;
    for (std::size_t low = 0, high = scope.size(); high - low > 1 + scope.size() / 8;) {
      const std::size_t middle = (low + high) / 2;
      unit_list units;
      for (const std::size_t at : stretches_of_length(shares, middle)) units.push_back(scope[at]);
      const bool is_better = units.size() < (best ? *best : scope).size() && cures(units);
      if (is_better) best = std::move(units);
      (is_better ? high : low) = middle;
    }
    return best || !cures(scope) ? best : scope;
  }

  /// Only a small set is worth it.
  void drop_chunks(unit_list& units) {
    const std::size_t chunk = (units.size() + thrift::singles - 1) / thrift::singles;
    for (std::size_t end = units.size(); end > 0 && units.size() > 1 && units.size() <= thrift::affordable;) {
      const std::size_t begin = end - (std::min)(end, chunk);
      unit_list rest = units;
      rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(begin), rest.begin() + static_cast<std::ptrdiff_t>(end));
      if (!rest.empty() && can_afford(rest) && cures(rest)) units = std::move(rest);
      end = begin;
    }
  }

  oracle& oracle_;
  healer& healer_;
  const drift_analysis& analysis_;
  unit_list healed_;
  std::size_t passes_, last_probe_;
  unit_list nearest_;  // of the small sets that failed, the one that left the least error
  double least_error_ = infinity;
};

}  // namespace culprit::detail
