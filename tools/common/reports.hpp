#pragma once

#include <culprit/report/dot.hpp>
#include <culprit/report/html.hpp>
#include <culprit/report/json.hpp>
#include <culprit/report/sending.hpp>
#include <culprit/report/terminal.hpp>

#include "common/shell.hpp"

namespace tool {

/// Writes the files that --json, --html and --dot ask for.
void save_reports(const culprit::report& report, const auto& request) {
  const culprit::report sent = culprit::for_sending(report);
  if (request.json) culprit::save_json(*request.json, sent);
  if (request.html) culprit::save_html(*request.html, sent);
  if (request.dot) culprit::save_dot(*request.dot, sent);
}

/// Prints a report, saves it, and gives the exit status.
int publish(const culprit::report& report, const auto& request) {
  culprit::print(report);
  save_reports(report, request);
  return report.verdict == culprit::verdict::unexplained ? exit_unexplained : report ? exit_clean : exit_found;
}

}  // namespace tool
