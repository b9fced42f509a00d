#pragma once

#include <array>
#include <culprit/compare/comparison.hpp>
#include <culprit/error.hpp>
#include <culprit/graph/region.hpp>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace culprit {

enum class status : std::uint8_t {
  pass,
  mismatch,  ///< the comparison refused a value
  error,     ///< the candidate threw
  crash,
  timeout,
  invalid,  ///< the reference cannot run the region either, or the candidate does not claim to
};

constexpr std::string_view to_string(status s) {
  constexpr std::array<std::string_view, 6> names{"pass", "mismatch", "error", "crash", "timeout", "invalid"};
  return names[static_cast<std::size_t>(s)];
}

/// A backend's error with a log, such as the end of a process's stderr. Only the message counts
/// towards the failure's signature.
struct backend_error : error {
  explicit backend_error(const std::string& message, std::string details = {})
      : error(message), log(std::move(details)) {}

  std::string log;
};

/// A backend that runs its work in another process throws these when that process dies or hangs.
struct backend_crash : backend_error {
  using backend_error::backend_error;
};
struct backend_timeout : backend_error {
  using backend_error::backend_error;
};

/// Says whether a failure is the one that is wanted, from its text and from the first failure's.
/// <culprit/judge/same_failure.hpp> has the usual ones.
using failure_filter = std::function<bool(std::string_view first, std::string_view text)>;

/// How one probe went.
struct outcome {
  status kind = status::pass;
  std::shared_ptr<const region_ids> region{};      ///< null for a list that the exclusion function emptied
  double score = 0;                                ///< the largest of the compared values' scores
  std::vector<value_id> wrong{};                   ///< the values that the comparison refused
  std::shared_ptr<const comparison> difference{};  ///< of the first of those, if the comparison gave figures
  std::string message{};                           ///< what was thrown
  std::string log{};                               ///< what came with it, such as the end of stderr
  std::string signature{};                         ///< equal for two failures that are the same one

  bool unwanted = false;  ///< a failure that `options::same_failure` turned down

  [[nodiscard]] bool passed() const { return kind == status::pass; }
  /// An invalid probe neither passes nor fails.
  [[nodiscard]] bool failed() const { return kind != status::pass && kind != status::invalid; }
};

namespace detail {

/// The message of an error that a wrong result hides. So it is no sign of a bad cut that the whole graph lacks it.
inline constexpr std::string_view wrong_gradient_message = "a gradient is wrong";

/// The outcome of the exception that is being handled. One that is no backend's goes on its way.
inline outcome current_failure() {
  outcome out;
  out.kind = status::error;
  try {
    throw;
  } catch (const harness_error&) {
    throw;
  } catch (const backend_crash& failure) {
    out.kind = status::crash;
    out.log = failure.log;
  } catch (const backend_timeout& failure) {
    out.kind = status::timeout;
    out.log = failure.log;
  } catch (const backend_error& failure) {
    out.log = failure.log;
  } catch (const unsupported&) {
    out.kind = status::invalid;
  } catch (...) {
    out.kind = status::error;
  }
  out.message = current_message();
  return out;
}

/// The reverse, for an outcome that comes from another process or from a file.
[[noreturn]] inline void throw_failure(const outcome& failure) {
  if (failure.kind == status::invalid) throw unsupported(failure.message);
  if (failure.kind == status::crash) throw backend_crash(failure.message, failure.log);
  if (failure.kind == status::timeout) throw backend_timeout(failure.message, failure.log);
  throw backend_error(failure.message, failure.log);
}

inline void add_mismatch(outcome& out, value_id v, comparison figures) {
  if (out.wrong.empty() && !figures.passed) out.difference = std::make_shared<const comparison>(std::move(figures));
  out.wrong.push_back(v);
  out.kind = status::mismatch;
  out.signature = to_string(status::mismatch);
}

/// The line of a crash's log after which the stack follows.
inline constexpr std::string_view stack_heading = "the stack, innermost first:";

/// What a filter of failures looks at. Unlike crashes share most of a stack, so that is left out.
inline std::string failure_text(const outcome& failure) {
  std::string log = failure.log.substr(0, failure.log.rfind(stack_heading));
  if (log.size() < failure.log.size() && !log.empty()) log.pop_back();
  return log.empty() ? failure.message : failure.message + '\n' + log;
}

}  // namespace detail

/// One line of a search's log.
struct step {
  std::size_t number = 0;  ///< from 1
  std::string policy;
  outcome result;
  std::string conclusion;
};

}  // namespace culprit
