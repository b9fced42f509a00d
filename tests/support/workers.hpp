#pragma once

#include <culprit/isolate/detail/process.hpp>
#include <culprit/isolate/isolation.hpp>
#include <optional>

#include "support/calc.hpp"

namespace test {

/// Set first in `main`.
inline std::optional<culprit::workers<calc::graph, calc::floats>> workers;

struct ended {
  std::optional<int> status;  // nothing for a signal
  std::string log;
};

/// Runs this program again.
inline ended run_again(std::vector<std::string> words) {
  words.insert(words.begin(), "tests");
  culprit::detail::child_process child("/proc/self/exe", std::move(words));
  while (!child.has_ended()) child.wait_briefly();
  return {child.exit_status(), child.log()};
}

}  // namespace test
