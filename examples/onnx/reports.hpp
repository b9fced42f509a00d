#pragma once

#include <culprit/search/report.hpp>

#include "request.hpp"

namespace tool {

/// Writes the files that --json, --html and --dot ask for.
void save_reports(const find_request& request, const culprit::report& report);

}  // namespace tool
