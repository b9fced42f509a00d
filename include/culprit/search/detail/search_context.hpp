#pragma once

#include <culprit/probe/detail/prober_state.hpp>
#include <culprit/search/detail/ledger.hpp>
#include <optional>

namespace culprit::detail {

/// The set whose wrong value the examined one only fell victim to.
inline std::optional<failing_set> cause_behind(const examination& result) {
  const auto* raised = std::get_if<objection>(&result);
  return raised != nullptr && raised->what == objection::kind::of_a_victim ? std::optional(raised->set) : std::nullopt;
}

/// What the steps of one search share, and the way from a locator's guess to the ledger.
struct search_context {
  search_context(prober_state& state, const unit_list& scope, noise_floor floor, findings& found)
      : runs(state.runs),
        out(found),
        replay(runs),
        noise(floor),
        standings(runs, replay, scope, found),
        mismatch(runs, state.cuts, noise, [this](unit u) { return standings.is_open(u); }) {}
  search_context(const search_context&) = delete;
  search_context& operator=(const search_context&) = delete;

  examination examine(const symptom& followed, failing_set guess) const {
    const examined_set* like = standings.precedent_of(guess.units, followed.id());
    return examiner(followed, replay).examine(std::move(guess), like);
  }

  /// Convicts an examined set, or acts on the objection to it. A victim is left alone: see `cause_behind`.
  headway enter(const symptom& followed, const examination& result, status failure) {
    if (const auto* examined = std::get_if<0>(&result)) {
      standings.convict(followed, *examined, failure);
      return headway::healed;
    }
    const auto& raised = std::get<objection>(result);
    if (raised.what == objection::kind::of_a_victim) return headway::stuck;
    if (raised.what == objection::kind::of_the_cut) {
      standings.note_other(raised.set.result());
      if (followed.follows_mismatch()) return standings.heal_without_blame(raised.set.units);
      runs.log.set_nature(followed.id(), nature::of_the_cut);
      ++runs.revision;
      throw answers_revised{};
    }
    standings.note_doubt(raised);
    if (!out.unproved) out.unproved = raised.set.result();
    if (raised.what != objection::kind::of_size) return standings.heal_without_blame(raised.set.units);
    out.obstacle = "the candidate fails on " + counted(raised.set.result().region->ops.size(), "op") +
                   " together and not on fewer, so it has met a limit of size, such as of memory";
    return headway::blocked;
  }

  headway try_guess(const symptom& followed, const std::optional<failing_set>& guess, status failure) {
    return guess ? enter(followed, examine(followed, *guess), failure) : headway::stuck;
  }

  /// Calls `step` again whenever what the oracle learns puts its earlier answers in doubt.
  void until_settled(const auto& step) {
    while (true) {
      mismatch.start_afresh();
      try {
        return step();
      } catch (const answers_revised&) {
        continue;
      }
    }
  }

  oracle& runs;
  findings& out;
  replayer replay;
  noise_floor noise;
  ledger standings;
  symptom mismatch;
};

}  // namespace culprit::detail
