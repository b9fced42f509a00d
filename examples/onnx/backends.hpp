#pragma once

#include <culprit/adapt/onnx/model.hpp>
#include <culprit/adapt/onnx/value.hpp>
#include <culprit/backend/samples.hpp>
#include <culprit/isolate/detail/temporary_folder.hpp>
#include <culprit/isolate/isolation.hpp>
#include <string>
#include <vector>

#include "request.hpp"

namespace tool {

using culprit::onnx::model;
using culprit::onnx::value;
using backend = culprit::any_backend<model, value>;
using batch = culprit::samples<value>;
using batch_backend = culprit::any_backend<model, batch>;

inline bool is_command(const std::string& name) { return name.starts_with("cmd:") || name.starts_with("serve:"); }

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
  mutable std::map<std::string, culprit::detail::temporary_folder> shelves_;  // for the weights of each command
};

/// A text that changes when the backend does.
std::string version_of(const std::string& name);

/// Throws harness_error if the backend fails on a model of one Relu.
void check_not_broken(const backend& candidate);

}  // namespace tool
