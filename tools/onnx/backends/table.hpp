#pragma once

#include <culprit/adapt/onnx/model.hpp>
#include <culprit/backend/backend.hpp>

namespace tool {

using culprit::onnx::model;
using culprit::onnx::value;
using backend = culprit::any_backend<model, value>;

struct backend_setup {
  std::string name{};
  std::vector<std::string> custom_ops{};
  std::filesystem::path weights_folder{};
  std::vector<std::string> command{}, optimizations{};  ///< of a named runtime
};

/// A row of the table of backends.
struct backend_kind {
  std::string_view name;  ///< if it ends in a colon, a command line follows
  backend (*make)(const backend_setup&);
  std::string (*version)(const std::string& name);  ///< a text that changes when the backend does
  std::string_view version_key{};                   ///< in a reproducer, unless the library notes it
  bool is_onnxruntime = false;                      ///< it is given symbolic sizes, and its precision is known
  bool rounds_to_half = false;
  bool stays_up = false;  ///< between runs
  bool is_named = false;  ///< it runs behind the Python runner

  [[nodiscard]] bool is_command() const { return name.ends_with(':'); }
  [[nodiscard]] bool is_program() const { return is_named || is_command(); }
};

/// Throws bad_input for an unknown name.
const backend_kind& kind_of(const std::string& name);

inline std::string version_of(const std::string& name) { return kind_of(name).version(name); }

}  // namespace tool
