#pragma once

#include <culprit/isolate/framework.hpp>
#include <culprit/judge/outcome.hpp>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

namespace culprit {

/// All that a bundle says in its bundle.json.
struct bundle_label {
  std::string reference = "reference";  ///< the backends, by the framework's names for them
  std::string candidate = "candidate";
  status failure = status::pass;  ///< `pass` if it was saved before anything failed
  std::string message{}, log{};
  std::optional<bool> reproduces{};  ///< unset if it was not run in a fresh process
  std::size_t attempts = 1;          ///< how often it must pass before it counts as passing
  std::string command = "run";       ///< the reproducer's default subcommand
  std::string check_str{};           ///< its default filter
  bool skip_export_error = true;
  bool stable_output = false;  ///< leave out what depends on the machine
  text_map settings{}, versions{};

  // The rest is filled in when the bundle is written.
  std::string framework{};
  std::size_t outputs = 0;
  text_map machine{}, environment{};
  stock_rule rule{};

  /// Writes bundle.json, with the hashes of the `sealed` files, or of the files in them.
  CULPRIT_LINKAGE void save(const std::filesystem::path& folder, const std::vector<std::string>& sealed);

  /// Throws bad_input if bundle.json or a sealed file is missing, cut short, altered or newer, or if the bundle is of
  /// another framework.
  CULPRIT_LINKAGE static bundle_label load(const std::filesystem::path& folder, const std::string& wanted);
};

/// As in "scaled (rtol 0.05)".
CULPRIT_LINKAGE std::string to_string(const stock_rule& rule);

/// Throws bad_input unless the folder is empty or absent, and could be written. For before a long search.
CULPRIT_LINKAGE void check_bundle_folder(const std::filesystem::path& folder);

namespace detail {

/// Calls `fill`, and removes all that it wrote if it throws.
CULPRIT_LINKAGE void fill_new_folder(const std::filesystem::path& folder, const std::function<void()>& fill);

}  // namespace detail
}  // namespace culprit

#ifndef CULPRIT_COMPILED
#include <culprit/repro/detail/label.ipp>
#endif
