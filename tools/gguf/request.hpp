#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/shell.hpp"

namespace gguf_tool {

/// The command line of `culprit-gguf`.
struct request {
  std::filesystem::path source;  ///< a model, or a reproducer
  std::string candidate;
  std::vector<std::string> libraries;
  std::string prompt =
      "The ferry leaves the north pier every forty minutes until dusk, and on Sundays it waits for the train from the "
      "coast, which is often late because of the works on the old bridge.";
  std::vector<std::int32_t> tokens;
  std::size_t decode = 2;
  bool has_no_flash_attention = false, checks_each_product = false;
  double threshold = 5e-4, timeout = 600;
  std::optional<std::size_t> max_probes;
  std::optional<double> max_seconds;
  std::optional<std::filesystem::path> json, html, dot, repro;
  bool verbose = false, quiet = false;
};

}  // namespace gguf_tool
