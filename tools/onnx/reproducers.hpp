#pragma once

#include <culprit/search/report.hpp>

#include "two_models.hpp"

namespace tool {

void write_reproducers(const model& m, const subject& hunted, const culprit::report& report);

/// Each holds the second model's piece, and the first's in "original". The report is the one on pieces.
void write_reproducers(const model_pair& pair, const subject& hunted, const culprit::report& report,
                       const std::vector<precision>& precisions);

/// Replaces the test case "smallest" in the work folder.
void write_checkpoint(const subject& hunted, const culprit::region<model>& r, culprit::arguments<const batch> inputs,
                      const culprit::outcome& failure);

}  // namespace tool
