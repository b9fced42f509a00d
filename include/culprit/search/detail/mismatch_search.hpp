#pragma once

#include <culprit/search/detail/amplifier.hpp>
#include <culprit/search/detail/locators.hpp>
#include <culprit/search/detail/search_context.hpp>
#include <culprit/search/detail/trace.hpp>
#include <optional>

namespace culprit::detail {

/// What the culprits so far say about the first run of the whole graph.
enum class account : std::uint8_t { complete, unknown, contradicted };

/// A trace, and what became of the units that it showed wrong.
struct reviewed_trace : trace {
  bool has_unconfirmed = false;  // one could not be made to fail again
  bool has_deferred = false;     // one waits for the next round
};

/// Explains wrong values: by a trace if that shows them, and otherwise as a fault that exposing hides.
class mismatch_search {
 public:
  explicit mismatch_search(search_context& context)
      : context_(context),
        oracle_(context.runs),
        replay_(context.replay),
        standings_(context.standings),
        followed_(context.mismatch) {}

  /// `scope` is thought to give a wrong value.
  headway explain(const unit_list& scope) {
    const bool is_first = !standings_.has_healed();
    headway did = trace_patiently(scope);
    if (is_first && is_decisive(did)) explained_ = account_for(traced_outputs());
    if (is_decisive(did)) return did;

    const bool trace_fails = ends_wrong();
    if (trace_fails) did |= explain_amplified();
    const bool is_same_failure = trace_fails && (!is_first || account_for(traced_outputs()) != account::contradicted);
    // A group that is cleared as harmless may hide the real one.
    headway last = headway::excused;
    while (!is_same_failure && !is_decisive(did) && last == headway::excused) {
      last = explain_hidden(scope);
      if (last != headway::drifts) did |= last;
    }
    return (trace_fails || last == headway::drifts) && !latest_->has_unconfirmed ? did |= headway::drifts : did;
  }

  /// Convicts a group that only fails as one, unless it does no harm or only rounds.
  headway take_group(const failing_set& guess, bool is_known_to_harm = false) {
    // A proof takes several probes for each unit, which would be wasted on rounding.
    if (only_drifts(guess)) return headway::drifts;
    const examination result = context_.examine(followed_, guess);
    const auto* examined = std::get_if<0>(&result);
    const failing_set& group = examined != nullptr ? (*examined)->set : std::get<objection>(result).set;
    if (group.units != guess.units && only_drifts(group)) return headway::drifts;
    const value_map wrong = group.probe->seen().differing();
    if (!is_known_to_harm && !replay_.is_harmful(wrong))
      return standings_.excuse(followed_.first_wrong(group.probe->seen()).value_or(group.units.back()),
                               group.result().score);
    if (!standings_.has_healed()) explained_ = account_for(replay_.carry(wrong));
    return context_.enter(followed_, result, status::mismatch);
  }

  [[nodiscard]] const std::optional<reviewed_trace>& latest() const { return latest_; }

  /// It holds only until the next culprit, so it is given once.
  account take_account() { return std::exchange(explained_, account::unknown); }

 private:
  /// On an unsteady candidate, until the failure has come so often without a trace showing it that exposing must hide
  /// it.
  headway trace_patiently(const unit_list& scope) {
    headway did = headway::stuck;
    const auto shows_something = [&] {
      return is_decisive(did |= explain_by_trace(scope)) || !latest_->seen.ran() || latest_->has_unconfirmed ||
             ends_wrong();
    };
    if (shows_something() || !oracle_.is_unsteady) return did;
    const record& known = followed_.probe(scope);
    if (known.result().failed())
      contrast(known.counts(), 1, 0.005, [&] { return followed_.fails_again(known); }, shows_something);
    return did;
  }

  [[nodiscard]] bool ends_wrong() const {
    if (!latest_->seen.ran()) return false;
    const std::vector<value_id> ends = sinks(oracle_.graph(), latest_->seen.result.region->ops);
    return !replay_
                .judge(latest_->seen.result.region->ops, ends, oracle_.reference().gather(ends),
                       oracle_.reference().gather(ends, latest_->differing))
                .passed;
  }

