#pragma once

#include <cstdint>
#include <culprit/probe/options.hpp>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/shell.hpp"

namespace tool {

/// How values are compared.
struct rule_request {
  std::optional<std::string> name;
  std::optional<double> rtol, atol, threshold;
};

/// What a runtime may use.
struct worker_request {
  double timeout = 600;
  std::size_t memory_cap = 0;
  bool keeps_freed_memory = false;
  std::vector<std::string> custom_ops{};
};

/// Where the workers keep their files: on shared storage, if the work folder is.
inline std::filesystem::path scratch_in(const std::filesystem::path& work_dir) {
  return work_dir.empty() ? work_dir : work_dir / "scratch";
}

/// The command line of `culprit-onnx find`.
struct find_request {
  std::vector<std::string> words;  ///< as it was typed
  std::filesystem::path model;
  std::optional<std::filesystem::path> second;  ///< what a tool made of the model
  std::string candidate;
  std::string reference = "ort-plain";
  std::vector<std::filesystem::path> inputs;
  std::vector<std::string> shapes;
  std::optional<std::string> signature;
  std::uint64_t seed = 0;

  std::string search = "adaptive";
  bool find_all = false;
  std::optional<std::string> start, end;
  std::vector<std::string> skip;
  rule_request rule;
  std::optional<std::string> precision;
  bool fixed_sizes = false;
  std::optional<std::size_t> max_probes;
  std::optional<double> max_seconds;

  std::optional<std::string> check_str, check_regex;
  std::optional<double> similarity;

  worker_request worker;
  std::size_t jobs = 1;
  std::size_t memory_limit = 0;
  std::filesystem::path work_dir;

  std::optional<std::filesystem::path> json, html, dot, fixed, repro;
  bool verbose = false, quiet = false;
  std::chrono::steady_clock::time_point started = std::chrono::steady_clock::now();

  /// What is left of --max-seconds, and --max-probes.
  [[nodiscard]] culprit::budget budget() const {
    culprit::budget out{.probes = max_probes, .cancelled = is_interrupted};
    if (max_seconds)
      out.time = std::chrono::duration<double>(*max_seconds) - (std::chrono::steady_clock::now() - started);
    return out;
  }

  [[nodiscard]] std::filesystem::path scratch() const { return scratch_in(work_dir); }
};

/// The command line of `culprit-onnx run`.
struct run_request {
  std::filesystem::path folder;
  std::optional<std::string> candidate, reference;
  std::optional<double> timeout;
  std::vector<std::string> custom_ops;
  std::filesystem::path work_dir;
};

/// Throws bad_input before the search, which may take hours.
void check_request(const find_request& request);

/// The model's own file, and those of its external data.
std::set<std::filesystem::path> files_of_model(const std::filesystem::path& file);

class launcher;

/// In a worker process, it never returns.
std::shared_ptr<const launcher> serve_if_worker(int argc, char** argv);

int find(const launcher& runtimes, const find_request& request);
int find_between(const launcher& runtimes, const find_request& request);
int run(const launcher& runtimes, const run_request& request);

}  // namespace tool
