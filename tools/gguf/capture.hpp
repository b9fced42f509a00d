#pragma once

#include <gguf.h>
#include <llama-cpp.h>

#include "request.hpp"
#include "saved_graph.hpp"

namespace gguf_tool {

/// Runs a model on llama.cpp's plain CPU backend, and saves the graph of each step with the cache as it was before it.
class model_recorder {
 public:
  /// Throws bad_input for a model that does not load, or tokens that it does not have.
  explicit model_recorder(const request& asked);
  model_recorder(const model_recorder&) = delete;
  model_recorder& operator=(const model_recorder&) = delete;

  /// The prompt at first, and from then on the likeliest token.
  void save_next_step(const std::filesystem::path& folder);

 private:
  void note_op(node t);

  std::filesystem::path file_;
  bool pins_all_;
  gguf_context_ptr index_;
  llama_model_ptr model_;
  llama_context_ptr context_;
  std::vector<llama_token> next_;
  std::vector<node> ops_;
  std::unordered_set<node> seen_;
  std::unordered_map<node, leaf_data> leaves_;
};

}  // namespace gguf_tool
