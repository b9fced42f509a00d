#pragma once

#include <culprit/adapt/ggml.hpp>
#include <filesystem>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

// A ggml graph in a folder: graph.json has the tensors, and data.bin the leaves' bytes.
namespace gguf_tool {

using node = const ggml_tensor*;
using value = culprit::ggml::value;
using graph_region = culprit::region<ggml_cgraph>;

/// Where llama.cpp runs an op.
struct placement {
  bool is_elsewhere = false;  ///< not on the candidate
  std::string weights_in{};   ///< the buffer type that repacks its weights, if one does
};

struct stored_bytes {
  std::filesystem::path file;
  std::size_t offset = 0;
};

/// Throws bad_input for a name that this ggml lacks.
ggml_type type_named(const std::string& name);

/// A float32 matrix with rows of that width.
value float_rows(std::int64_t width, std::vector<std::uint8_t> bytes);

inline std::int64_t width_of(const value& matrix) {
  const culprit::dims shape = culprit::view_of(matrix).shape;
  return shape[shape.size() - 1];
}

inline std::span<const float> floats_of(const value& matrix) {
  return {reinterpret_cast<const float*>(matrix.bytes().data()), matrix.bytes().size() / sizeof(float)};
}

/// Throws bad_input if it cannot be read.
std::shared_ptr<const char> mapped(const std::filesystem::path& file);

class graph_writer {
 public:
  /// `place_of` tells which leaves lie in a file already. The others' bytes are written when an op first reads them.
  graph_writer(std::filesystem::path folder, std::function<std::optional<stored_bytes>(node)> place_of);

  void add_op(node t, bool is_output, const placement& where);
  /// Ops that are added from now on read a leaf with these bytes in place of `t`.
  void pin(node t, std::span<const std::uint8_t> bytes);
  void finish();

 private:
  std::size_t number_of(node t);
  nlohmann::json& add_leaf(node t);

  std::filesystem::path folder_;
  std::function<std::optional<stored_bytes>(node)> place_of_;
  std::ofstream data_;
  std::size_t size_ = 0;
  nlohmann::json tensors_ = nlohmann::json::array();
  std::unordered_map<node, std::size_t> numbers_;
};

class saved_graph {
 public:
  /// Throws bad_input for a folder that is damaged or newer.
  explicit saved_graph(const std::filesystem::path& source);
  saved_graph(const saved_graph&) = delete;
  saved_graph& operator=(const saved_graph&) = delete;

  [[nodiscard]] const ggml_cgraph& graph() const { return *graph_; }
  [[nodiscard]] const culprit::indexed_graph<ggml_cgraph>& indexed() const { return *indexed_; }

  const std::filesystem::path folder;
  std::vector<node> ops;  ///< in the order in which they run
  std::unordered_map<node, placement> placements;
  std::unordered_map<ggml_tensor*, stored_bytes> leaves;

 private:
  void add_data(ggml_tensor* t, const nlohmann::json& entry);

  ggml_context_ptr context_;
  ggml_cgraph* graph_ = nullptr;
  std::unique_ptr<const culprit::indexed_graph<ggml_cgraph>> indexed_;
  struct mapping {
    std::shared_ptr<const char> start;
    std::size_t size = 0;
    ggml_backend_buffer_ptr weights;  // it only carries the usage
  };
  std::map<std::filesystem::path, mapping> files_;
};

}  // namespace gguf_tool
