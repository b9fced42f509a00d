#pragma once

#include <culprit/probe/detail/numbers.hpp>
#include <culprit/probe/detail/odds.hpp>
#include <culprit/probe/detail/reference.hpp>
#include <culprit/search/report.hpp>

namespace culprit::detail {

/// Each gives the seconds of one run of a region.
struct racers {
  std::function<double()> reference, candidate;
};

/// Decides whether the candidate takes over `factor` times the reference's time. Noise only adds time, so a round takes
/// the best of a few runs of each, in turns. The rounds are then bets, whose winnings chance cannot raise beyond the
/// inverse of its own probability.
class race {
 public:
  enum class result : std::uint8_t { slow, quick, undecided };

  race() = default;

  /// `overhead` is taken off each time of the candidate.
  race(const racers& both, double factor, double overhead, double luck, const stopwatch& clock) {
    while (ending == result::undecided && rounds.runs() < thrift::timing_rounds) {
      clock.check();
      double theirs = infinity, own = infinity;
      for (std::size_t turn = 0; turn < 6; ++turn) {
        // Each goes first as often, and finds the caches as warm.
        const bool is_own = (turn + rounds.runs()) % 2 == 0;
        double& best = is_own ? own : theirs;
        best = (std::min)(best, is_own ? both.candidate() : both.reference());
      }
      reference = (std::min)(reference, theirs);
      candidate = (std::min)(candidate, own);
      rounds.add(own - overhead > factor * theirs);
      const bool is_best_slow = candidate - overhead > factor * reference;
      if (is_best_slow && winnings(rounds.failures, rounds.passes) > 1 / luck) ending = result::slow;
      if (!is_best_slow && winnings(rounds.passes, rounds.failures) > 1 / sound::luck_of_speed) ending = result::quick;
    }
  }

  [[nodiscard]] std::string text() const {
    if (!failure.empty()) return "it cannot be timed alone: " + failure;
    return "it takes " + brief(1e6 * candidate) + " us, " + brief(candidate / reference) +
           " times the reference's time";
  }

  result ending = result::undecided;
  run_counts rounds;  // a failure is a round that the candidate lost
  double reference = infinity, candidate = infinity;
  std::string failure;

 private:
  static double winnings(std::size_t won, std::size_t lost) {
    return std::pow(1.6, static_cast<double>(won)) * std::pow(0.4, static_cast<double>(lost));
  }
};

/// Adds what timing shows to a report whose values are clean. `regions` has each unit, and then the whole graph.
inline void judge_speed(report& r, const std::vector<region_ids>& regions,
                        const std::function<racers(std::size_t)>& compile, double factor, const budget& limits) try {
  const stopwatch clock(limits);
  const std::size_t count = regions.size() - 1;
  const auto run = [&](std::size_t i, double overhead) {
    r.ops_compiled += regions[i].ops.size();
    try {
      return race(compile(i), factor, overhead, sound::luck / static_cast<double>(regions.size()), clock);
    } catch (...) {
      race untimed;
      untimed.failure = current_failure().message;
      return untimed;
    }
  };
  const auto evidence = [&](std::size_t i, const race& seen) {
    return outcome{
        .kind = status::timeout, .region = std::make_shared<const region_ids>(regions[i]), .message = seen.text()};
  };
  std::vector<race> first;
  for (std::size_t i = 0; i < count; ++i) first.push_back(run(i, 0));
  // What the candidate adds to every region is the cost of a call, and no node's. The unit that shows it is the
  // control.
  const auto added = [](const race& seen) { return seen.failure.empty() ? seen.candidate - seen.reference : infinity; };
  const auto control = std::ranges::min_element(first, {}, added);
  const double overhead = std::ranges::count(first, "", &race::failure) > 1 ? (std::max)(0.0, added(*control)) : 0;
  for (std::size_t i = 0; i < count; ++i) {
    if (first[i].ending == race::result::quick) continue;
    // Compiled afresh, since where its memory happened to lie can slow one executable.
    const race again = run(i, overhead);
    const outcome seen = evidence(i, again);
    if (again.ending == race::result::undecided)
      r.doubts.push_back({regions[i].ops, seen,
                          seen.message + (again.failure.empty() ? ", which is too near the limit to tell" : "")});
    if (again.ending != race::result::slow) continue;
    r.culprits.push_back({.nodes = regions[i].ops, .evidence = seen, .minimal = true});
    r.culprits.back().proof = {
        {"rounds against the reference", seen.region, again.rounds.failures, again.rounds.passes}};
    if (count > 1)
      r.culprits.back().proof.push_back({"less the cost of a call, " + brief(1e6 * overhead) + " us", nullptr});
  }
  r.covered += "; each op and the whole graph take at most " + brief(factor) + " times the reference's time";
  if (!r.culprits.empty()) {
    r.verdict = verdict::found;
  } else if (!r.doubts.empty()) {
    std::tie(r.verdict, r.reason, r.obstacle) =
        std::tuple(verdict::unexplained, reason::unproved, "some ops were shown to be neither slow nor quick enough");
  } else if (const race whole = run(count, 0); whole.ending != race::result::quick) {
    std::tie(r.verdict, r.reason, r.whole) =
        std::tuple(verdict::unexplained, reason::not_located, evidence(count, whole));
  }
  if (!r) r.next = "profile the candidate there; `timed_region` makes a microbenchmark of a region";
} catch (const out_of_budget& stop) {
  std::tie(r.verdict, r.reason, r.stopped) = std::tuple(verdict::unexplained, reason::budget, stop.what());
}

}  // namespace culprit::detail
