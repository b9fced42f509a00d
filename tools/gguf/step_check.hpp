#pragma once

#include "screen.hpp"

namespace gguf_tool {

/// One saved graph on the candidate: op by op, and if that passes, as a whole.
class step_check {
 public:
  step_check(const device_launcher& devices, const request& asked, const saved_graph& saved, rounding_book& rounding,
             effort& spent);

  /// The library's search on the isolated graph, which proves or clears the suspects.
  [[nodiscard]] culprit::report search() const;

  screening screened;
  culprit::outcome result;  ///< the first failure, or else the run of the whole

 private:
  [[nodiscard]] culprit::comparator<value> judge() const;

  const device_launcher& devices_;
  const request& asked_;
  rounding_book& rounding_;
  effort& spent_;
  std::shared_ptr<const std::filesystem::path> scratch_ = culprit::workers<ggml_cgraph, value>::scratch();
};

}  // namespace gguf_tool
