#pragma once

#include <CLI/CLI.hpp>
#include <culprit/judge/same_failure.hpp>
#include <culprit/repro/detail/command_line.hpp>
#include <culprit/system/detail/posix.hpp>
#include <iostream>

namespace culprit::detail {

/// The bundle may have moved since the program was built, with the build folder inside it.
inline std::filesystem::path locate_bundle(const std::filesystem::path& source) {
  namespace fs = std::filesystem;
  std::error_code unknown;
  const fs::path built_in = fs::canonical(own_image(), unknown).parent_path();
  for (const fs::path& folder : {(built_in / source).parent_path(), built_in, built_in.parent_path()}) {
    if (fs::exists(folder / "bundle.json", unknown)) return folder.lexically_normal();
  }
  return ".";
}

failure_filter filter_containing(const std::string& text) { return same_failure::contains(text); }

reproducer_request parse_reproducer_request(int argc, const char* const* argv, const std::filesystem::path& source) {
  reproducer_request out;
  out.bundle = locate_bundle(source);
  CLI::App app("Runs or shrinks a bundle. Exit status: 1 while it fails, 0 if not, 2 for bad input.");
  app.allow_extras()->fallthrough()->require_subcommand(0, 1);
  app.add_subcommand("run", "Run it, and say how it fails");
  app.add_subcommand("minify", "Shrink it, and save the result; exits with 0 when that is done");
  app.add_subcommand("get-args", "Only load it, and list the inputs")->alias("get_args");
  app.add_subcommand("minifier-query", "Run it in a child process, and print nothing");

  app.add_option("--bundle", out.bundle, "The bundle's folder; by default the one that this program came from");
  app.add_option("--reference", out.reference, "Another trusted backend");
  app.add_option("--candidate", out.candidate, "Another backend to try");
  app.add_flag_callback(
      "--accuracy", [&] { out.accuracy = out.ignore_non_fp = true; }, "Count only mismatches of floats");
  app.add_flag_callback("--strict-accuracy", [&] { out.accuracy = true; }, "Count only mismatches, of any dtype");
  app.add_flag_callback("--no-accuracy", [&] { out.accuracy = false; }, "Count only errors, crashes and time-outs");
  app.add_option_function<std::string>(
      "--check-str", [&](const std::string& text) { out.filter = same_failure::contains(text); },
      "Count only failures whose text holds this");
  app.add_option_function<std::string>(
      "--check-regex", [&](const std::string& text) { out.filter = same_failure::matches(text); },
      "Count only failures whose text matches this");
  app.add_option_function<double>(
      "--similarity", [&](double least) { out.filter = same_failure::similar(least); },
      "Count only failures whose text is this like the saved one's, such as 0.5");
  app.add_flag("--isolate,!--no-isolate", out.isolate, "Run the candidate in a child process (the default)");
  app.add_option("--timeout", out.timeout, "Seconds after which a run has hung; by default 600");
  app.add_option("--skip-export-error", out.skip_export_error,
                 "true: a graph that cannot be exported is invalid; false: it fails");
  app.add_option("--max-granularity", out.max_granularity, "minify: the widest move, a power of two");
  app.add_flag("--skip-sanity", out.skip_sanity, "minify: do not check first that the bundle fails");
  app.add_flag("--offload-to-disk", out.offload_to_disk, "minify: keep the recorded values in a store");
  app.add_flag("--stable-output", out.stable_output, "minify: save nothing that depends on the machine");
  app.add_option("--save-dir", out.save_dir, "minify: where the checkpoints go; by default checkpoints/ in the bundle");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& problem) {
    out.exit_at_once = app.exit(problem) == 0 ? 0 : 2;
    return out;
  }
  if (!app.get_subcommands().empty()) out.command = app.get_subcommands().front()->get_name();
  const std::vector<std::string> unknown = app.remaining(true);
  if (!unknown.empty() && out.command.empty() && !unknown.front().starts_with('-'))
    throw bad_input("there is no subcommand " + quote(unknown.front()) +
                    "; expected run, minify, get-args or minifier-query");
  for (const std::string& word : unknown) std::cerr << "warning: ignoring the unknown option " << quote(word) << '\n';
  return out;
}

}  // namespace culprit::detail
