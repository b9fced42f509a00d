#pragma once

#include <culprit/probe/detail/healing.hpp>
#include <culprit/search/detail/amplifier.hpp>
#include <culprit/search/detail/symptom.hpp>
#include <culprit/search/detail/trace.hpp>
#include <map>
#include <ranges>
#include <unordered_set>
#include <vector>

namespace culprit::detail {

/// Where the outputs' error comes from.
class drift_analysis {
 public:
  drift_analysis(oracle& runs, const replayer& replay, const trace& t)
      : oracle_(runs), units_(runs.units()), replay_(replay), trace_(t), added_(units_.size()), share_(units_.size()) {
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

  [[nodiscard]] const unit_list& scope() const { return trace_.scope; }
  [[nodiscard]] double share_of(unit u) const { return share_[u]; }
  [[nodiscard]] const std::optional<amplification>& amplifier() const { return amplifier_; }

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

 private:
  static double energy(double error) { return (std::min)(error * error, 1e6); }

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
    const auto inherited = inherited_by_unit();
    std::unordered_map<unit, double> whole_error;
    for (std::size_t i = 0; i < trace_.seen.judgements.size(); ++i) {
      double& known = whole_error[unit_of(exposed[i])];
      known = (std::max)(known, trace_.seen.judgements[i].error);
    }
    for (const unit u : trace_.scope | std::views::reverse) {
      if (owed[u] == 0) continue;
      const auto& causes = inherited[u];
      double sum = energy(added_[u]);
      for (const auto& cause : causes) sum += cause.second;
      if (sum == 0) continue;
      share_[u] = owed[u] / total * energy(added_[u]) / sum;
      for (const auto& [source, part] : causes) owed[source] += owed[u] * part / sum;
      // Only where much of the outputs' error passes through, and was handed to it.
      if (causes.empty() || owed[u] < total / 8 || 2 * energy(added_[u]) > sum) continue;
      double handed = 0;
      for (const auto& cause : causes) handed = (std::max)(handed, whole_error[cause.first]);
      note_gain(amplifier_, {units_.members(u).back(), handed, whole_error[u]});
    }
  }

  /// For each unit, how far each source alone moves its result. The trace has that for a unit with one differing
  /// input. The others' inputs are coloured so that no unit reads two of one colour, and a few runs serve each colour.
  [[nodiscard]] std::vector<std::vector<std::pair<unit, double>>> inherited_by_unit() const {
    std::vector<std::vector<std::pair<unit, double>>> out(units_.size());
    std::unordered_map<unit, double> traced;
    for (const traced_error& point : trace_.path) traced[units_.of(point.node)] = point.inherited;
    struct colour {
      value_map held;
      std::map<unit, value_id> reads;
      std::unordered_set<value_id> barred;
    };
    std::vector<colour> colours;
    for (const unit u : trace_.scope) {
      std::vector<value_id> differing = traced.contains(u) ? replay_.alone(u).inputs : std::vector<value_id>();
      std::erase_if(differing, [&](value_id v) { return !trace_.differing.contains(v); });
      if (differing.size() == 1) out[u].emplace_back(unit_of(differing.front()), energy(traced[u]));
      for (const value_id v : differing.size() > 1 ? differing : std::vector<value_id>()) {
        auto free = std::ranges::find_if(colours, [&](const colour& c) {
          return !c.barred.contains(v) &&
                 !ranges::any_of(differing, [&](value_id other) { return other != v && c.held.contains(other); });
        });
        if (free == colours.end()) free = colours.emplace(free);
        free->held[v] = trace_.differing.at(v);
        free->reads[u] = v;
        std::ranges::copy_if(differing, std::inserter(free->barred, free->barred.end()),
                             [&](value_id other) { return other != v; });
      }
    }
    for (const colour& c : colours) {
      unit_list readers;
      for (const auto& read : c.reads) readers.push_back(read.first);
      replay_.recompute_each(readers, c.held, [&](unit u, std::span<const value_id> ids, const any_value* moved) {
        const double error =
            moved == nullptr
                ? infinity
                : replay_.judge(units_.members(u), ids, oracle_.reference().gather(ids), {moved, ids.size()}).error;
        out[u].emplace_back(unit_of(c.reads.at(u)), energy(error));
      });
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

  [[nodiscard]] bool passes_error_on(unit u) const {
    return ranges::any_of(replay_.alone(u).outputs, [&](value_id v) { return trace_.differing.contains(v); });
  }

  oracle& oracle_;
  const unit_graph& units_;
  const replayer& replay_;
  const trace& trace_;
  std::vector<double> added_, share_;
  std::optional<amplification> amplifier_;
};

}  // namespace culprit::detail
