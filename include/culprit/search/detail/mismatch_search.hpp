#pragma once

#include <culprit/search/detail/amplifier.hpp>
#include <culprit/search/detail/locate_hidden.hpp>
#include <culprit/search/detail/locate_partners.hpp>
#include <culprit/search/detail/search_context.hpp>
#include <culprit/search/detail/trace.hpp>
#include <map>
#include <optional>

namespace culprit::detail {

/// What the culprits so far say about the first run of the whole graph.
enum class account : std::uint8_t { complete, unknown, contradicted };

/// Explains wrong values: by a trace if that shows them, and otherwise as a fault that exposing hides.
class mismatch_search {
 public:
  explicit mismatch_search(search_context& context)
      : context_(context),
        oracle_(context.runs),
        replay_(context.replay),
        standings_(context.standings),
        w_(context.mismatch) {}

  /// Requires: `scope` is thought to give a wrong value.
  void explain(const unit_list& scope) {
    const std::size_t before = standings_.healed_count();
    const auto stuck = [&] { return standings_.healed_count() == before && context_.out.obstacle.empty(); };
    drifts = false;
    trace_patiently(scope, stuck);
    if (before == 0 && !stuck()) explained = account_for(traced_outputs());
    if (!stuck()) return;

    const bool trace_fails = ends_wrong();
    if (trace_fails) explain_amplified();
    const bool same_failure = trace_fails && (before > 0 || account_for(traced_outputs()) != account::contradicted);
    while (!same_failure && stuck() && explain_hidden(scope)) {
    }
    drifts = (drifts || trace_fails) && stuck() && !unconfirmed;
  }

  /// Convicts a group that only fails as one, unless it does no harm or only rounds. True if it was harmless.
  bool take_group(const failing_set& guess, bool is_known_to_harm = false) {
    // A proof takes several probes for each unit, which would be wasted on rounding.
    if (only_drifts(guess)) return false;
    const examination result = context_.examine(w_, guess);
    const auto* examined = std::get_if<0>(&result);
    const failing_set& group = examined != nullptr ? (*examined)->set : std::get<objection>(result).set;
    if (group.units != guess.units && only_drifts(group)) return false;
    const value_map wrong = group.probe->seen().differing();
    if (!is_known_to_harm && !replay_.is_harmful(wrong)) {
      standings_.excuse(w_.first_wrong(group.probe->seen()).value_or(group.units.back()), group.result().score);
      return true;
    }
    if (standings_.healed_count() == 0) explained = account_for(replay_.carry(wrong));
    context_.enter(w_, result, status::mismatch);
    return false;
  }

  std::optional<trace> latest;
  account explained = account::unknown;
  bool unconfirmed = false;  // a suspect of that trace could not be made to fail again
  bool drifts = false;       // it failed, and no node stood out

 private:
  /// On an unsteady candidate, until the failure has come so often without a trace showing it that exposing must hide
  /// it.
  void trace_patiently(const unit_list& scope, const auto& stuck) {
    const auto shows_something = [&] {
      explain_by_trace(scope);
      return !stuck() || !latest->seen.ran() || unconfirmed || ends_wrong();
    };
    if (shows_something() || !oracle_.is_unsteady) return;
    const record& known = w_.probe(scope);
    if (known.result().failed())
      contrast(known.counts(), 1, 0.005, [&] { return w_.fails_again(known); }, shows_something);
  }

  [[nodiscard]] bool ends_wrong() const {
    if (!latest->seen.ran()) return false;
    const std::vector<value_id> ends = sinks(oracle_.graph(), latest->seen.result.region->ops);
    return !replay_
                .judge(latest->seen.result.region->ops, ends, oracle_.reference().gather(ends),
                       oracle_.reference().gather(ends, latest->differing))
                .passed;
  }

  [[nodiscard]] std::vector<any_value> traced_outputs() const {
    return oracle_.reference().gather(replay_.outputs(), latest->differing);
  }

