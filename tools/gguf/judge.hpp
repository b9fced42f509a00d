#pragma once

#include "walk.hpp"

namespace gguf_tool {

/// The NMSE is at most `most`, and hides no lost signal.
culprit::comparison within(double most, const value& expected, const value& actual);

/// Against what varies in the value, where an offset makes that the larger figure.
double noise_of(const value& expected, const value& actual);

/// Whether devices may sum its terms in float16, so that it earns the whole threshold.
bool is_product(node t);

/// The NMSE that an op may add to operands that both sides share, before the CPU's rounding is counted.
double own_limit(node t, const walk& operands, double threshold);

/// What the CPU's rounding of this op adds to that. `plain` is its result.
double rounding_allowance(node t, const walk& operands, const value& plain);

/// For the result of an op whose operands both sides shared.
culprit::comparison within_own(double limit, double threshold, const value& expected, const value& actual);

/// For values that come through many ops. The CPU rounds the activations of a quantized product to 8 bits, and most
/// devices do not. So a value may be three times as far from the CPU's as a run in float is, and the threshold beyond
/// that.
class rounding_book {
 public:
  explicit rounding_book(double threshold) : threshold_(threshold) {}

  /// By the steps that were measured so far.
  [[nodiscard]] double limit_for(const std::string& name) const;
  /// Runs a step in float, unless that was done.
  void measure(const saved_graph& saved);
  /// It measures `saved` if the verdict hangs on that.
  culprit::comparison judge(const saved_graph& saved, const value& expected, const value& actual,
                            const std::string& name);

 private:
  double threshold_;
  std::unordered_map<std::string, double> noise_;  // of tensors that share a name, the largest
  std::filesystem::path measured_;
};

/// In two whole runs the caches drift apart too, which the rounding of one step does not show.
inline constexpr double cache_slack = 4;

/// What llama.cpp calls the logits.
inline constexpr const char* logits_name = "result_output";

}  // namespace gguf_tool
