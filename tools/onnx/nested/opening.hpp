#pragma once

#include "inquiry.hpp"
#include "nested/lift.hpp"

namespace tool {

/// The bodies of one op of a model that these samples reach.
std::vector<lifted_body> bodies_in(const culprit::indexed_graph<model>& whole, culprit::node_id holder,
                                   const subject& hunted);

/// Searches the bodies of each holder that is to blame, or in doubt, and adds what it finds to the report.
void open_holders(const launcher& runtimes, inquiry& outer);

}  // namespace tool
