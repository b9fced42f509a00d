#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tool {

enum exit_status : std::uint8_t { exit_clean = 0, exit_found = 1, exit_bad_input = 2, exit_unexplained = 3 };

/// How values are compared.
struct rule_request {
  std::optional<std::string> name;
  std::optional<double> rtol, atol, threshold;
};

/// The command line of `culprit-onnx find`.
struct find_request {
  std::filesystem::path model;
  std::string candidate;
  std::string reference = "ort-plain";
  std::optional<std::filesystem::path> inputs;
  std::vector<std::string> shapes;
  std::uint64_t seed = 0;

  std::string search = "adaptive";
  bool find_all = false;
  std::optional<std::string> start, end;
  std::vector<std::string> skip;
  rule_request rule;
  std::optional<std::size_t> max_probes;
  std::optional<double> max_seconds;

  std::optional<std::filesystem::path> json, fixed;
  bool verbose = false;
};

int find(const find_request& request);

void note(const std::string& text);

}  // namespace tool
