#pragma once

#include "two_models.hpp"

namespace tool {

/// The second model with these pieces of the first put back. Its weights stay in the two models' files.
model splice(const model_pair& pair, const piece_list& restored);

}  // namespace tool
