#pragma once

#include <culprit/judge/detail/likeness.hpp>
#include <culprit/probe/detail/candidate.hpp>
#include <culprit/probe/detail/odds.hpp>
#include <deque>
#include <list>
#include <map>
#include <vector>

namespace culprit::detail {

using run_id = std::size_t;

/// Numbers the ways in which runs end. Two failures with the same number are the same failure.
using symptom_id = std::size_t;
inline constexpr symptom_id no_symptom = 0, wrong_value = 1, refusal_symptom = 2;

/// What is known of an error, a crash or a hang.
enum class nature : std::uint8_t {
  unconfirmed,  // seen once
  steady,       // it came again when its region was run again
  flaky,        // it comes and goes, but only with certain nodes
  outage,       // it comes and goes whatever is run, and so tells nothing
  of_the_cut,   // it comes from where a region begins or ends, and so is a refusal
};

struct logged_run {
  std::shared_ptr<const region_ids> region;
  symptom_id symptom = no_symptom;
  unit_list pinned{};  // for a trace: the units that it showed to be wrong

  [[nodiscard]] bool ran() const { return symptom <= wrong_value; }
  [[nodiscard]] bool holds(node_id op) const { return ranges::binary_search(region->ops, op); }
};

/// The runs of one region on the same values.
class record {
 public:
  /// Runs that ended in the same way, with the first of them in full.
  struct ending {
    observation seen;
    symptom_id symptom;
    std::vector<run_id> runs;
  };

  explicit record(region_ids ids, value_map given = {})
      : region(std::make_shared<const region_ids>(std::move(ids))), instead(std::move(given)) {}
  record(record&&) = default;

  /// The ending that stands for the region: a failure if there was one, and an outage or a refusal only if
  /// there is nothing else.
  [[nodiscard]] const ending& main() const {
    require(main_ != nullptr, "a run of the region");
    return *main_;
  }
  [[nodiscard]] const observation& seen() const { return main().seen; }
  [[nodiscard]] const outcome& result() const { return seen().result; }
  /// Without outages and refusals.
  [[nodiscard]] run_counts counts() const { return counts_; }
  /// Whether two of those runs ended differently.
  [[nodiscard]] bool is_in_conflict() const { return kinds_ > 1; }

  std::shared_ptr<const region_ids> region;
  value_map instead;      // values that replace the reference's as inputs
  bool is_trace = false;  // it exposes every value, as the reference's recorded run did
  bool is_part = false;   // of a split graph: its runs are no steps of their own
  bool is_kept = false;   // by the log, for the whole hunt
  std::list<ending> endings;

 private:
  friend class run_log;

  const ending* main_ = nullptr;
  run_counts counts_;
  std::size_t kinds_ = 0;
};

/// Every run of the candidate, in order. It runs nothing itself.
class run_log {
 public:
  [[nodiscard]] const std::vector<logged_run>& runs() const { return runs_; }
  [[nodiscard]] const std::map<region_key, record>& records() const { return records_; }

  /// It has no runs at first.
  record& record_of(const graph_index& graph, region_key key) {
    if (const auto known = records_.find(key); known != records_.end()) return known->second;
    region_ids ids = cut(graph, key.first, key.second);
    record& added = records_.try_emplace(std::move(key), std::move(ids)).first->second;
    added.is_kept = true;
    return added;
  }

  /// Null if the region was never run.
  [[nodiscard]] const record* find(const region_key& key) const {
    const auto known = records_.find(key);
    return known == records_.end() || known->second.endings.empty() ? nullptr : &known->second;
  }

  const record::ending& append(record& into, observation seen) {
    const symptom_id symptom = symptom_of(seen.result);
    runs_.push_back({into.region, symptom});
    return add(into, std::move(seen), symptom, runs_.size() - 1);
  }

  /// Counts a passing run for a region that was one of its separate pieces.
  void credit_pass(record& piece, run_id run) {
    observation seen;
    seen.result.region = piece.region;
    add(piece, std::move(seen), no_symptom, run);
  }

  void pin(run_id trace, unit_list wrong) { runs_[trace].pinned = std::move(wrong); }

  /// For a part of a split graph whose outputs passed, though what the part handed on was a little off.
  void excuse(run_id part) { runs_[part].symptom = no_symptom; }

  symptom_id symptom_of(const outcome& result) {
    if (result.passed()) return no_symptom;
    if (result.kind == status::mismatch) return wrong_value;
    if (result.kind == status::invalid) return refusal_symptom;
    for (symptom_id id = refusal_symptom + 1; id < symptoms_.size(); ++id) {
      if (is_same_failure(symptoms_[id].first, result)) return id;
    }
    symptoms_.emplace_back(result, nature::unconfirmed);
    return symptoms_.size() - 1;
  }

  [[nodiscard]] const outcome& first_with(symptom_id id) const { return symptoms_[id].first; }
  [[nodiscard]] nature nature_of(symptom_id id) const { return symptoms_[id].second; }

  /// `current` is a record that the log may not hold.
  void set_nature(symptom_id id, nature learned, record* current = nullptr) {
    const bool changes_counts = (symptoms_[id].second == nature::outage) != (learned == nature::outage);
    symptoms_[id].second = learned;
    if (!changes_counts) return;
    for (auto& entry : records_) recount(entry.second);
    if (current != nullptr) recount(*current);
  }

  /// Whether a run that held none of these ops showed the symptom.
  [[nodiscard]] bool has_struck_without(symptom_id symptom, std::span<const node_id> ops) const {
    return ranges::any_of(runs_, [&](const logged_run& run) {
      return run.symptom == symptom && std::none_of(ops.begin(), ops.end(), [&](node_id n) { return run.holds(n); });
    });
  }

  /// Of the runs that held all these ops: those that showed the symptom, and those that passed.
  [[nodiscard]] run_counts counts_holding(std::span<const node_id> ops, symptom_id symptom) const {
    run_counts out;
    for (const logged_run& run : runs_) {
      if ((run.symptom == symptom || run.symptom == no_symptom) &&
          std::all_of(ops.begin(), ops.end(), [&](node_id n) { return run.holds(n); }))
        out.add(run.symptom == symptom);
    }
    return out;
  }

 private:
  const record::ending& add(record& into, observation seen, symptom_id symptom, run_id run) {
    const auto first_wrong = [](const outcome& result) {
      return result.wrong.empty() ? SIZE_MAX : to_index(result.wrong.front());
    };
    auto same = std::find_if(into.endings.begin(), into.endings.end(), [&](const record::ending& earlier) {
      return earlier.symptom == symptom && first_wrong(earlier.seen.result) == first_wrong(seen.result);
    });
    if (same == into.endings.end()) same = into.endings.insert(same, {std::move(seen), symptom, {}});
    same->runs.push_back(run);
    recount(into);
    return *same;
  }

  void recount(record& r) const {
    r.counts_ = {};
    r.kinds_ = 0;
    int best = -1;
    for (const record::ending& e : r.endings) {
      const int rank = nature_of(e.symptom) == nature::outage ? 0
                       : e.symptom == refusal_symptom         ? 1
                       : e.symptom == no_symptom              ? 2
                                                              : 3;
      if (rank > best) r.main_ = &e;
      best = (std::max)(best, rank);
      if (rank < 2) continue;
      ++r.kinds_;
      (rank == 2 ? r.counts_.passes : r.counts_.failures) += e.runs.size();
    }
  }

  std::vector<logged_run> runs_;
  std::map<region_key, record> records_;
  std::deque<std::pair<outcome, nature>> symptoms_{refusal_symptom + 1, {outcome{}, nature::steady}};
};

}  // namespace culprit::detail
