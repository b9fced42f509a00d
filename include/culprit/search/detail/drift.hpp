#pragma once

#include <culprit/probe/detail/healing.hpp>
#include <culprit/search/detail/symptom.hpp>
#include <culprit/search/detail/trace.hpp>
#include <ranges>
#include <vector>

namespace culprit::detail {

/// Where the outputs' error comes from, and which units to keep on the reference because of it.
class drift_analysis {
 public:
  drift_analysis(oracle& o, const replayer& replay, const trace& t)
      : oracle_(o), units_(o.units()), replay_(replay), trace_(t), added_(units_.size()), share_(units_.size()) {
    for (const trace::entry& e : t.entries) added_[e.where] = e.added.error;
    attribute();
  }

  [[nodiscard]] std::vector<error_source> ranking() const {
    std::vector<error_source> out;
    for (const unit u : ranked()) {
      if (added_[u] > 0) out.push_back({units_.members(u).back(), added_[u], share_[u]});
    }
    return out;
  }

  /// A small set whose healing, with `healed`, makes the graph pass.
  std::optional<unit_list> find_cure(healer& healing, const unit_list& healed, std::size_t passes) const {
    const auto cures = [&](std::span<const unit> units) {
      return healing.heal(joined(healed, units), passes).result.passed();
    };
    unit_list order = healing_order();
    const auto prefix_cures = [&](std::size_t length) { return cures(std::span(order).first(length)); };
    std::size_t low = 0;
    std::size_t high = std::min<std::size_t>(4, order.size());
    while (!prefix_cures(high)) {
      if (high == order.size()) return std::nullopt;
      low = std::exchange(high, std::min(4 * high, order.size()));
    }
    // Each try runs the whole graph, so this stops near the shortest prefix and not at it.
    while (high - low > 1 + high / 16) {
      const std::size_t middle = low + (high - low) / 2;
      (prefix_cures(middle) ? high : low) = middle;
    }
    order.resize(high);

    constexpr std::size_t tries = 8;
    const std::size_t chunk = (order.size() + tries - 1) / tries;
    for (std::size_t end = order.size(); end > 0 && order.size() > 1;) {
      const std::size_t begin = end - std::min(end, chunk);
      unit_list rest = order;
      rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(begin), rest.begin() + static_cast<std::ptrdiff_t>(end));
      if (!rest.empty() && cures(rest)) order = std::move(rest);
      end = begin;
    }
    return order;
  }

 private:
  static double energy(double error) { return std::min(error * error, 1e6); }

  /// Hands the outputs' error back through the graph. A unit keeps the part that it added, and
  /// passes the rest to its sources by how much each alone moves its result. So a small rounding
  /// that a later subtraction lays bare ranks first, which its own size would never show.
  void attribute() {
    std::vector<double> owed(units_.size());
    const std::vector<value_id>& exposed = trace_.seen.result.region->outputs;
    const std::vector<value_id> ends = sinks(oracle_.graph(), trace_.seen.result.region->ops);
    double total = 0;
    value_map is_end;
    for (const value_id v : ends) is_end[v];
    for (std::size_t i = 0; i < trace_.seen.judgements.size(); ++i) {
      if (!is_end.contains(exposed[i])) continue;
      const judgement& j = trace_.seen.judgements[i];
      const double weight = energy(j.error) * (j.passed ? 0.01 : 1);
      owed[unit_of(exposed[i])] += weight;
      total += weight;
    }
    for (const unit u : trace_.scope | std::views::reverse) {
      if (owed[u] == 0) continue;
      const auto causes = inherited(u);
      double sum = energy(added_[u]);
      for (const auto& cause : causes) sum += cause.second;
      if (sum == 0) continue;
      share_[u] = owed[u] / total * energy(added_[u]) / sum;
      for (const auto& [source, part] : causes) owed[source] += owed[u] * part / sum;
    }
  }

  [[nodiscard]] std::vector<std::pair<unit, double>> inherited(unit u) const {
    const region_ids region = replay_.alone(u);
    std::vector<std::pair<unit, double>> out;
    for (const value_id v : region.inputs) {
      const auto held = trace_.differing.find(v);
      if (held == trace_.differing.end()) continue;
      const auto moved = replay_.recompute(region, {*held});
      const double error =
          moved ? replay_.judge(region.outputs, oracle_.reference().gather(region.outputs), *moved).error : infinity;
      out.emplace_back(unit_of(v), energy(error));
    }
    return out;
  }

  [[nodiscard]] unit unit_of(value_id v) const { return units_.of(oracle_.graph().producer(v)); }

  [[nodiscard]] unit_list ranked() const {
    unit_list out(trace_.scope.rbegin(), trace_.scope.rend());
    sort_by(out, [&](unit u) { return -added_[u]; });
    sort_by(out, [&](unit u) { return -share_[u]; });
    return out;
  }

  /// A narrow backend rounds what enters it, so a healed unit helps only with its readers, and
  /// with theirs if they merely move data.
  [[nodiscard]] unit_list healing_order() const {
    std::vector<bool> available(units_.size());
    for (const unit u : trace_.scope) available[u] = true;
    unit_list order;
    const auto take = [&](unit u) {
      if (available[u]) order.push_back(u);
      available[u] = false;
    };
    std::vector<bool> expanded(units_.size());
    for (const unit top : ranked()) {
      take(top);
      for (unit_list pending{top}; added_[top] > 0 && !pending.empty();) {
        const unit u = pending.back();
        pending.pop_back();
        if (expanded[u]) continue;
        expanded[u] = true;
        for (const unit reader : units_.readers(u)) {
          take(reader);
          if (added_[reader] == 0 && passes_error_on(reader)) pending.push_back(reader);
        }
      }
    }
    return order;
  }

  [[nodiscard]] bool passes_error_on(unit u) const {
    return ranges::any_of(replay_.alone(u).outputs, [&](value_id v) { return trace_.differing.contains(v); });
  }

  oracle& oracle_;
  const unit_graph& units_;
  const replayer& replay_;
  const trace& trace_;
  std::vector<double> added_, share_;
};

}  // namespace culprit::detail