  /// Whether `predicted` are the outputs that the whole graph gave.
  account account_for(const std::optional<std::vector<any_value>>& predicted) {
    const observation& whole = oracle_.probe_whole().seen();
    if (!predicted || !whole.ran() || oracle_.reference().depends_on_exposure()) return account::unknown;
    const std::vector<any_value> given = oracle_.reference().gather(replay_.outputs(), whole.differing());
    if (!replay_.judge(oracle_.graph().ops(), replay_.outputs(), *predicted, given).passed)
      return account::contradicted;
    const bool masked = ranges::any_of(whole.judgements, [](const judgement& j) { return j.has_nonfinite; });
    return masked || deferred_ ? account::unknown : account::complete;
  }

  void explain_by_trace(const unit_list& scope) {
    oracle_.enter("tracing");
    oracle_.narrow_to(oracle_.units().ops(scope).size());
    const trace& t = latest.emplace(run_trace(oracle_, replay_, scope));
    w_.check_revision();
    if (!t.seen.ran()) standings_.note_other(t.seen.result);
    if (t.is_refused) w_.cuts().note_refusal(*t.seen.result.region);
    if (context_.out.error_path.empty()) context_.out.error_path = t.path;
    context_.noise.level = std::max(context_.noise.level, t.noise_level(false));
    context_.noise.coarse_level = std::max(context_.noise.coarse_level, t.noise_level(true));
    deferred_ = unconfirmed = false;
    std::vector<trace::entry> wrong = t.entries, right_alone;
    std::erase_if(wrong,
                  [&](const trace::entry& e) { return e.added.passed || !w_.noise().is_exceeded_by_one(e.added); });
    unit_list pinned;
    for (const trace::entry& e : wrong) pinned.push_back(e.where);
    oracle_.log.pin(t.run, pinned);

    oracle_.enter("confirming");
    const std::size_t before = standings_.healed_count();
    excuse_harmless(wrong);
    for (std::size_t at = 0; at < wrong.size(); ++at) {
      if (!standings_.is_open(wrong[at].where)) continue;
      oracle_.narrow_to(wrong.size() - at);
      w_.look_ahead(wrong.size() - at, [&](std::size_t i) { return unit_list{wrong[at + i].where}; });
      if (!convict_alone(wrong[at].where, oracle_.probe(oracle_.key_of({wrong[at].where}))))
        right_alone.push_back(wrong[at]);
    }
    for (const trace::entry& e : right_alone) {
      if (!standings_.is_open(e.where)) continue;
      // It may be wrong only on the bad values that it was handed; the next round will tell.
      if (e.tainted && standings_.healed_count() > before) {
        deferred_ = true;
      } else if (!convict_if_flaky(e.where) && !convict_with_partners(e.where)) {
        unconfirmed = true;
      }
    }
  }

  /// Carrying an error to the outputs runs much of the graph. So where many units with the same ops are
  /// wrong, the first that does harm stands for the rest.
  void excuse_harmless(std::vector<trace::entry>& wrong) {
    constexpr std::size_t few = 4;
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
    for (const trace::entry& e : wrong) {
      kind& alike = kind_of(e.where);
      if ((alike.harms && alike.count > few) || is_harmful(oracle_, replay_, *latest, e.where)) {
        alike.harms = true;
        harmful.push_back(e);
      } else {
        standings_.excuse(e.where, e.added.error);
      }
    }
    wrong = std::move(harmful);
  }

  /// A unit that a trace has shown wrong may throw once it is cut out. That counts as failing alone.
  bool convict_alone(unit u, const record& known) {
    w_.check_revision();
    const auto is_wrong = [&](const judgement& j) { return !j.passed && w_.noise().is_exceeded_by_one(j); };
    if (!known.result().failed() || (known.seen().ran() && !ranges::any_of(known.seen().judgements, is_wrong)))
      return false;
    const symptom shown = w_.following(known.main().symptom);
    context_.enter(shown, context_.examine(shown, {{u}, &known}), status::mismatch);
    return true;
  }

