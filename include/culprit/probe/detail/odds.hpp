#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <culprit/probe/detail/numbers.hpp>

// The arithmetic of faults that show only now and then.
namespace culprit::detail {

struct run_counts {
  std::size_t failures = 0, passes = 0;

  [[nodiscard]] std::size_t runs() const { return failures + passes; }
  [[nodiscard]] double rate() const { return static_cast<double>(failures) / static_cast<double>(runs()); }
  void add(bool failed) { ++(failed ? failures : passes); }
};

/// If two regions failed at the same rate, the chance that the other's `passes` runs hold none of the failures.
inline double luck_of(run_counts failing, std::size_t passes) {
  double luck = 1;
  for (std::size_t i = 0; i < failing.failures; ++i)
    luck *= static_cast<double>(failing.runs() - i) / static_cast<double>(failing.runs() + passes - i);
  return luck;
}

/// The passes in a row that leave a fault of this rate a chance of 1 in 100 to be there unseen.
inline std::size_t passes_to_rule_out(run_counts seen) {
  if (seen.failures == 0 || seen.passes == 0) return 1;
  return static_cast<std::size_t>(std::ceil(std::log(0.01) / std::log(1 - seen.rate())));
}

enum class contrast_result : std::uint8_t { both_fail, only_known_fails, undecided };

/// Asks whether a second region has a fault that a known one shows now and then. It runs the two in turn until
/// the second fails, or until its passes are luck with a chance below `bound`. Each function makes one run, and
/// says whether it failed.
contrast_result contrast(run_counts known, std::size_t passes, double bound, const auto& known_fails,
                         const auto& other_fails) {
  // Three runs of the second for each of the first need the fewest failures for their cost.
  constexpr std::size_t ratio = 3, most_without_failure = 120, most = 1000;
  for (std::size_t run = 0, quiet = 0; luck_of(known, passes) >= bound; ++run) {
    if (run == most || ++quiet > most_without_failure) return contrast_result::undecided;
    if (passes < ratio * std::max<std::size_t>(known.runs(), 1)) {
      if (other_fails()) return contrast_result::both_fail;
      ++passes;
    } else {
      const bool failed = known_fails();
      known.add(failed);
      if (failed) quiet = 0;
    }
  }
  return contrast_result::only_known_fails;
}

}  // namespace culprit::detail
