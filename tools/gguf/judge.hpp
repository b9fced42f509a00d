#pragma once

#include "devices.hpp"

namespace gguf_tool {

/// The CPU rounds the activations of a quantized product to 8 bits, and most devices do not. So a value may be three
/// times as far from the CPU's as a float run on dequantized weights is, and `threshold` in NMSE beyond that. The float
/// run is made when it is first needed. It refers to `saved`, and raises `most_excused` to each NMSE that passes only
/// so.
culprit::comparator<value> fair_judge(const saved_graph& saved, const backend& reference, double threshold,
                                      double* most_excused = nullptr);

}  // namespace gguf_tool
