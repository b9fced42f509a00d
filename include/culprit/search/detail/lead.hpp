#pragma once

#include <culprit/search/detail/replayer.hpp>
#include <culprit/search/detail/symptom.hpp>

namespace culprit::detail {

/// What is known of a failure, and so which locators can take it up.
enum class clue : std::uint8_t {
  error,           // or a crash or a hang, where a probe tells one bit
  wrong_in_trace,  // the suspect was wrong in a trace of the scope, and is right alone
  quiet_in_trace,  // it was within the tolerance there, but far above rounding, and the outputs were wrong
  hidden,          // a wrong value that a trace does not show
};

/// All that a locator is given.
struct lead {
  clue kind;
  const symptom& followed;
  const replayer& replay;
  const unit_list& scope;  // sorted, and thought to show the failure
  unit suspect = 0;
  std::string message{};
  /// Is offered each failure of another kind. If it takes one, that is the guess: the error may be only its victim's.
  std::function<bool(const record&)> turns_to = [](const record&) { return false; };
};

}  // namespace culprit::detail
