#pragma once

#include <CLI/CLI.hpp>
#include <culprit/error.hpp>
#include <optional>

// The flags that all tools have.
namespace tool {

/// CLI11 would wrap "-1" around to a huge count.
inline CLI::Validator not_negative() {
  return {[](const std::string& text) { return text.starts_with('-') ? "expected a number that is not negative" : ""; },
          ""};
}

void add_budget_flags(CLI::App& command, auto& request, double& timeout) {
  command.add_option("--max-probes", request.max_probes, "Stop after this many runs of the candidate")
      ->check(not_negative());
  command.add_option("--max-seconds", request.max_seconds, "Stop after this long")->check(not_negative());
  command.add_option("--timeout", timeout, "A run that takes longer has hung")
      ->capture_default_str()
      ->type_name("SECONDS");
}

CLI::Option* add_repro_flag(CLI::App& command, auto& request) {
  return command.add_option("--repro", request.repro, "Write DIR/1, DIR/2, ...: a reproducer for each culprit")
      ->type_name("DIR");
}

void add_report_flags(CLI::App& command, auto& request) {
  command.add_option("--json", request.json, "Write the report as JSON")->type_name("FILE");
  command.add_option("--html", request.html, "Write it as one page, with drawings")->type_name("FILE");
  command.add_option("--dot", request.dot, "Write the graph around the culprits, for Graphviz")->type_name("FILE");
  command.add_flag("-v,--verbose", request.verbose, "Print each probe as it ends");
  command.add_flag("-q,--quiet", request.quiet, "Show no progress");
}

/// Gives an exit status if the command line only asked for help.
inline std::optional<int> parse(CLI::App& app, const std::vector<std::string>& words) {
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& problem) {
    throw culprit::bad_input(std::string(problem.what()) + " (see " + app.get_name() + " --help)");
  }
  return std::nullopt;
}

}  // namespace tool
