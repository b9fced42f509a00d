#pragma once

#include <culprit/probe/detail/cut_planner.hpp>
#include <culprit/search/detail/noise.hpp>
#include <culprit/search/policy.hpp>
#include <functional>

namespace culprit::detail {

/// A set of units that was seen to fail, with the runs that showed it.
struct failing_set {
  unit_list units;
  const record* probe = nullptr;

  [[nodiscard]] const outcome& result() const { return probe->result(); }
};

inline unit_list joined(unit_list units, std::span<const unit> more) {
  append(units, more);
  sort_unique(units);
  return units;
}

inline unit_list without(unit_list units, unit dropped) {
  std::erase(units, dropped);
  return units;
}

/// Whether it is one unit, and a trace has shown that to be wrong.
inline bool is_pinned(const oracle& runs, const unit_list& units) {
  return units.size() == 1 && ranges::any_of(runs.log.runs(), [&](const logged_run& run) {
           return ranges::binary_search(run.pinned, units.front());
         });
}

/// Abandons a step whose earlier answers are in doubt, since the candidate has proved flaky or an error an outage.
struct answers_revised {};

enum class answer : std::uint8_t { fails, passes, refused, other_failure };

/// The failure that is being followed. It puts the oracle's runs as answers to "do these units show it?".
class symptom {
 public:
  /// `is_usable` says which units a region may be widened by.
  symptom(oracle& runs, cut_planner& cuts, const noise_floor& noise, std::function<bool(unit)> is_usable)
      : oracle_(runs), cuts_(cuts), noise_(noise), is_usable_(std::move(is_usable)) {}

  [[nodiscard]] oracle& runs() const { return oracle_; }
  [[nodiscard]] cut_planner& cuts() const { return cuts_; }
  [[nodiscard]] const noise_floor& noise() const { return noise_; }
  [[nodiscard]] bool is_usable(unit u) const { return is_usable_(u); }
  [[nodiscard]] symptom_id id() const { return id_; }
  [[nodiscard]] bool follows_mismatch() const { return id_ == wrong_value; }
  [[nodiscard]] status kind() const { return follows_mismatch() ? status::mismatch : oracle_.log.first_with(id_).kind; }

  [[nodiscard]] symptom following(symptom_id other) const {
    symptom out = *this;
    out.id_ = other;
    return out;
  }

  /// From here on, it is only what the oracle learns later that throws answers_revised.
  void start_afresh() { revision_ = oracle_.revision; }

  /// How a search runs the candidate. Unless told which values to expose, it exposes only the sinks.
  const record& probe(const unit_list& units, std::size_t passes = 1, std::vector<value_id> exposed = {}) const {
    region_key key =
        exposed.empty() ? oracle_.key_of(units) : region_key(oracle_.units().ops(units), std::move(exposed));
    const record& known = oracle_.probe(std::move(key), (std::max)(passes, oracle_.passes_needed()));
    check_revision();
    if (oracle_.is_refusal(known.main()) && !shows(known.main())) cuts_.note_refusal(*known.region);
    return known;
  }

  /// One more run. True if it showed the failure.
  [[nodiscard]] bool fails_again(const record& known) const {
    const bool failed = shows(oracle_.again(known));
    check_revision();
    return failed;
  }

  /// Runs a failing set again, until it has failed this often or proves flaky.
  void insist(const record& known, std::size_t failures) const {
    oracle_.insist(known, failures);
    check_revision();
  }

  /// For when something that should have failed did not.
  void recheck(const failing_set& known) const {
    if (!oracle_.is_unsteady) insist(*known.probe, kind() == status::timeout ? 2 : oracle_.flaky_passes);
  }

  [[nodiscard]] answer answer_of(const record& known) const {
    if (shows(known.main())) return answer::fails;
    if (known.seen().ran()) return first_wrong(known.seen()) ? answer::other_failure : answer::passes;
    return oracle_.is_refusal(known.main()) ? answer::refused : answer::other_failure;
  }

  /// For locators. Where a cut is refused it takes in more units, so the set may be wider than was asked for.
  /// The units may come in any order.
  std::optional<failing_set> test(unit_list units, std::size_t passes = 1) const {
    if (units.empty()) return std::nullopt;
    sort_unique(units);
    for (std::size_t tries = 0; tries < thrift::tries; ++tries) {
      if (cuts_.has_met_refusal())
        units = cuts_.widened(std::move(units), is_usable_, [&](value_id v) { return cuts_.is_to_avoid(v); });
      const record& known = probe(units, passes);
      const answer given = answer_of(known);
      if (given == answer::fails) {
        oracle_.narrow_to(known.region->ops.size());
        return failing_set{std::move(units), &known};
      }
      const std::vector<value_id> untried =
          given == answer::refused ? cuts_.untried(*known.region) : std::vector<value_id>();
      if (untried.empty()) break;
      const auto is_suspect = [&](value_id v) {
        return ranges::any_of(untried, [&](value_id one) { return one == v; });
      };
      if (untried.size() <= thrift::tries) units = cuts_.widened(std::move(units), is_usable_, is_suspect);
    }
    return std::nullopt;
  }

  /// As oracle::look_ahead; `upcoming(i)` gives units.
  void look_ahead(std::size_t count, const auto& upcoming) const {
    oracle_.look_ahead(count, [&](std::size_t i) { return oracle_.key_of(upcoming(i)); });
  }

  [[nodiscard]] bool shows(const record::ending& end) const {
    return end.symptom == id_ && (!follows_mismatch() || first_wrong(end.seen).has_value());
  }

  /// The earliest unit with a result that is wrong by more than rounding.
  [[nodiscard]] std::optional<unit> first_wrong(const observation& seen) const {
    const unit_list wrong = wrong_units(seen);
    return wrong.empty() ? std::nullopt : std::optional(wrong.front());
  }

  [[nodiscard]] unit_list wrong_units(const observation& seen) const {
    unit_list out;
    const bool single = seen.result.region->ops.size() == 1;
    for (std::size_t i = 0; i < seen.judgements.size(); ++i) {
      const judgement& j = seen.judgements[i];
      if (!j.passed && (single ? noise_.is_exceeded_by_one(j) : noise_.is_exceeded_by_many(j)))
        out.push_back(oracle_.units().of(oracle_.graph().producer(seen.result.region->outputs[i])));
    }
    sort_unique(out);
    return out;
  }

  void check_revision() const {
    if (oracle_.revision != revision_) throw answers_revised{};
  }

 private:
  oracle& oracle_;
  cut_planner& cuts_;
  const noise_floor& noise_;
  std::function<bool(unit)> is_usable_;
  symptom_id id_ = wrong_value;
  std::size_t revision_ = oracle_.revision;
};

}  // namespace culprit::detail
