#pragma once

#include <culprit/search/report.hpp>

#include "tolerance/precision.hpp"

namespace tool {

/// Adds what only the tool knows to a report: its subject, the rule, a word on rounding, and the next command.
void advise(culprit::report& report, const find_request& request, const value_rules& rules);

}  // namespace tool
