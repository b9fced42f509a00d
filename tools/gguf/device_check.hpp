#pragma once

#include "live.hpp"
#include "step_check.hpp"

namespace gguf_tool {

/// The candidate against the CPU's plain kernels, on one file with one set of flags.
struct device_verdict {
  culprit::report report;
  llama_settings settings;          ///< with -fa as llama.cpp chose it
  std::vector<llama_token> tokens;  ///< the prompt, and what was decoded after it
  /// The last step that was saved, and its check.
  std::shared_ptr<const std::filesystem::path> scratch{};
  std::unique_ptr<const saved_graph> step{};
  std::unique_ptr<const step_check> check{};
};

/// Runs llama.cpp on both sides in step, checks some steps op by op, and searches the first that fails.
device_verdict check_device(const launchers& workers, const request& asked, rounding_book& rounding, effort& spent);

/// A report without a search.
culprit::report unexplained(std::shared_ptr<const culprit::graph_index> graph, const budget_ended& end);

}  // namespace gguf_tool
