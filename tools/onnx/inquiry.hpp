#pragma once

#include "nested/rewrite.hpp"
#include "two_models.hpp"

namespace tool {

/// One model or two, their samples, and what a search made of them. A body that was searched has one of its own.
struct inquiry {
  struct body {
    culprit::node_id holder;  ///< an op, or with two models a piece
    body_place place;         ///< in the model, or in the second one
    std::unique_ptr<inquiry> inner;
  };

  inquiry(model trusted, const std::optional<model>& made, sample_set samples, find_request asked);
  inquiry(const inquiry&) = delete;
  inquiry& operator=(const inquiry&) = delete;

  /// Also inside the holders that it blames.
  void search(const launcher& runtimes);
  [[nodiscard]] subject on(const launcher& runtimes) const { return {runtimes, request, inputs, rules}; }
  /// Whether a culprit of `own` is still one, and has not given way to nodes inside it.
  [[nodiscard]] bool still_blames(const culprit::finding& found) const;

  const model first;
  const std::optional<model> second;
  const sample_set inputs;
  const find_request request;
  std::optional<model_pair> pair;
  const value_rules rules;
  std::optional<culprit::indexed_graph<pairing>> pieces;

  std::vector<precision> precisions;     ///< by op or piece
  culprit::report own;                   ///< on the ops or the pieces
  culprit::report told;                  ///< on the first model's nodes, and those in its bodies
  std::map<std::uint32_t, double> harm;  ///< by piece: its share of the outputs' error
  std::vector<body> bodies;              ///< those that are not clean
};

}  // namespace tool
