#pragma once

#include <set>

#include "effort.hpp"
#include "judge.hpp"

namespace gguf_tool {

/// What a pass over a step, op by op, has shown. Positions are those in `saved_graph::ops`.
struct screening {
  /// The step again, where each suspect gets the CPU's operands, is an output, and hands on the CPU's result.
  std::unique_ptr<const saved_graph> isolated;
  std::map<std::size_t, double> limits;          ///< of the suspects
  std::map<std::size_t, value> results;          ///< the CPU's, of all outputs if there is no suspect
  culprit::outcome first_failure;                ///< or a pass
  bool needs_guards = false;                     ///< an op failed by more than its values
  std::size_t checked = 0;                       ///< ops that the candidate ran
  std::map<std::string, std::size_t> elsewhere;  ///< by kind, those that it did not
  std::set<ggml_op> refused;                     ///< of those, the kinds that it was meant to run
};

/// Gives each op to the candidate between guard bytes, on the CPU's operands. Then it does the same with each run of
/// ops between two products, which a device may fuse. `folder` is for the isolated graph.
screening screen(const device_launcher& devices, const request& asked, const saved_graph& saved,
                 const std::filesystem::path& folder, effort& spent);

}  // namespace gguf_tool
