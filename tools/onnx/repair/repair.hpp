#pragma once

#include <culprit/search/report.hpp>

#include "two_models.hpp"

namespace tool {

/// Chooses the pieces of the first model to put back into the second. Every choice is judged by running that model.
class repairer {
 public:
  /// The report is the one on pieces.
  repairer(const model_pair& pair, const culprit::indexed_graph<pairing>& whole, const subject& hunted,
           const culprit::report& found);

  /// Ranks the pieces that only round by the error that each alone adds to the outputs.
  void rank_by_measure(std::vector<culprit::error_source>& ranking);

  /// Writes the repaired model, if one passes, and prints the nodes to keep from the converter.
  void write(const std::filesystem::path& file);

 private:
  /// The outputs of a spliced model, in the first model's order.
  [[nodiscard]] std::vector<batch> run_with(const piece_list& restored, const batch_backend& runtime) const;
  [[nodiscard]] const std::vector<batch>& expected();
  bool passes(const piece_list& restored);
  [[nodiscard]] piece_list in_order_of_promise() const;
  std::optional<piece_list> choose();

  const model_pair& pair_;
  const culprit::indexed_graph<pairing>& whole_;
  const subject& hunted_;
  const culprit::report& found_;
  culprit::comparator<batch> compare_;
  piece_list blamed_, others_;
  std::map<std::uint32_t, double> harm_;  // by piece
  std::optional<std::vector<batch>> expected_;
  std::string last_failure_;
};

}  // namespace tool
