#pragma once

#include <culprit/report/dot.hpp>
#include <culprit/report/html.hpp>
#include <culprit/report/json.hpp>
#include <culprit/report/sending.hpp>
#include <culprit/report/terminal.hpp>

#include "common/paths.hpp"
#include "common/shell.hpp"

namespace tool {

/// Writes the files that --json, --html and --dot ask for. The JSON also gets the tool's own `fields`.
void save_reports(const culprit::report& report, const auto& request, const nlohmann::ordered_json& fields = {}) {
  const culprit::report sent = culprit::for_sending(report);
  if (request.json && fields.is_null()) {
    culprit::save_json(*request.json, sent);
  } else if (request.json) {
    auto document = nlohmann::ordered_json::parse(to_json(sent));
    document.update(fields);
    write_bytes(*request.json, document.dump(1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n');
  }
  if (request.html) culprit::save_html(*request.html, sent);
  if (request.dot) culprit::save_dot(*request.dot, sent);
}

/// Prints a report, saves it, and gives the exit status.
int publish(const culprit::report& report, const auto& request, const nlohmann::ordered_json& fields = {}) {
  culprit::print(report);
  save_reports(report, request, fields);
  return report.verdict == culprit::verdict::unexplained ? exit_unexplained : report ? exit_clean : exit_found;
}

}  // namespace tool
