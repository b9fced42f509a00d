#pragma once

#include <culprit/isolate/isolation.hpp>

#include "request.hpp"
#include "saved_graph.hpp"

namespace gguf_tool {

using backend = culprit::any_backend<ggml_cgraph, value>;

/// Throws bad_input for one that does not load.
void load_libraries(const std::vector<std::string>& libraries);

/// Throws bad_input, with the names that there are.
ggml_backend_dev_t device_named(const std::string& name);

/// The CPU's plain kernels, in this process.
backend cpu();
void set_cpu_threads(const llama_settings& settings);

/// What a worker needs to open the candidate, as text. `open_device` reads it, and loads the libraries.
std::string device_order(const request& asked, const std::string& device);
ggml_backend_dev_t open_device(std::istream& order);

culprit::isolation worker_limits(const request& asked);

enum class run_style : std::uint8_t {
  whole,    ///< as one graph, so that the device may fuse; the CPU takes what the device does not
  guarded,  ///< each op by itself between guard bytes
  alone,    ///< the same, but an op that the device does not take makes the run invalid
};

/// Runs regions on a device in a worker process, so that GGML_ABORT is a crash like any other.
class device_launcher {
 public:
  /// In a worker it never returns.
  device_launcher(int argc, char** argv);

  /// For regions of `saved`.
  [[nodiscard]] backend start(const request& asked, const saved_graph& saved, run_style style) const;

 private:
  std::shared_ptr<std::string> heading_ = std::make_shared<std::string>();  // of the next region: its graph and style
  culprit::workers<ggml_cgraph, value> workers_;
  mutable std::optional<backend> started_;
};

}  // namespace gguf_tool
