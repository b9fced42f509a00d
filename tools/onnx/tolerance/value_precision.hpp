#pragma once

#include <string>
#include <unordered_map>

#include "backends/launcher.hpp"

namespace tool {

/// From the finest to the coarsest. TF32 has the digits of float16.
enum class precision : std::uint8_t { full, half, bfloat, byte };

/// What the ops that feed a value have done to it.
struct value_precision {
  precision lowest = precision::full;
  precision own = precision::full;   ///< of the op that makes it, given the same operands on both sides
  precision type = precision::full;  ///< of its own elements, if they are floats
  int quantizers = 0;                ///< the most on any path to it
  bool is_quantized = false;         ///< it is a quantizer's result, at most rearranged
  double step = 0;                   ///< if it was just dequantized, the size of one step
};

/// By node id: the narrowest type that it reads or writes, as weights too.
std::vector<precision> narrowest_at(const culprit::indexed_graph<model>& whole);

/// By value id: of all the weights and values that it is made from.
std::vector<precision> narrowest_behind(const culprit::indexed_graph<model>& whole);

/// The relative error that a sound op may add.
inline double rounding_of(precision lowest) {
  return std::array{0.0, 0x1p-11, 0x1p-8, 0x1p-8}[static_cast<std::size_t>(lowest)];
}

std::unordered_map<std::string, value_precision> precisions_in(const model& m);

}  // namespace tool
