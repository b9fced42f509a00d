#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/shell.hpp"

namespace gguf_tool {

/// llama.cpp's flags by their short names, such as "-fa". Any other key stands in for that metadata of the model.
using llama_settings = std::map<std::string, std::string>;

/// The most tokens in one step.
inline std::size_t step_width(const llama_settings& settings) {
  return std::min(std::stoul(settings.at("-b")), std::stoul(settings.at("-ub")));
}

/// The command line of `culprit-gguf`.
struct request {
  std::filesystem::path source;                  ///< the model on trial, or a reproducer
  std::optional<std::filesystem::path> trusted;  ///< the first of two files
  std::string candidate;
  std::vector<std::string> libraries;
  llama_settings settings, reference_settings;  ///< the latter are only those that --reference-flags gives
  std::string prompt =
      "The ferry leaves the north pier every forty minutes until dusk, and on Sundays it waits for the train from the "
      "coast, which is often late because of the works on the old bridge.";
  std::vector<std::int32_t> tokens;
  std::size_t decode = 2;
  std::optional<std::size_t> position;
  bool checks_each_step = false;
  double threshold = 5e-4, timeout = 600;
  std::optional<std::size_t> max_probes;
  std::optional<double> max_seconds;
  std::optional<std::filesystem::path> json, html, dot, repro;
  bool verbose = false, quiet = false;

  [[nodiscard]] bool has_two_sides() const { return trusted || !reference_settings.empty(); }

  /// The reference has the candidate's settings wherever it was given none of its own.
  [[nodiscard]] llama_settings reference_beside(const llama_settings& of_candidate) const {
    llama_settings out = reference_settings;
    out.insert(of_candidate.begin(), of_candidate.end());
    return out;
  }
};

}  // namespace gguf_tool
