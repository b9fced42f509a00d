#pragma once

#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <thread>

// What a bug report should say of the machine. No host name, user name or device serial.
namespace culprit::detail {

/// What follows the colon on the first line that starts with `key`.
inline std::string field_of(const std::filesystem::path& file, std::string_view key) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    const std::size_t value = line.find_first_not_of(": \t", line.find(':'));
    if (line.starts_with(key) && value != std::string::npos) return line.substr(value);
  }
  return {};
}

inline std::map<std::string, std::string> machine_facts() {
  std::map<std::string, std::string> out{
      {"compiler", __VERSION__},
      {"cpu", field_of("/proc/cpuinfo", "model name")},
      {"cpu features", field_of("/proc/cpuinfo", "flags") + field_of("/proc/cpuinfo", "Features")},
      {"cpu threads", std::to_string(std::thread::hardware_concurrency())},
      {"cuda driver", field_of("/proc/driver/nvidia/version", "NVRM version")}};
  if (utsname system{}; ::uname(&system) == 0)
    out["system"] = std::string(system.sysname) + ' ' + system.release + ' ' + system.machine;
  std::string& devices = out["cuda devices"];
  std::error_code absent;
  for (const auto& gpu : std::filesystem::directory_iterator("/proc/driver/nvidia/gpus", absent))
    devices.append(devices.empty() ? "" : ", ").append(field_of(gpu.path() / "information", "Model"));
  if (devices.empty()) devices = "none";
  std::erase_if(out, [](const auto& fact) { return fact.second.empty(); });
  return out;
}

/// Whole names and no prefixes, since anything else might hold a secret.
inline std::map<std::string, std::string> relevant_environment() {
  constexpr std::array allowed{"ATEN_CPU_CAPABILITY",
                               "CUBLAS_WORKSPACE_CONFIG",
                               "CUDA_LAUNCH_BLOCKING",
                               "CUDA_MODULE_LOADING",
                               "CUDA_VISIBLE_DEVICES",
                               "DNNL_MAX_CPU_ISA",
                               "GGML_VK_DISABLE_F16",
                               "GGML_VK_VISIBLE_DEVICES",
                               "MKL_CBWR",
                               "MKL_ENABLE_INSTRUCTIONS",
                               "MKL_NUM_THREADS",
                               "NVIDIA_TF32_OVERRIDE",
                               "OMP_NUM_THREADS",
                               "ONEDNN_DEFAULT_FPMATH_MODE",
                               "ONEDNN_MAX_CPU_ISA",
                               "OPENBLAS_CORETYPE",
                               "OPENBLAS_NUM_THREADS",
                               "OPENCV_CPU_DISABLE",
                               "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE"};
  std::map<std::string, std::string> out;
  for (const char* name : allowed) {
    if (const char* value = std::getenv(name)) out[name] = value;
  }
  return out;
}

}  // namespace culprit::detail
