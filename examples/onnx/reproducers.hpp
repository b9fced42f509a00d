#pragma once

#include <culprit/search/report.hpp>

#include "precision.hpp"

namespace tool {

/// What a search ran on.
struct subject {
  const launcher& runtimes;
  const find_request& request;
  const model& graph;
  const std::vector<value>& inputs;
  const backend& reference;
  const value_rules& rules;
};

void write_reproducers(const subject& hunted, const culprit::report& report);

/// Replaces the test case "smallest" in the work folder.
void write_checkpoint(const subject& hunted, const culprit::region<model>& r, culprit::arguments<const value> inputs,
                      const culprit::outcome& failure);

}  // namespace tool
