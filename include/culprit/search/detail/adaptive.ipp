#pragma once

#include <culprit/search/adaptive.hpp>
#include <culprit/search/detail/adaptive_driver.hpp>

void culprit::search::adaptive::operator()(prober& p, findings& out) const {
  if (flaky_passes == 0) throw bad_input("flaky_passes is 0; expected at least 1");
  detail::prober_state::of(p).runs.flaky_passes = flaky_passes;
  detail::prober_state::of(p).runs.takes_runs_as_they_come = false;
  detail::prober_state::of(p).runs.judges_inner_values = true;
  detail::adaptive_driver(p, out, detail::checked_tolerance(rounding, "rounding")).run();
}
