#pragma once

#include "model_file.hpp"
#include "session.hpp"

namespace gguf_tool {

/// Runs a model on llama.cpp's plain CPU kernels, and saves the graph of each step with the cache as it was before it.
class model_recorder {
 public:
  model_recorder(const std::filesystem::path& model, const llama_settings& settings, std::size_t length);

  /// Gives the logits. Throws reference_error if they are not finite.
  value save_step(const batch& next, const std::filesystem::path& folder, std::function<placement(node)> placement_of);

 private:
  model_file file_;
  session session_;
  std::function<void(node)> observe_;
};

}  // namespace gguf_tool