  [[nodiscard]] std::vector<any_value> traced_outputs() const {
    return oracle_.reference().gather(replay_.outputs(), latest_->differing);
  }

  /// Whether `predicted` are the outputs that the whole graph gave.
  account account_for(const std::optional<std::vector<any_value>>& predicted) {
    const observation& whole = oracle_.probe_whole().seen();
    if (!predicted || !whole.ran() || oracle_.reference().depends_on_exposure()) return account::unknown;
    const std::vector<any_value> given = oracle_.reference().gather(replay_.outputs(), whole.differing());
    if (!replay_.judge(oracle_.graph().ops(), replay_.outputs(), *predicted, given).passed)
      return account::contradicted;
    const bool masked = ranges::any_of(whole.judgements, [](const judgement& j) { return j.has_nonfinite; });
    return masked || (latest_ && latest_->has_deferred) ? account::unknown : account::complete;
  }

  headway explain_by_trace(const unit_list& scope) {
    oracle_.enter("tracing");
    oracle_.narrow_to(oracle_.units().ops(scope).size());
    reviewed_trace& t = latest_.emplace(reviewed_trace{run_trace(oracle_, replay_, scope)});
    followed_.check_revision();
    if (!t.seen.ran()) standings_.note_other(t.seen.result);
    if (t.is_refused) followed_.cuts().note_refusal(*t.seen.result.region);
    if (context_.out.error_path.empty()) context_.out.error_path = t.path;
    context_.noise.level = (std::max)(context_.noise.level, t.noise_level(false));
    context_.noise.coarse_level = (std::max)(context_.noise.coarse_level, t.noise_level(true));
    std::vector<trace::entry> wrong = t.entries, right_alone;
    std::erase_if(
        wrong, [&](const trace::entry& e) { return e.added.passed || !followed_.noise().is_exceeded_by_one(e.added); });
    unit_list pinned;
    for (const trace::entry& e : wrong) pinned.push_back(e.where);
    oracle_.log.pin(t.run, pinned);

    oracle_.enter("confirming");
    headway did = excuse_harmless(wrong);
    for (std::size_t at = 0; at < wrong.size(); ++at) {
      if (!standings_.is_open(wrong[at].where)) continue;
      oracle_.narrow_to(wrong.size() - at);
      followed_.look_ahead(wrong.size() - at, [&](std::size_t i) { return unit_list{wrong[at + i].where}; });
      const std::optional<headway> alone =
          convict_alone(wrong[at].where, oracle_.probe(oracle_.key_of({wrong[at].where})));
      if (!alone) right_alone.push_back(wrong[at]);
      did |= alone.value_or(headway::stuck);
    }
    for (const trace::entry& e : right_alone) {
      if (!standings_.is_open(e.where)) continue;
      // It may be wrong only on the bad values that it was handed; the next round will tell.
      if (e.tainted && did == headway::healed) {
        t.has_deferred = true;
      } else if (const std::optional<headway> flaky = convict_if_flaky(e.where)) {
        did |= *flaky;
      } else {
        did |= context_.try_guess(
            followed_, locate({clue::wrong_in_trace, followed_, replay_, standings_.on_candidate(), e.where}),
            status::mismatch);
        t.has_unconfirmed = t.has_unconfirmed || standings_.is_open(e.where);
      }
    }
    return did;
  }

  /// Carrying an error to the outputs runs much of the graph. So where many units with the same ops are
  /// wrong, the first that does harm stands for the rest.
  headway excuse_harmless(std::vector<trace::entry>& wrong) {
    struct kind {
      unit first;
      std::size_t count = 0;
      bool harms = false;
    };
    std::vector<kind> kinds;
    const auto kind_of = [&](unit u) -> kind& {
      const auto known = std::ranges::find_if(
          kinds, [&](const kind& k) { return k.first == u || have_same_ops(oracle_, k.first, u); });
      return known != kinds.end() ? *known : kinds.emplace_back(kind{u});
    };
    for (const trace::entry& e : wrong) ++kind_of(e.where).count;
    std::vector<trace::entry> harmful;
    headway did = headway::stuck;
    for (const trace::entry& e : wrong) {
      kind& alike = kind_of(e.where);
      if ((alike.harms && alike.count > thrift::few_alike) || is_harmful(oracle_, replay_, *latest_, e.where)) {
        alike.harms = true;
        harmful.push_back(e);
      } else {
        did |= standings_.excuse(e.where, e.added.error);
      }
    }
    wrong = std::move(harmful);
    return did;
  }

