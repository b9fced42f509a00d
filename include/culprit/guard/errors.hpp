#pragma once

#include <culprit/search/report.hpp>
#include <exception>
#include <filesystem>
#include <memory>

namespace culprit {

/// A guarded compiler throws this to be called again. The text is the reason.
struct restart_compile : error {
  using error::error;
};

/// It throws this to leave a graph to the reference.
struct skip_graph : error {
  using error::error;
};

/// A guarded compile or run has failed.
struct guard_error : error {
  using error::error;
  std::filesystem::path folder;                   ///< the bundle; empty if none was saved
  std::shared_ptr<const culprit::report> report;  ///< null if there was no search
  std::exception_ptr cause;                       ///< what the compiler threw, if it did
};

/// The compiled graph differs from the reference, in its results or in their gradients.
struct accuracy_error : guard_error {
  using guard_error::guard_error;
};

}  // namespace culprit
