#pragma once

#include <culprit/probe/options.hpp>
#include <filesystem>
#include <optional>
#include <string>

namespace culprit::detail {

/// What a generated reproducer was asked to do. What is unset follows the bundle.
struct reproducer_request {
  std::optional<int> exit_at_once;  // after --help, or bad usage
  std::string command;
  std::filesystem::path bundle;
  std::optional<std::string> reference, candidate;
  std::optional<bool> accuracy, skip_export_error;
  bool ignore_non_fp = false;
  bool isolate = true;
  std::optional<double> timeout;
  failure_filter filter;

  std::optional<std::size_t> max_granularity;
  bool skip_sanity = false;
  bool offload_to_disk = false;
  bool stable_output = false;
  std::filesystem::path save_dir;
};

/// `source` is the reproducer's __FILE__, which lies in its bundle.
CULPRIT_LINKAGE reproducer_request parse_reproducer_request(int argc, const char* const* argv,
                                                            const std::filesystem::path& source);

CULPRIT_LINKAGE failure_filter filter_containing(const std::string& text);

}  // namespace culprit::detail

#ifndef CULPRIT_COMPILED
#include <culprit/repro/detail/command_line.ipp>
#endif
