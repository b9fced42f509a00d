#pragma once

#include <culprit/isolate/isolation.hpp>

#include "request.hpp"
#include "saved_graph.hpp"

namespace gguf_tool {

using value = culprit::ggml::value;
using backend = culprit::any_backend<ggml_cgraph, value>;

/// Throws bad_input for one that does not load.
void load_libraries(const std::vector<std::string>& libraries);

/// Throws bad_input, with the names that there are.
ggml_backend_dev_t device_named(const std::string& name);

/// Whether the device would run any op of the graph, and not leave all to the CPU.
bool has_work_for(ggml_backend_dev_t device, const saved_graph& saved);

/// The CPU, in this process.
backend cpu();

/// The same for one graph. It makes each run of all the ops once, since two searches and the judge ask for them.
backend remembering_cpu();

/// Runs devices in worker processes, so that GGML_ABORT is a crash like any other.
class device_launcher {
 public:
  /// In a worker it never returns.
  device_launcher(int argc, char** argv);

  /// For regions of `saved`, which must outlive it.
  [[nodiscard]] backend start(const request& asked, const saved_graph& saved, bool checks_memory) const;

 private:
  std::shared_ptr<std::filesystem::path> folder_ = std::make_shared<std::filesystem::path>();  // of the graph in use
  culprit::workers<ggml_cgraph, value> workers_;
  mutable std::map<bool, backend> started_;
};

}  // namespace gguf_tool
