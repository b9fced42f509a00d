#pragma once

#include <llama-cpp.h>

#include "request.hpp"
#include "saved_graph.hpp"

namespace gguf_tool {

/// Tokens to decode, and for each whether its logits are wanted.
struct batch {
  std::vector<llama_token> tokens;
  std::vector<bool> is_wanted;
};

/// Throws bad_input for a model that does not load, or tokens that it does not have.
std::vector<llama_token> prompt_of(const request& asked);

/// llama.cpp gives work to each accelerator that is loaded, such as BLAS.
void unload_accelerators_but(ggml_backend_dev_t kept);

/// llama.cpp itself, on one model and one sequence.
class session {
 public:
  /// With no `device`, it runs on the CPU's plain kernels. `observe` sees each op before it runs. `length` is the
  /// number of tokens to come. Throws bad_input if llama.cpp refuses.
  session(const std::filesystem::path& model, ggml_backend_dev_t device, const llama_settings& settings,
          std::size_t length, std::function<void(node)> observe);
  session(const session&) = delete;
  session& operator=(const session&) = delete;

  /// A row of logits for each token that is wanted.
  value decode(const batch& next);

 private:
  std::function<void(node)> observe_;
  llama_model_ptr model_;
  llama_context_ptr context_;
};

}  // namespace gguf_tool
