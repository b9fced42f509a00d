#pragma once

#include <culprit/adapt/ggml.hpp>
#include <filesystem>
#include <map>

// A ggml graph in a folder: graph.json has the tensors, and data.bin the leaves' bytes.
namespace gguf_tool {

using node = const ggml_tensor*;

/// Where a leaf's bytes are: in the model's file, or else at hand.
struct leaf_data {
  std::optional<std::size_t> offset_in_model{};
  std::vector<std::uint8_t> bytes{};
};

/// Results of ops, as bytes.
using pinned_results = std::unordered_map<node, std::vector<std::uint8_t>>;

/// All that `ops` read and do not make becomes a leaf. `model` may be empty if no leaf lies in it. A `pinned` op
/// becomes an output, and its readers get a leaf with the given bytes instead.
void save_graph(const std::filesystem::path& folder, const std::vector<node>& ops, const std::vector<node>& outputs,
                const std::function<leaf_data(node)>& data_of, const std::filesystem::path& model,
                const pinned_results& pinned = {});

class saved_graph {
 public:
  /// With `in_float`, each product dequantizes its weights first, so that the CPU leaves the activations as they are.
  /// Throws bad_input for a folder that is damaged or newer.
  explicit saved_graph(const std::filesystem::path& source, bool in_float = false);

  [[nodiscard]] const ggml_cgraph& graph() const { return *graph_; }

  const std::filesystem::path folder;
  std::vector<ggml_tensor*> tensors;  ///< in the file's order

 private:
  ggml_context_ptr context_;
  ggml_cgraph* graph_ = nullptr;
  std::vector<std::shared_ptr<const char>> mapped_;
  std::map<const char*, ggml_backend_buffer_ptr> weights_;  // by file; they only carry the usage
};

}  // namespace gguf_tool
