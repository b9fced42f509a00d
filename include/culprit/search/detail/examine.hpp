#pragma once

#include <culprit/search/detail/cost_model.hpp>
#include <culprit/search/detail/cut_effects.hpp>
#include <culprit/search/detail/generalize.hpp>
#include <culprit/search/detail/overwriter.hpp>
#include <culprit/search/detail/replayer.hpp>
#include <culprit/search/detail/size_limit.hpp>
#include <memory>
#include <string>
#include <variant>

namespace culprit::detail {

/// A set that fails alone and again, that needs each of its units, and that fails neither for its size nor
/// for the way it was cut. All that its proof lacks is a control. Only an examiner can make one.
class examined_set {
 public:
  const failing_set set;
  const symptom_id symptom;
  const noise_floor noise;
  const std::vector<proof_run> runs;        // beside those of the set alone
  const bool is_inherited;                  // it was spared the repeats, as a look-alike of another
  const std::optional<overwrite> spoiling;  // if one member is to blame, and the others only show what it does
  const unit_list untested;                 // the rest could not be run without these

  [[nodiscard]] unit_list blamed() const { return spoiling ? unit_list{spoiling->writer} : set.units; }

 private:
  friend class examiner;

  examined_set(failing_set failing, symptom_id id, noise_floor floor, std::vector<proof_run> made, bool inherited,
               std::optional<overwrite> shown, unit_list inseparable)
      : set(std::move(failing)),
        symptom(id),
        noise(floor),
        runs(std::move(made)),
        is_inherited(inherited),
        spoiling(std::move(shown)),
        untested(std::move(inseparable)) {}
};

/// Why a failing set is no culprit.
struct objection {
  enum class kind : std::uint8_t {
    unproved,
    of_the_cut,  // it fails only for where it was cut
    of_size,
    of_a_victim,  // it throws because of `set`, which gives a wrong value
  };

  kind what;
  failing_set set;
  std::string reason;
};

using examination = std::variant<std::shared_ptr<const examined_set>, objection>;

/// How often the healed graph must pass: often enough to show a fault as rare as the rarest of these.
inline std::size_t healed_passes_needed(const oracle& runs,
                                        std::span<const std::shared_ptr<const examined_set>> convicted) {
  if (!runs.is_unsteady) return 1;
  std::size_t passes = runs.flaky_passes;
  for (const auto& examined : convicted) {
    const failing_set& set = examined->set;
    passes =
        (std::max)(passes, passes_to_rule_out(set.units.size() == 1
                                                  ? runs.log.counts_holding(set.probe->region->ops, examined->symptom)
                                                  : set.probe->counts()));
  }
  return passes;
}

/// Holds a locator's guess to the rules of proof, whatever made the guess.
class examiner {
 public:
  examiner(const symptom& followed, const replayer& replay)
      : followed_(followed), replay_(replay), oracle_(followed.runs()), cost_(followed.kind()) {}

  /// `like` is a set that was examined before, and may be null.
  examination examine(failing_set guess, const examined_set* like = nullptr) && {
    oracle_.enter("proving");
    group_ = std::move(guess);
    for (std::size_t before = 0; before != group_.units.size();) {
      if (auto stop = minimize()) return *stop;
      before = group_.units.size();
      runs_.clear();
      spoiling_.reset();
      untested_.clear();
      is_inherited_ = like != nullptr && !like->spoiling && !oracle_.is_unsteady && like->symptom == followed_.id() &&
                      are_alike(oracle_, like->set.units, group_.units);
      if (auto stop = group_.units.size() == 1 ? repeat_single() : repeat_group()) return *stop;
    }
    if (group_.units.size() > sound::largest_group) return too_many();
    if (auto stop = check_reference()) return *stop;
    if (auto stop = check_context()) return *stop;
    if (auto stop = check_not_a_spell()) return *stop;
    return std::shared_ptr<const examined_set>(new examined_set(group_, followed_.id(), followed_.noise(),
                                                                std::move(runs_), is_inherited_, spoiling_, untested_));
  }

