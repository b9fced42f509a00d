#pragma once

#include "two_models.hpp"

namespace tool {

/// `second` with these pieces of the first model put back. It is the pair's own, or that with other bodies. The weights
/// stay in the two models' files.
model splice(const model_pair& pair, const model& second, const piece_list& restored);

}  // namespace tool
