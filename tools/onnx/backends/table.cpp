#include "backends/table.hpp"

#include <culprit/adapt/onnx/command.hpp>
#include <culprit/adapt/onnx/ort_fp16.hpp>
#include <regex>

#ifndef CULPRIT_WITHOUT_OPENCV
#include <culprit/adapt/onnx/opencv.hpp>
#endif

#include "backends/named.hpp"
#include "common/text.hpp"

namespace tool {
namespace {

namespace fs = std::filesystem;

std::string ort_version(const std::string&) { return Ort::GetVersionString(); }

culprit::onnx::command command_in(const backend_setup& setup) {
  return {culprit::onnx::command::parse(setup.name.substr(setup.name.find(':') + 1)).words, setup.weights_folder};
}

std::string program_version(const std::string& name) {
  // Programs and scripts only: another file in the command may be a log.
  std::ostringstream contents;
  for (const fs::path file : command_in({name}).words) {
    std::error_code absent;
    const fs::file_status status = fs::status(file, absent);
    const bool is_program = (status.permissions() & fs::perms::owner_exec) != fs::perms::none ||
                            file.extension() == ".py" || file.extension() == ".sh";
    if (fs::is_regular_file(status) && is_program) contents << std::ifstream(file, std::ios::binary).rdbuf();
  }
  return "a program with the hash " + std::to_string(std::hash<std::string>()(contents.str()));
}

constexpr std::array backends{
    backend_kind{.name = "ort",
                 .make = [](const auto& s) -> backend { return culprit::onnx::ort{.custom_ops = s.custom_ops}; },
                 .version = ort_version,
                 .is_onnxruntime = true},
    backend_kind{.name = "ort-plain",
                 .make = [](const auto& s) -> backend {
                   return culprit::onnx::ort{.optimize = false, .custom_ops = s.custom_ops};
                 },
                 .version = ort_version,
                 .is_onnxruntime = true},
    backend_kind{.name = "ort-fp16",
                 .make = [](const auto& s) -> backend { return culprit::onnx::ort_fp16(s.custom_ops); },
                 .version = ort_version,
                 .is_onnxruntime = true,
                 .rounds_to_half = true},

#ifndef CULPRIT_WITHOUT_OPENCV
    backend_kind{"opencv", [](const auto&) -> backend { return culprit::onnx::opencv{}; },
                 [](const auto&) { return cv::getVersionString(); }, "opencv"},
#endif
    backend_kind{"cmd:", [](const auto& s) -> backend { return command_in(s); }, program_version, "runner"},
    backend_kind{.name = "serve:",
                 .make = [](const auto& s) -> backend { return culprit::onnx::server(command_in(s)); },
                 .version = program_version,
                 .version_key = "runner",
                 .stays_up = true},
};

}  // namespace

const backend_kind& kind_of(const std::string& name) {
  static constexpr backend_kind named{
      .name = "a named runtime", .make = make_named, .version = version_of_named, .stays_up = true, .is_named = true};
  for (const backend_kind& kind : backends) {
    if (kind.is_command() ? name.starts_with(kind.name) : name == kind.name) return kind;
  }
  if (std::ranges::count(named_runtimes, family_of(name)) > 0 &&
      std::regex_match(name, std::regex(R"([a-z-]+(:[\w.]+)?(==\d[\w.]*)?)")))
    return named;
  std::string known;
  for (const char* each : named_runtimes) known.append(each).append(", ");
  throw culprit::bad_input("there is no backend " + in_quotes(name) + "; expected " + known +
                           "ort-fp16, ort:PROVIDER, NAME==VERSION, cmd:PROGRAM or serve:PROGRAM");
}

}  // namespace tool
