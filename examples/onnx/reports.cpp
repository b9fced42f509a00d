#include "reports.hpp"

#include <culprit/report/dot.hpp>
#include <culprit/report/html.hpp>
#include <culprit/report/json.hpp>

void tool::save_reports(const find_request& request, const culprit::report& report) {
  if (request.json) culprit::save_json(*request.json, report);
  if (request.html) culprit::save_html(*request.html, report);
  if (request.dot) culprit::save_dot(*request.dot, report);
}
