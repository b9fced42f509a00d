#pragma once

#include <cstdlib>
#include <culprit/guard/state.hpp>
#include <culprit/isolate/framework.hpp>
#include <culprit/probe/options.hpp>
#include <filesystem>
#include <iostream>
#include <optional>

namespace culprit {

/// The numbers are those of CULPRIT_REPRO_LEVEL.
enum class repro_level : std::uint8_t {
  off = 0,
  save = 1,      ///< save the whole graph when compiling or running fails
  program = 2,   ///< also write the program that reduces it
  always = 3,    ///< save before every compile and run, so that a crash leaves a bundle
  accuracy = 4,  ///< as 2; also check every call against the reference, and find the culprits
};

template <graph G, class T>
struct guard_options {
  /// For bundles, and to cut a graph for a compile function that takes no region. The guard fills in `backend`.
  culprit::framework<G, T> framework{};
  /// By default `program` if the framework can save, and otherwise `off`. CULPRIT_REPRO_LEVEL overrides it.
  std::optional<repro_level> level{};
  std::filesystem::path folder = "culprit-repro";  ///< gets bundles 1, 2, ...; CULPRIT_REPRO_DIR overrides it

  bool suppress_errors = false;   ///< log a failure, and run the reference
  bool heal = false;              ///< the same, but run only the culprits on the reference
  bool whole_graph = false;       ///< throw where an unsupported graph or a full cache would go to the reference
  bool only_forward = false;      ///< do not check gradients
  bool skip_export_error = true;  ///< a region that cannot be exported is invalid, not failing
  bool preserves_inputs = false;  ///< compiled graphs never write to their inputs, which then need no copy

  bool dynamic_shapes = false;                    ///< guard on ranks, and not on shapes and strides
  std::size_t recompile_limit = 8;                ///< entries for each object that calls
  std::size_t accumulated_recompile_limit = 256;  ///< for each graph
  bool fail_on_recompile_limit_hit = false;
  std::size_t restart_limit = 100;
  std::function<bool(const G&)> skip{};  ///< graphs that are never compiled

  std::vector<guarded_state> state{};  ///< from `preserve` and `forbid_change`
  budget limits{};                     ///< of each search
  std::function<void(const std::string&)> warn = [](const std::string& text) {
    std::cerr << "culprit: " + text + '\n';
  };
};

namespace detail {

template <graph G, class T>
guard_options<G, T> with_environment(guard_options<G, T> chosen) {
  const auto variable = [](const char* name) {
    const char* text = std::getenv(name);
    return std::string(text == nullptr ? "" : text);
  };
  const std::string level = variable("CULPRIT_REPRO_LEVEL"), folder = variable("CULPRIT_REPRO_DIR");
  constexpr std::array<std::string_view, 10> words{"0",       "off", "1",      "save", "2",
                                                   "program", "3",   "always", "4",    "accuracy"};
  if (const auto word = std::ranges::find(words, level); word != words.end()) {
    chosen.level = static_cast<repro_level>((word - words.begin()) / 2);
  } else if (!level.empty()) {
    throw bad_input("CULPRIT_REPRO_LEVEL is " + quote(level) +
                    "; expected 0 to 4, or off, save, program, always or accuracy");
  }
  if (!chosen.level) chosen.level = chosen.framework.save ? repro_level::program : repro_level::off;
  if (!folder.empty()) chosen.folder = folder;
  if (!chosen.warn) chosen.warn = [](const std::string&) {};
  return chosen;
}

}  // namespace detail
}  // namespace culprit
