#pragma once

#include <chrono>
#include <culprit/isolate/framework.hpp>
#include <culprit/store/detail/packed.hpp>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace culprit {

/// What a backend in a worker process may use.
struct isolation {
  std::optional<std::chrono::duration<double>> timeout{};  ///< for one compile and run
  std::size_t memory_cap = 0;                              ///< resident bytes, with those of its children; 0 for no cap
  std::filesystem::path scratch{};    ///< where its files go, and its TMPDIR; by default the system's
  std::function<bool()> cancelled{};  ///< asked while it runs; ends the search as a budget does
  bool proves_afresh = false;         ///< a culprit must also fail in a worker that has run nothing else
};

namespace detail {

/// One request to a worker.
struct worker_job {
  std::string backend;
  std::vector<std::string> passes_off{};
  text_map settings{};
  std::size_t outputs = 0;
  std::vector<packed> inputs{};
};

/// What a worker does, in the user's types.
struct worker_service {
  std::function<std::vector<std::string>(const std::string& backend)> passes;
  /// Loads all that a job needs, and gives the part of it that is on trial.
  std::function<std::function<std::vector<packed>()>(worker_job, const std::filesystem::path& region)> prepare;
};

}  // namespace detail
}  // namespace culprit
