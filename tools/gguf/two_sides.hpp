#pragma once

#include "device_check.hpp"

namespace gguf_tool {

struct sides_verdict {
  std::optional<culprit::report> report{};  ///< none if the device's report stands
  nlohmann::ordered_json fields{};          ///< for the JSON report
  std::string lines{};                      ///< the same, for the terminal
};

/// Holds the candidate's file and flags against the reference's. Where the device is clean, it blames tensors that were
/// converted wrongly, or else settings that change the result, and ranks what only loses precision.
sides_verdict compare_sides(const live_launcher& workers, const request& asked, const device_verdict& on_device,
                            const rounding_book& rounding, effort& spent);

}  // namespace gguf_tool
