#pragma once

#include "inquiry.hpp"

namespace tool {

/// One for each culprit. With two models it holds the second's piece, and the first's in "original".
void write_reproducers(const launcher& runtimes, const inquiry& done);

/// Replaces the test case "smallest" in the work folder.
void write_checkpoint(const subject& hunted, const culprit::region<model>& r, culprit::arguments<const batch> inputs,
                      const culprit::outcome& failure);

}  // namespace tool
