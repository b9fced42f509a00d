#pragma once

#include <culprit/search/detail/examine.hpp>
#include <culprit/search/detail/members.hpp>
#include <vector>

namespace culprit::detail {

/// What a step of a search did. Of several steps, the greatest stands for all.
enum class headway : std::uint8_t {
  stuck,
  excused,  // a unit differs, and does no harm
  drifts,   // the failure is rounding, so no node stands out
  blocked,  // by an obstacle, which ends the search
  healed,   // some units went to the reference, with blame or without
};

constexpr headway& operator|=(headway& so_far, headway next) { return so_far = (std::max)(so_far, next); }
constexpr bool is_decisive(headway did) { return did >= headway::blocked; }

/// Each unit's standing, and the findings that follow from it.
class ledger {
 public:
  ledger(oracle& runs, const replayer& replay, const unit_list& scope, findings& out)
      : oracle_(runs), units_(runs.units()), replay_(replay), out_(out), standing_(units_.size(), standing::outside) {
    for (const unit u : scope) standing_[u] = standing::open;
  }

  /// The units that the search may look at and that are still on the candidate.
  [[nodiscard]] unit_list on_candidate() const { return where(standing::open, standing::excused); }
  [[nodiscard]] unit_list suspects() const { return where(standing::open, standing::open); }
  [[nodiscard]] unit_list healed() const { return where(standing::convicted, standing::healed); }
  [[nodiscard]] bool is_open(unit u) const {
    return standing_[u] == standing::open || standing_[u] == standing::excused;
  }
  [[nodiscard]] bool is_suspect(unit u) const { return standing_[u] == standing::open; }
  [[nodiscard]] bool has_healed() const { return has_healed_; }
  [[nodiscard]] const std::vector<std::shared_ptr<const examined_set>>& convicted() const { return convicted_; }

  headway heal_without_blame(unit_list units) {
    std::erase_if(units, [&](unit u) { return !is_open(u); });
    for (const unit u : units) {
      move_to_reference(u, standing::healed);
      append(out_.also_healed, units_.members(u));
    }
    return units.empty() ? headway::stuck : headway::healed;
  }

  void set_aside(const unit_list& units, const outcome& refused) {
    heal_without_blame(units);
    append(out_.unsupported, units_.ops(units));
    out_.other_failures.push_back(refused);
  }

  headway excuse(unit u, double error) {
    if (standing_[u] != standing::open) return headway::stuck;
    standing_[u] = standing::excused;
    out_.harmless.push_back({units_.members(u).back(), error});
    return headway::excused;
  }

  void note_other(const outcome& failure) {
    if (failure.failed() &&
        !ranges::any_of(out_.other_failures, [&](const outcome& known) { return is_same_failure(known, failure); }))
      out_.other_failures.push_back(failure);
  }

  void note_doubt(const objection& raised) {
    out_.doubts.push_back({raised.set.result().region->ops, raised.set.result(), raised.reason});
  }

  /// The latest convicted set that is like this one, or null.
  [[nodiscard]] const examined_set* precedent_of(const unit_list& units, symptom_id symptom) const {
    for (const auto& earlier : convicted_ | std::views::reverse) {
      if (earlier->symptom == symptom && are_alike(oracle_, earlier->set.units, units)) return earlier.get();
    }
    return nullptr;
  }

  /// `failure` is how the graph fails because of the set.
  void convict(const symptom& followed, const std::shared_ptr<const examined_set>& examined, status failure) {
    const failing_set& group = examined->set;
    const finding whole{.nodes = units_.ops(examined->blamed()),
                        .evidence = group.result(),
                        .failure = failure,
                        .minimal = examined->untested.empty(),
                        .examined = examined,
                        .victims = examined->spoiling ? examined->spoiling->victims : std::vector<value_id>(),
                        .untested = examined->spoiling ? std::vector<node_id>() : units_.ops(examined->untested)};
    const bool is_fusion_group = group.units.size() == 1 && whole.nodes.size() > 1 && group.probe->seen().ran();
    const std::vector<node_id> members =
        is_fusion_group ? wrong_members(followed, whole.nodes) : std::vector<node_id>();
    if (members.empty()) out_.culprits.push_back(whole);
    for (const node_id n : members) out_.culprits.emplace_back(whole).nodes = {n};
    for (const unit u : examined->blamed()) move_to_reference(u, standing::convicted);
    convicted_.push_back(examined);
    if (!followed.noise().blames_rounding) widen_past_overflow(followed, group.probe->seen());
  }

 private:
  enum class standing : std::uint8_t { outside, open, excused, convicted, healed };

  [[nodiscard]] unit_list where(standing one, standing other) const {
    unit_list out;
    for (unit u = 0; u < standing_.size(); ++u) {
      if (standing_[u] == one || standing_[u] == other) out.push_back(u);
    }
    return out;
  }

  void move_to_reference(unit u, standing why) {
    standing_[u] = why;
    has_healed_ = true;
    std::erase_if(out_.harmless, [&](const error_source& source) { return units_.of(source.node) == u; });
  }

  /// A fusion group runs whole, but one more probe can show which of its members made the error.
  std::vector<node_id> wrong_members(const symptom& followed, std::vector<node_id> group) const {
    const observation& seen = followed.probe(units_.touched_by(group), 1, observable(oracle_.graph(), group)).seen();
    if (!seen.ran()) return {};
    const member_check check(followed, replay_, seen);
    std::erase_if(group, [&](node_id n) { return !check.is_wrong(n); });
    return group;
  }

  /// A value that overflowed on the candidate overflows again when it is handed back to it. A reader
  /// that behaves as if it had been given the infinity, or only spreads it, is innocent, but must stay wide too.
  void widen_past_overflow(const symptom& followed, const observation& origin) {
    value_map overflowed;
    unit_list readers;
    const auto note = [&](const observation& seen) {
      for (std::size_t i = 0; i < seen.values.size(); ++i) {
        if (!seen.judgements[i].overflowed || !seen.values[i]) continue;
        const value_id v = seen.result.region->outputs[i];
        overflowed[v] = seen.values[i];
        for (const node_id reader : oracle_.graph().readers(v)) readers.push_back(units_.of(reader));
      }
      sort_unique(readers);
    };
    note(origin);
    while (!readers.empty()) {
      const unit u = readers.front();
      readers.erase(readers.begin());
      if (!is_open(u)) continue;
      const observation& seen = followed.probe({u}).seen();
      if (seen.result.kind != status::mismatch) continue;
      const auto expected = replay_.recompute(*seen.result.region, overflowed);
      if (!expected) continue;
      const judgement gap = replay_.judge(seen.result.region->ops, seen.result.region->outputs, *expected,
                                          oracle_.reference().gather(seen.result.region->outputs, seen.differing()));
      const bool spreads = ranges::any_of(seen.judgements, &judgement::overflowed);
      if (!spreads && !gap.passed && followed.noise().is_exceeded_by_one(gap)) continue;
      heal_without_blame({u});
      note(seen);
    }
  }

  oracle& oracle_;
  const unit_graph& units_;
  const replayer& replay_;
  findings& out_;
  std::vector<standing> standing_;
  std::vector<std::shared_ptr<const examined_set>> convicted_;
  bool has_healed_ = false;
};

}  // namespace culprit::detail
