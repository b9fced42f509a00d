#pragma once

#include <ggml-cpp.h>

#include "request.hpp"
#include "saved_graph.hpp"

namespace gguf_tool {

/// What a GGUF file holds, with the further files of a model that is split.
struct model_file {
  struct weight {
    ggml_tensor* tensor;  ///< its data is mapped
    stored_bytes place;
  };

  /// Throws bad_input for a file that cannot be read.
  explicit model_file(const std::filesystem::path& file);

  std::map<std::string, weight> weights;
  /// The architecture's numbers and switches, each as "int:8", "float:0.5" or "bool:1".
  llama_settings metadata;

 private:
  void add(const std::filesystem::path& file, const gguf_context* index, ggml_context* tensors);

  std::vector<ggml_context_ptr> contexts_;
  std::vector<std::shared_ptr<const char>> mapped_;
};

}  // namespace gguf_tool
