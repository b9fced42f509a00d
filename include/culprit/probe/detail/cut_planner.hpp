#pragma once

#include <culprit/probe/detail/oracle.hpp>
#include <set>
#include <string>
#include <unordered_set>
#include <vector>

namespace culprit::detail {

/// Learns at which values the candidate refuses to begin or end a region, and finds cuts that avoid them.
/// A refusal only says that some value on the boundary is at fault, so much of this is guesswork.
class cut_planner {
 public:
  explicit cut_planner(oracle& runs) : oracle_(runs), graph_(runs.graph()) {}

  [[nodiscard]] bool has_met_refusal() const { return has_met_refusal_; }

  void note_refusal(const region_ids& region) {
    has_met_refusal_ = true;
    catch_up();
    const std::vector<value_id> open = untried(region);
    for (const value_id v : open) refused_types_.insert(type_of(v));
    if (open.size() == 1) refused_.insert(open.front());
  }

  void note_refused_value(value_id v) { refused_.insert(v); }

  /// The values on its boundary that no region which ran has had in that role.
  std::vector<value_id> untried(const region_ids& region) {
    catch_up();
    std::vector<value_id> out;
    for (const value_id v : region.inputs) {
      if (is_computed(graph_, v) && !entered_.contains(v)) out.push_back(v);
    }
    for (const value_id v : region.outputs) {
      if (!graph_.is_returned(v) && !exposed_.contains(v)) out.push_back(v);
    }
    return out;
  }

  [[nodiscard]] bool was_exposed(value_id v) const { return exposed_.contains(v); }

  /// Whether it was refused, or is of a type that was on a refused boundary and never on one that ran.
  bool is_to_avoid(value_id v) {
    if (!has_met_refusal_ || !is_computed(graph_, v)) return false;
    catch_up();
    if (refused_.contains(v)) return true;
    const std::string type = type_of(v);
    return refused_types_.contains(type) && !accepted_types_.contains(type);
  }

  /// `chosen`, and the usable units that move its boundary off the values for which `avoids` holds.
  unit_list widened(unit_list chosen, const auto& is_usable, const auto& avoids) {
    constexpr std::size_t most_rounds = 16;
    for (std::size_t round = 0, before = 0; round < most_rounds && chosen.size() > before; ++round) {
      before = chosen.size();
      region_key key = oracle_.key_of(chosen);
      const region_ids region = cut(graph_, std::move(key.first), std::move(key.second));
      const auto take = [&](node_id n) {
        if (is_usable(oracle_.units().of(n))) chosen.push_back(oracle_.units().of(n));
      };
      for (const value_id v : region.inputs) {
        if (is_computed(graph_, v) && avoids(v)) take(graph_.producer(v));
      }
      for (const value_id v : region.outputs) {
        if (!graph_.is_returned(v) && !graph_.readers(v).empty() && avoids(v)) take(graph_.readers(v).front());
      }
      sort_unique(chosen);
    }
    return chosen;
  }

  /// Whether no region that ran had a value of its type on its boundary.
  bool is_of_untried_type(value_id v) {
    catch_up();
    return !accepted_types_.contains(type_of(v));
  }

 private:
  /// Put off until it is needed, which most searches never come to.
  void catch_up() {
    const symptom_id whole = oracle_.probe_whole().main().symptom;
    for (; read_ < oracle_.log.runs().size(); ++read_) {
      const logged_run& run = oracle_.log.runs()[read_];
      // To fail as the whole graph does is no refusal.
      if (run.symptom == refusal_symptom || (!run.ran() && run.symptom != whole)) continue;
      for (const value_id v : run.region->inputs) {
        if (entered_.insert(v).second) accepted_types_.insert(type_of(v));
      }
      for (const value_id v : run.region->outputs) {
        if (exposed_.insert(v).second) accepted_types_.insert(type_of(v));
        if (entered_.contains(v)) refused_.erase(v);
      }
    }
  }

  const std::string& type_of(value_id v) {
    const auto [known, is_new] = types_.try_emplace(v);
    const problem& bound = oracle_.bound();
    if (is_new && oracle_.reference()[v]) {
      std::size_t tensors = 0;
      bound.for_each_view(bound.open(oracle_.reference()[v]), [&](const tensor_view& view) {
        if (++tensors <= 2) known->second += to_string(view.type);
      });
      if (!graph_.is_tensor(graph_.producer(v))) known->second += " in a container";
    }
    return known->second;
  }

  oracle& oracle_;
  const graph_index& graph_;
  bool has_met_refusal_ = false;
  run_id read_ = 0;
  std::unordered_set<value_id> entered_, exposed_, refused_;
  std::set<std::string> accepted_types_, refused_types_;
  std::unordered_map<value_id, std::string> types_;
};

}  // namespace culprit::detail
