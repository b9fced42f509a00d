#pragma once

#include <set>

#include "capture.hpp"
#include "effort.hpp"
#include "walk.hpp"

namespace gguf_tool {

/// One step of the first file on the CPU, in which tensors can be the second file's.
class hybrid_step {
 public:
  using names = std::set<std::string>;

  /// `second` must outlive it. It gives logits for all the tokens.
  hybrid_step(const std::filesystem::path& first, const llama_settings& settings,
              const std::vector<llama_token>& tokens, const model_file& second);

  /// Those that the step reads, and that are other bytes in the second file.
  [[nodiscard]] const names& swappable() const { return swappable_; }
  [[nodiscard]] value logits_with(const names& swapped) const;
  /// The mean KL divergence from the first file.
  [[nodiscard]] double harm_of(const names& swapped) const;
  /// That of each layer is measured, and shared among its tensors by how far each moves the layer's result. A run
  /// for each tensor would take five times as long.
  [[nodiscard]] std::map<std::string, double> harm_of_each(const names& asked, effort& spent) const;

 private:
  /// The result of the op before `end`.
  [[nodiscard]] value run(walk from, std::size_t begin, std::size_t end, const names& swapped) const;

  const model_file& second_;
  std::shared_ptr<const std::filesystem::path> scratch_ = culprit::workers<ggml_cgraph, value>::scratch();
  value expected_;
  saved_graph saved_;
  names swappable_;
};

/// The flags with which llama-quantize keeps these tensors wider.
std::string widening_flags(const hybrid_step::names& tensors, const model_file& file);

}  // namespace gguf_tool