  /// A flaky node is likelier than a pair, so it is tried again first.
  bool convict_if_flaky(unit u) {
    const record& alone = oracle_.probe(oracle_.key_of({u}), oracle_.flaky_passes);
    if (oracle_.is_unsteady && alone.result().passed()) {
      contrast(
          {1, 0}, alone.counts().passes, 0.002, [&] { return goes_wrong_once(w_, replay_, latest->scope, u); },
          [&] { return w_.fails_again(alone); });
    }
    // The first failure after some passes is news to the oracle, but puts nothing that was done here in doubt.
    if (alone.result().failed()) w_.start_afresh();
    return convict_alone(u, alone);
  }

  bool convict_with_partners(unit u) {
    if (const auto guess = locate_partners(w_, replay_, standings_.on_candidate(), u))
      context_.enter(w_, context_.examine(w_, *guess), status::mismatch);
    return !standings_.is_open(u);
  }

  /// An error far above rounding can stay within the tolerance until later nodes scale it up.
  void explain_amplified() {
    std::vector<trace::entry> quiet = latest->entries;
    std::erase_if(quiet,
                  [&](const trace::entry& e) { return !e.added.passed || !w_.noise().is_exceeded_by_many(e.added); });
    sort_by(quiet, [](const trace::entry& e) { return -e.added.error; });
    quiet.resize(std::min<std::size_t>(quiet.size(), 8));
    for (const trace::entry& e : quiet) {
      if (!is_harmful(oracle_, replay_, *latest, e.where)) continue;
      const std::vector<bool> reached = oracle_.units().downstream({&e.where, 1});
      unit_list path = standings_.suspects();
      std::erase_if(path, [&](unit u) { return !reached[u]; });
      const auto prefix = path.empty() ? std::nullopt : shortest_prefix(w_, path, 0);
      const auto guess = prefix ? narrow_back(w_, *prefix) : std::nullopt;
      if (!guess) continue;
      context_.enter(w_, context_.examine(w_, *guess), status::mismatch);
      return;
    }
  }

  /// True if it cleared a group as harmless, so that another look may find the real one.
  bool explain_hidden(unit_list scope) {
    oracle_.enter("looking for a fusion");
    std::erase_if(scope, [&](unit u) { return !standings_.is_suspect(u); });
    const auto guess = scope.empty() ? std::nullopt : locate_hidden(w_, replay_, scope);
    return guess && take_group(*guess);
  }

  /// Whether the group's wrong unit only scales up, as the reference would too, the rounding of the rest.
  bool only_drifts(const failing_set& group) {
    const std::optional<unit> anchor = w_.first_wrong(group.probe->seen());
    if (!anchor || group.units.size() == 1) return false;
    const observation& rest = w_.probe(without(group.units, *anchor)).seen();
    const auto is_rounding = [&](const judgement& j) { return !w_.noise().is_exceeded_by_many(j); };
    if (std::ranges::all_of(rest.judgements, &judgement::identical) ||
        !std::ranges::all_of(rest.judgements, is_rounding))
      return false;
    record with_values(*rest.result.region);
    oracle_.answer(with_values);
    value_map held = with_values.seen().differing();
    held.merge(group.probe->seen().differing());
    const auto added = replay_.added_error(replay_.alone(*anchor), held);
    const bool rounds = added && (added->passed || is_rounding(*added));
    drifts = drifts || rounds;
    if (rounds)
      note_gain(context_.out.amplifier,
                {oracle_.units().members(*anchor).back(), largest_error(rest), largest_error(group.probe->seen())});
    return rounds;
  }

  search_context& context_;
  oracle& oracle_;
  const replayer& replay_;
  ledger& standings_;
  symptom& w_;
  bool deferred_ = false;  // a suspect of the latest trace waits for the next round
};

}  // namespace culprit::detail
