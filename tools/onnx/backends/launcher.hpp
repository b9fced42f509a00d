#pragma once

#include <culprit/backend/samples.hpp>
#include <culprit/isolate/isolation.hpp>
#include <string>

#include "backends/table.hpp"
#include "request.hpp"

namespace tool {

using batch = culprit::samples<value>;
using batch_backend = culprit::any_backend<model, batch>;

/// Runs backends, each in worker processes of its own.
class launcher {
 public:
  launcher(int argc, char** argv);

  /// Throws bad_input for an unknown name.
  [[nodiscard]] backend start(const std::string& name, const worker_request& limits,
                              const std::filesystem::path& scratch = {}) const;
  [[nodiscard]] batch_backend start_on_samples(std::size_t count, const std::string& name, const worker_request& limits,
                                               const std::filesystem::path& scratch) const;

 private:
  culprit::workers<model, batch> workers_;
  mutable std::map<std::string, std::shared_ptr<const std::filesystem::path>>
      shelves_;  // for the weights of each command
};

/// Throws harness_error if the backend fails on a model of one Relu.
void check_not_broken(const backend& candidate);

}  // namespace tool
