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
  std::string precision{};  ///< that a named runtime is asked to compute in
};

/// Where the workers keep their files: on shared storage, if the work folder is.
inline std::filesystem::path scratch_in(const std::filesystem::path& work_dir) {
  return work_dir.empty() ? work_dir : work_dir / "scratch";
}

/// The command line of `culprit-onnx find` or `check`.
struct find_request {
  std::vector<std::string> words;  ///< as it was typed
  std::filesystem::path model;
  std::optional<std::filesystem::path> second;  ///< what a tool made of the model
  std::string candidate;
  bool names_candidate = true, only_checks = false, anonymous = false;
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

  [[nodiscard]] std::chrono::duration<double> elapsed() const { return std::chrono::steady_clock::now() - started; }
  [[nodiscard]] bool has_time() const {
    return !is_interrupted() && !(max_seconds && elapsed().count() >= *max_seconds);
  }

  /// What a search has left. It leaves some of --max-seconds for the files that are written after it.
  [[nodiscard]] culprit::budget budget() const {
    culprit::budget out{.probes = max_probes, .cancelled = is_interrupted};
    if (max_seconds)
      out.time = std::chrono::duration<double>(*max_seconds * (fixed ? 0.6 : repro ? 0.9 : 1)) - elapsed();
    return out;
  }

  [[nodiscard]] worker_request for_reference() const {
    return {.timeout = worker.timeout, .custom_ops = worker.custom_ops, .precision = "float32"};
  }

  [[nodiscard]] std::filesystem::path scratch() const { return scratch_in(work_dir); }
};

/// The command line of `culprit-onnx run` or `versions`.
struct run_request {
  std::filesystem::path folder;
  std::optional<std::string> candidate, reference;
  std::optional<double> timeout;
  std::vector<std::string> custom_ops;
  std::filesystem::path work_dir;
};

/// Throws bad_input before the search, which may take hours. A named runtime tells the precision.
void complete(find_request& request);

/// The model's own file, and those of its external data.
std::set<std::filesystem::path> files_of_model(const std::filesystem::path& file);

class launcher;

/// In a worker process, it never returns.
std::shared_ptr<const launcher> serve_if_worker(int argc, char** argv);

int find(const launcher& runtimes, const find_request& request);
int bisect_versions(const launcher& runtimes, const run_request& request);
int run(const launcher& runtimes, const run_request& request);

}  // namespace tool