  /// Drops each unit without which the rest still fails, with one run for each.
  std::optional<objection> minimize() {
    if (auto victim = check_victim(group_.units.back())) return victim;
    if (group_.units.size() > sound::largest_group && fails_for_its_size(followed_, group_, group_.units.back()))
      return size_objection();
    for (std::size_t before = 0; before != group_.units.size() && group_.units.size() > 1;) {
      before = group_.units.size();
      const unit_list members = group_.units;
      for (std::size_t at = 0, needed = 0, refused = 0; at < members.size() && group_.units.size() > 1; ++at) {
        if (!ranges::binary_search(group_.units, members[at])) continue;
        followed_.look_ahead(members.size() - at,
                             [&](std::size_t i) { return without(group_.units, members[at + i]); });
        if (try_to_drop(members[at])) continue;
        const bool is_needed =
            followed_.answer_of(followed_.probe(without(group_.units, members[at]))) == answer::passes;
        if (++(is_needed ? needed : refused) <= sound::largest_group) continue;
        return is_needed ? too_many() : unproved("the candidate refuses the cuts that would narrow it");
      }
    }
    for (const unit u : group_.units) {
      if (auto victim = check_victim(u)) return victim;
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] objection unproved(std::string reason) const {
    return {objection::kind::unproved, group_, std::move(reason)};
  }

  [[nodiscard]] objection too_many() const {
    if (fails_for_its_size(followed_, group_, group_.units.front())) return size_objection();
    return unproved("its failure needs more than " + counted(sound::largest_group, "node") + " together");
  }

  /// A flaky node can look like this too, and a conflict starts the examination again.
  [[nodiscard]] objection size_objection() const {
    followed_.insist(*group_.probe, cost_.group_failures());
    return {objection::kind::of_size, group_,
            "it fails only as a region of " + counted(group_.result().region->ops.size(), "op") +
                ", so this is a limit of size and no fault of a node"};
  }

  void note(std::string role, const record& known) {
    const run_counts counts = known.counts();
    const bool showed = followed_.shows(known.main());
    runs_.push_back(
        {std::move(role), known.region, showed ? counts.failures : 0, showed ? counts.passes : counts.runs()});
  }

  bool shrink_to(unit_list rest) {
    if (rest.empty() || rest.size() == group_.units.size()) return false;
    const record& known = followed_.probe(rest);
    if (followed_.answer_of(known) != answer::fails) return false;
    group_ = {std::move(rest), &known};
    return true;
  }

  /// Where the cut beside a unit is refused, it may go together with all before it, or all after.
  bool try_to_drop(unit u) {
    if (shrink_to(without(group_.units, u))) return true;
    if (followed_.answer_of(followed_.probe(without(group_.units, u))) != answer::refused) return false;
    for (const std::vector<bool>& gone : {oracle_.units().upstream({&u, 1}), oracle_.units().downstream({&u, 1})}) {
      unit_list rest = group_.units;
      std::erase_if(rest, [&](unit other) -> bool { return gone[other]; });
      if (shrink_to(std::move(rest))) return true;
    }
    return false;
  }

  /// Where the cuts beside a member are refused, it may still run alone, or with one neighbour.
  bool shrink_to_few() {
    const unit_list units = group_.units;
    for (const unit u : units) {
      if (shrink_to({u})) return true;
    }
    for (const unit u : units) {
      for (const unit source : oracle_.units().sources(u)) {
        if (ranges::binary_search(units, source) && shrink_to({source, u})) return true;
      }
    }
    return false;
  }

  /// A unit that throws at what the others hand it has no part in the fault.
  std::optional<objection> check_victim(unit u) {
    if (followed_.follows_mismatch() || group_.units.size() == 1) return std::nullopt;
    unit_list rest = without(group_.units, u);
    const record& known = followed_.probe(rest);
    if (!followed_.following(wrong_value).shows(known.main())) return std::nullopt;
    return objection{objection::kind::of_a_victim, {std::move(rest), &known}, "it may only be handed a wrong value"};
  }

  /// On an unsteady candidate that takes more runs than failures.
  std::optional<objection> fail_often(std::size_t failures) {
    const record& known = *group_.probe;
    for (std::size_t run = 0; run < thrift::passing_runs && known.counts().failures < failures; ++run)
      static_cast<void>(followed_.fails_again(known));
    if (known.counts().failures >= failures) return std::nullopt;
    return unproved("it failed in only " + std::to_string(known.counts().failures) + " of " +
                    counted(known.counts().runs(), "run"));
  }

  std::optional<objection> repeat_single() {
    return is_pinned(oracle_, group_.units) || is_inherited_ ? std::nullopt : fail_often(sound::failures_alone);
  }

  /// The group shrinks if one of the repeats shows that it can.
  std::optional<objection> repeat_group() {
    const unit_list units = group_.units;
    unit_list needed;
    std::vector<const record*> drops;
    for (const unit u : units) {
      const record& drop = followed_.probe(without(units, u));
      const bool passes = followed_.answer_of(drop) == answer::passes;
      (passes ? needed : untested_).push_back(u);
      if (passes) drops.push_back(&drop);
    }
    if (!untested_.empty() && (oracle_.is_unsteady || units.size() > sound::largest_group))
      return unproved("the rest could not be run without " + quote(name_of(untested_.front())) +
                      ", which so may be innocent");
    if (!untested_.empty() && shrink_to_few()) return std::nullopt;
    const record* exposed = nullptr;
    bool has_survived_swap = false;
    if (!is_inherited_) {
      exposed = &followed_.probe(group_.units, 1, observable(oracle_.graph(), group_.probe->region->ops));
      spoiling_ = overwriter_check(followed_, replay_, units, *exposed).find();
      if (followed_.answer_of(*exposed) != answer::passes) exposed = nullptr;
      const swap_trial swapped =
          exposed == nullptr && !spoiling_ ? swap_member(followed_, units, units.front()) : swap_trial{};
      if (swapped.passing != nullptr) note("with a member swapped", *swapped.passing);
      has_survived_swap = swapped.survived;
      if (auto stop = fail_often(cost_.group_failures())) return stop;
      if (auto stop = oracle_.is_unsteady ? contrast_drops(drops) : repeat_drops(needed, drops, exposed)) return stop;
    }
    for (std::size_t i = 0; i < needed.size(); ++i) {
      if (followed_.shows(drops[i]->main())) {
        group_ = {without(units, needed[i]), drops[i]};
        return std::nullopt;
      }
      note("without " + name_of(needed[i]), *drops[i]);
    }
    if (has_survived_swap) return size_objection();
    if (exposed != nullptr) note("with its values exposed", *exposed);
    if (spoiling_) {
      for (const auto& [role, known] : spoiling_->runs) note(role, *known);
    }
    return std::nullopt;
  }

  /// Rules out that one flaky member made the failures, and luck the passes. A run that ends otherwise than
  /// the others makes the log unsteady, which starts the examination again.
  std::optional<objection> repeat_drops(const unit_list& needed, const std::vector<const record*>& drops,
                                        const record* exposed) {
    const unit_list& units = group_.units;
    // A smaller group may be the flaky one, too. Luck seldom adds a member to a large one.
    const std::size_t each = units.size() == 2 ? 1 : units.size() <= 8 ? 3 : 2;
    for (const record* drop : drops) pass_often(*drop, each);
    const std::vector<bool> may_be_flaky = could_explain_alone();
    for (std::size_t i = 0; i < units.size(); ++i) {
      if (!may_be_flaky[i]) continue;
      std::size_t passes = exposed == nullptr ? 0 : exposed->counts().runs();
      const record* holder = exposed;  // with its values exposed, one run tries every member
      for (std::size_t k = 1; k <= drops.size(); ++k) {
        const std::size_t other = (i + k) % drops.size();
        if (needed[other] == units[i]) continue;
        passes += drops[other]->counts().runs();
        if (holder == nullptr) holder = drops[other];
      }
      if (holder != nullptr && passes < cost_.member_passes())
        pass_often(*holder, holder->counts().runs() + cost_.member_passes() - passes);
    }
    return std::nullopt;
  }

  /// For each member, whether a fault of it alone would look like the group's. It would not if a run that exposed
  /// the member's results got those right, and another's wrong.
  [[nodiscard]] std::vector<bool> could_explain_alone() const {
    const std::vector<node_id>& ops = group_.probe->region->ops;
    const record* exposed = oracle_.log.find({ops, observable(oracle_.graph(), ops)});
    std::vector<bool> out(group_.units.size(), true);
    if (!followed_.follows_mismatch() || exposed == nullptr || !followed_.shows(exposed->main())) return out;
    out.assign(out.size(), false);
    for (const auto& differing : exposed->seen().differing()) {
      const unit maker = oracle_.units().of(oracle_.graph().producer(differing.first));
      out[static_cast<std::size_t>(std::ranges::lower_bound(group_.units, maker) - group_.units.begin())] = true;
    }
    return out;
  }

  void pass_often(const record& known, std::size_t passes) const {
    for (std::size_t run = known.counts().runs(); run < passes; ++run) static_cast<void>(followed_.fails_again(known));
  }

  std::optional<objection> contrast_drops(const std::vector<const record*>& drops) {
    for (const record* drop : drops) {
      if (followed_.shows(drop->main())) break;
      const contrast_result result = contrast(
          group_.probe->counts(), drop->counts().runs(), sound::luck,
          [&] { return followed_.fails_again(*group_.probe); }, [&] { return followed_.fails_again(*drop); });
      if (result == contrast_result::undecided) return unproved("it fails too seldom to show that each node is needed");
      if (result == contrast_result::both_fail) break;
    }
    return std::nullopt;
  }

  /// A random op differs from the reference's first run on any backend.
  [[nodiscard]] std::optional<objection> check_reference() const {
    if (!followed_.follows_mismatch()) return std::nullopt;
    const region_ids& region = *group_.probe->region;
    reference_run& reference = oracle_.reference();
    const auto repeats_as = [&](const region_ids& run) {
      const auto again = reference.rerun(run, reference.gather(region.inputs));
      return again && replay_.judge(region.ops, region.outputs, reference.expected_of(region), *again).passed;
    };
    if (repeats_as(region)) return std::nullopt;
    if (!reference.depends_on_exposure() && repeats_as(fully_exposed(oracle_.graph(), region)))
      return reference.expose_all(), std::nullopt;
    return unproved("the reference does not repeat its own results here");
  }

  std::optional<objection> check_context() {
    if (is_inherited_ || !fails_only_for_the_cut(followed_, replay_, group_)) return std::nullopt;
    followed_.insist(*group_.probe, oracle_.flaky_passes);
    return objection{objection::kind::of_the_cut, group_, "it fails only when it is cut from its neighbours"};
  }

  /// A spell in which everything fails looks like a fault of whatever was run in it. So something must have
  /// run between the first such failure and the group's last.
  std::optional<objection> check_not_a_spell() {
    if (followed_.follows_mismatch()) return std::nullopt;
    const auto& runs = oracle_.log.runs();
    const auto last = runs.begin() + static_cast<std::ptrdiff_t>(group_.probe->main().runs.back());
    const auto first =
        std::find_if(runs.begin(), last, [&](const logged_run& run) { return run.symptom == followed_.id(); });
    if (std::any_of(first, last, [](const logged_run& run) { return run.ran(); })) return std::nullopt;
    if (group_.units.size() == oracle_.units().size()) return std::nullopt;
    oracle_.check_alive();
    return fail_often(group_.probe->counts().failures + 1);
  }

  [[nodiscard]] std::string name_of(unit u) const { return oracle_.graph().name(oracle_.units().members(u).back()); }

  const symptom& followed_;
  const replayer& replay_;
  oracle& oracle_;
  cost_model cost_;
  failing_set group_;
  std::vector<proof_run> runs_;
  std::optional<overwrite> spoiling_;
  unit_list untested_;
  bool is_inherited_ = false;
};

}  // namespace culprit::detail
