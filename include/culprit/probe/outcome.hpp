#pragma once

#include <array>
#include <culprit/compare/comparison.hpp>
#include <culprit/error.hpp>
#include <culprit/graph/region.hpp>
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

/// A backend that runs its work in another process throws these when that process dies or hangs.
struct backend_crash : error {
  using error::error;
};
struct backend_timeout : error {
  using error::error;
};

/// How one probe went.
struct outcome {
  status kind = status::pass;
  std::shared_ptr<const region_ids> region;      ///< null for a list that the exclusion function emptied
  double score = 0;                              ///< the largest of the compared values' scores
  std::vector<value_id> wrong;                   ///< the values that the comparison refused
  std::shared_ptr<const comparison> difference;  ///< of the first of those, if the comparison gave figures
  std::string message;                           ///< what was thrown
  std::string signature;                         ///< equal for two failures that are the same one

  [[nodiscard]] bool passed() const { return kind == status::pass; }
  /// An invalid probe neither passes nor fails.
  [[nodiscard]] bool failed() const { return kind != status::pass && kind != status::invalid; }
};

/// One line of a search's log.
struct step {
  std::size_t number = 0;  ///< from 1
  std::string policy;
  outcome result;
  std::string conclusion;
};

}  // namespace culprit
