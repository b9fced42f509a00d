#pragma once

#include <culprit/search/report.hpp>
#include <ostream>
#include <string>

namespace culprit {

/// How a probe went, and on further lines the end of its log.
CULPRIT_LINKAGE std::string to_string(const outcome& result, const graph_index& graph);

/// One line of the log.
CULPRIT_LINKAGE std::string to_string(const step& s, const graph_index& graph);

CULPRIT_LINKAGE std::ostream& operator<<(std::ostream& out, const report& r);

}  // namespace culprit

#ifndef CULPRIT_COMPILED
#include <culprit/report/detail/text.ipp>
#endif
