#pragma once

#include "backends/table.hpp"

// The runtimes that run behind culprit's own Python runner.
namespace tool {

inline constexpr std::array named_runtimes{"ort", "ort-plain", "openvino", "opencv",   "tvm",           "iree",
                                           "mnn", "ncnn",      "tract",    "tensorrt", "onnx-reference"};

/// "ort:CUDA==1.24.2" without its version, and without its device too.
inline std::string without_version(const std::string& name) { return name.substr(0, name.find("==")); }
inline std::string family_of(const std::string& name) { return name.substr(0, name.find_first_of(":=")); }

/// What a runner tells of itself.
struct runtime_facts {
  std::vector<std::string> command;
  std::string version, precision;
  std::vector<std::string> optimizations;
  bool takes_symbols = true;
};

/// With a version in the name, that release is installed first. Throws bad_input if it cannot run here.
const runtime_facts& facts_of(const std::string& name, const std::string& precision);

/// The published versions, from the oldest.
std::vector<std::string> releases_of(const std::string& name);

backend make_named(const backend_setup& setup);
std::string version_of_named(const std::string& name);

/// For a reproducer to hold.
std::string runner_text();

/// `culprit-onnx backends`.
void list_backends();

}  // namespace tool
