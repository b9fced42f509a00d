#pragma once

#include "inquiry.hpp"

// How much each piece that only rounds adds to the error of the outputs.
namespace tool {

/// From what the search saw.
void estimate_harm(inquiry& asked);

/// Runs the first model with each likely piece of the second in it, and ranks the report's drift by that.
void measure_harm(inquiry& asked, const subject& hunted);

}  // namespace tool