  /// A unit that a trace has shown wrong may throw once it is cut out. That counts as failing alone. Nothing if it is
  /// right alone.
  std::optional<headway> convict_alone(unit u, const record& known) {
    followed_.check_revision();
    const auto is_wrong = [&](const judgement& j) { return !j.passed && followed_.noise().is_exceeded_by_one(j); };
    if (!known.result().failed() || (known.seen().ran() && !ranges::any_of(known.seen().judgements, is_wrong)))
      return std::nullopt;
    return context_.try_guess(followed_.following(known.main().symptom), failing_set{{u}, &known}, status::mismatch);
  }

  /// A flaky node is likelier than a pair, so it is tried again first.
  std::optional<headway> convict_if_flaky(unit u) {
    const record& alone = oracle_.probe(oracle_.key_of({u}), oracle_.flaky_passes);
    if (oracle_.is_unsteady && alone.result().passed()) {
      contrast(
          {1, 0}, alone.counts().passes, 0.002, [&] { return goes_wrong_once(followed_, replay_, latest_->scope, u); },
          [&] { return followed_.fails_again(alone); });
    }
    // The first failure after some passes is news to the oracle, but puts nothing that was done here in doubt.
    if (alone.result().failed()) followed_.start_afresh();
    return convict_alone(u, alone);
  }

  /// An error far above rounding can stay within the tolerance until later nodes scale it up.
  headway explain_amplified() {
    std::vector<trace::entry> quiet = latest_->entries;
    std::erase_if(quiet, [&](const trace::entry& e) {
      return !e.added.passed || !followed_.noise().is_exceeded_by_many(e.added);
    });
    sort_by(quiet, [](const trace::entry& e) { return -e.added.error; });
    const unit_list suspects = standings_.suspects();
    for (const trace::entry& e : first_few(quiet, suspects.empty() ? 0 : thrift::singles)) {
      if (!is_harmful(oracle_, replay_, *latest_, e.where)) continue;
      if (const auto guess = locate({clue::quiet_in_trace, followed_, replay_, suspects, e.where}))
        return context_.try_guess(followed_, guess, status::mismatch);
    }
    return headway::stuck;
  }

  headway explain_hidden(unit_list scope) {
    std::erase_if(scope, [&](unit u) { return !standings_.is_suspect(u); });
    const auto guess = scope.empty() ? std::nullopt : locate({clue::hidden, followed_, replay_, scope});
    return guess ? take_group(*guess) : headway::stuck;
  }

  /// Whether the group's wrong unit only scales up, as the reference would too, the rounding of the rest.
  bool only_drifts(const failing_set& group) {
    const std::optional<unit> anchor = followed_.first_wrong(group.probe->seen());
    if (!anchor || group.units.size() == 1) return false;
    const observation& rest = followed_.probe(without(group.units, *anchor)).seen();
    const auto is_rounding = [&](const judgement& j) { return !followed_.noise().is_exceeded_by_many(j); };
    if (std::ranges::all_of(rest.judgements, &judgement::identical) ||
        !std::ranges::all_of(rest.judgements, is_rounding))
      return false;
    record with_values(*rest.result.region);
    oracle_.answer(with_values);
    value_map held = with_values.seen().differing();
    held.merge(group.probe->seen().differing());
    const auto added = replay_.added_error(replay_.alone(*anchor), held);
    const bool rounds = added && (added->passed || is_rounding(*added));
    if (rounds)
      note_gain(context_.out.amplifier,
                {oracle_.units().members(*anchor).back(), largest_error(rest), largest_error(group.probe->seen())});
    return rounds;
  }

  search_context& context_;
  oracle& oracle_;
  const replayer& replay_;
  ledger& standings_;
  symptom& followed_;
  std::optional<reviewed_trace> latest_;
  account explained_ = account::unknown;
};

}  // namespace culprit::detail
