#pragma once

#include <onnx/onnx_pb.h>

#include <culprit/adapt/onnx/detail/external_data.hpp>
#include <culprit/adapt/onnx/detail/file_kinds.hpp>
#include <culprit/adapt/onnx/detail/randomness.hpp>
#include <culprit/adapt/onnx/detail/text.hpp>
#include <culprit/graph/indexed_graph.hpp>
#include <filesystem>
#include <fstream>
#include <memory>
#include <ranges>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace culprit::detail {

inline void add_captures(const ::onnx::NodeProto& node, std::vector<std::string>& out);

/// The outer values that a body reads.
inline void add_captures(const ::onnx::GraphProto& body, std::vector<std::string>& out) {
  std::unordered_set<std::string> local{""};
  std::vector<std::string> read;
  for (const auto& input : body.input()) local.insert(input.name());
  for (const auto& t : body.initializer()) local.insert(t.name());
  for (const auto& t : body.sparse_initializer()) local.insert(t.values().name());
  for (const auto& inner : body.node()) {
    append(read, inner.input());
    add_captures(inner, read);
    local.insert(inner.output().begin(), inner.output().end());
  }
  for (const auto& output : body.output()) read.push_back(output.name());
  for (const std::string& name : read) {
    if (local.insert(name).second) out.push_back(name);
  }
}

/// Those of all the bodies of an If, Loop or Scan.
inline void add_captures(const ::onnx::NodeProto& node, std::vector<std::string>& out) {
  for (const auto& attribute : node.attribute()) {
    if (attribute.has_g()) add_captures(attribute.g(), out);
    for (const auto& body : attribute.graphs()) add_captures(body, out);
  }
}

inline bool is_whole_model(const ::onnx::ModelProto& proto) {
  return proto.has_graph() && proto.has_ir_version() && (!proto.opset_import().empty() || proto.ir_version() < 3);
}

/// The doc string of an input of a saved region, if a runtime could have folded it in the whole model.
inline constexpr std::string_view foldable_mark = "culprit.foldable";

/// A key of the metadata of a model whose declared sizes must stay symbolic in every cut.
inline constexpr std::string_view symbolic_mark = "culprit.symbolic";

}  // namespace culprit::detail

namespace culprit::onnx {

/// An ONNX model as a graph. Nodes are numbered, and values go by their names. Copies are cheap.
/// Fields that this build's ONNX does not know are kept, so newer models pass through whole.
class model {
 public:
  /// An input, an initializer or a node.
  struct entry {
    node_kind kind = node_kind::op;
    std::vector<std::string> inputs{};   ///< without the omitted ones, and with those that bodies capture
    std::vector<std::string> outputs{};  ///< without the omitted ones
    const ::onnx::NodeProto* node = nullptr;
    const ::onnx::TensorProto* initializer = nullptr;
    const ::onnx::SparseTensorProto* sparse = nullptr;

    /// Of an initializer or a Constant; otherwise null.
    [[nodiscard]] const ::onnx::TensorProto* tensor() const {
      const bool holds_one =
          kind == node_kind::constant && node != nullptr && node->attribute_size() == 1 && node->attribute(0).has_t();
      return holds_one ? &node->attribute(0).t() : initializer;
    }
    /// The size of that tensor's data.
    [[nodiscard]] std::uint64_t bytes() const {
      return tensor() == nullptr ? 0 : detail::bytes_claimed(*tensor()).value_or(0);
    }
  };

  /// Throws bad_input for a file that is not a whole model, or whose external data is not there.
  static model load(const std::filesystem::path& file) {
    const auto refuse = [&](const std::string& why) {
      return bad_input("cannot read " + detail::quote(file.string()) + ": " + why);
    };
    std::ifstream stream(file, std::ios::binary);
    if (!stream) throw refuse(detail::last_system_error());
    if (std::filesystem::is_directory(file)) throw refuse("it is a folder; expected an ONNX model");
    ::onnx::ModelProto proto;
    const bool parsed = proto.ParseFromIstream(&stream);
    if (!parsed || !detail::is_whole_model(proto)) {
      std::string kind = detail::foreign_kind_of(file);
      if (kind.empty() && (file.extension() == ".npz" || file.extension() == ".npy")) kind = "a file of arrays";
      throw refuse(kind.empty() ? "it is truncated, or not ONNX; expected a whole ONNX model"
                                : "it is " + kind + "; expected a binary ONNX model");
    }
    const std::filesystem::path folder =
        detail::check_external(proto, file)
            .value_or(std::filesystem::canonical(std::filesystem::absolute(file).parent_path()));
    detail::check_internal(proto);
    return {std::move(proto), folder, file};
  }

  /// Throws bad_input for a cycle or a dangling input.
  explicit model(::onnx::ModelProto proto, std::filesystem::path data_folder = {});
  model(::onnx::ModelProto proto, std::filesystem::path data_folder, const std::filesystem::path& file)
      : model(std::move(proto), std::move(data_folder)) {
    parts_->file = std::filesystem::absolute(file);
  }

  [[nodiscard]] const ::onnx::ModelProto& proto() const { return parts_->proto; }
  /// The model without its graph: versions, producer, metadata and local functions.
  [[nodiscard]] const ::onnx::ModelProto& header() const { return parts_->header; }
  /// Empty for a model that was not loaded.
  [[nodiscard]] const std::filesystem::path& file() const { return parts_->file; }
  [[nodiscard]] const std::filesystem::path& data_folder() const { return parts_->data_folder; }
  [[nodiscard]] const std::vector<entry>& entries() const { return parts_->entries; }
  /// The inputs that have no initializer, in order.
  [[nodiscard]] const std::vector<const ::onnx::ValueInfoProto*>& inputs() const { return parts_->inputs; }

  /// What the file declares of a value, or null.
  [[nodiscard]] const ::onnx::ValueInfoProto* declaration(const std::string& name) const {
    const auto found = parts_->declared.find(name);
    return found == parts_->declared.end() ? nullptr : found->second;
  }
  [[nodiscard]] bool lists_as_input(const std::string& name) const { return parts_->listed_inputs.contains(name); }
  /// Whether a value follows from constants and shapes alone, so that a compiler can fold it.
  [[nodiscard]] bool is_foldable(const std::string& name) const { return parts_->foldable.contains(name); }

  /// The value of one of its tensors, wherever the data lies.
  [[nodiscard]] value read(::onnx::TensorProto held) const {
    detail::make_internal(held, data_folder());
    return detail::from_proto(held);
  }

  /// Calls `visit` with a node, and with those of its bodies and of the local function that it calls.
  void for_each_node(const ::onnx::NodeProto& node, const auto& visit) const {
    detail::visit_nested(node, header(), visit);
  }

  /// The local function that a node calls, with that call's attributes.
  [[nodiscard]] std::optional<::onnx::FunctionProto> function_called_by(const ::onnx::NodeProto& node) const {
    const ::onnx::FunctionProto* called = detail::function_of(node, header());
    return called == nullptr ? std::nullopt : std::optional(detail::specialized(*called, node));
  }

  /// Whether an op's result follows a runtime's own stream of random numbers.
  [[nodiscard]] bool draws_numbers(const entry& e) const {
    if (e.node == nullptr || !detail::holds_random(*e.node, header())) return false;
    const auto ends_training = [&](const entry& flag) {
      if (flag.tensor() == nullptr || flag.outputs.front() != e.node->input(2)) return false;
      const value held = read(*flag.tensor());
      const auto* dense = std::get_if<buffer>(&held);
      return dense != nullptr && dense->size_bytes() == 1 && *dense->data() == std::byte{0};
    };
    return !detail::is_random(*e.node) || e.node->op_type() != "Dropout" ||
           std::ranges::none_of(entries(), ends_training);
  }

  /// The files that hold its external tensors.
  [[nodiscard]] std::set<std::filesystem::path> data_files() const {
    ::onnx::ModelProto copy = proto();
    std::set<std::filesystem::path> files;
    detail::visit_external(copy,
                           [&](const auto& t) { files.insert(data_folder() / detail::external_span::of(t).location); });
    return files;
  }

  /// The same model, whose external tensors are named from a folder further up.
  [[nodiscard]] model with_data_folder(const std::filesystem::path& folder) const {
    if (folder == data_folder()) return *this;
    ::onnx::ModelProto copy = proto();
    detail::visit_external(copy, [&](::onnx::TensorProto& t) {
      auto span = detail::external_span::of(t);
      span.location = (data_folder() / span.location).lexically_relative(folder);
      span.write_to(t);
    });
    return model(std::move(copy), folder);
  }

 private:
  struct parts {
    ::onnx::ModelProto proto, header;
    std::filesystem::path file, data_folder;
    std::vector<entry> entries;
    std::vector<const ::onnx::ValueInfoProto*> inputs;
    std::unordered_map<std::string, const ::onnx::ValueInfoProto*> declared;
    std::unordered_set<std::string> listed_inputs, foldable;
  };

  void list_entries() {
    const ::onnx::GraphProto& graph = parts_->proto.graph();
    std::unordered_set<std::string> constants;
    const auto add_constant = [&](const std::string& name, entry added) {
      added.kind = node_kind::constant;
      added.outputs = {name};
      constants.insert(name);
      parts_->entries.push_back(std::move(added));
    };
    for (const auto& t : graph.initializer()) add_constant(t.name(), {.initializer = &t});
    for (const auto& t : graph.sparse_initializer()) add_constant(t.values().name(), {.sparse = &t});
    for (const auto& input : graph.input()) {
      parts_->listed_inputs.insert(input.name());
      if (constants.contains(input.name())) continue;
      parts_->inputs.push_back(&input);
      parts_->entries.push_back({.kind = node_kind::input, .outputs = {input.name()}});
    }
    for (const auto& node : graph.node()) {
      entry added{.inputs = {node.input().begin(), node.input().end()},
                  .outputs = {node.output().begin(), node.output().end()},
                  .node = &node};
      detail::add_captures(node, added.inputs);
      std::erase(added.inputs, "");
      std::erase(added.outputs, "");
      // Exporters supply weights through these two as well.
      const bool aliases_constant =
          node.op_type() == "Identity" && added.inputs.size() == 1 && constants.contains(added.inputs.front());
      if (detail::is_standard(node) && added.outputs.size() == 1 &&
          (node.op_type() == "Constant" || aliases_constant)) {
        const std::string name = added.outputs.front();
        add_constant(name, std::move(added));
      } else {
        parts_->entries.push_back(std::move(added));
      }
    }
    for (const auto* list : {&graph.input(), &graph.output(), &graph.value_info()}) {
      for (const auto& info : *list) parts_->declared.emplace(info.name(), &info);
    }
  }

  void mark_foldable(const graph_index& index) {
    for (std::size_t id = 0; id < index.node_count(); ++id) {
      const auto n = static_cast<node_id>(id);
      const entry& e = parts_->entries[index.position(n)];
      const bool reads_shape = index.op(n) == "Shape" || index.op(n) == "Size";
      const bool reads_foldable =
          std::ranges::all_of(e.inputs, [&](const std::string& name) { return is_foldable(name); });
      // Runtimes leave this unfolded, to fuse it. Handed its result as a float weight, they quantize that anew.
      if (index.op(n) == "DequantizeLinear") continue;
      if ((e.kind == node_kind::input && declaration(e.outputs.front())->doc_string() != detail::foldable_mark) ||
          (e.node != nullptr && detail::holds_random(*e.node, parts_->header)) || !(reads_shape || reads_foldable))
        continue;
      parts_->foldable.insert(e.outputs.begin(), e.outputs.end());
    }
  }

  std::shared_ptr<parts> parts_ = std::make_shared<parts>();
};

}  // namespace culprit::onnx

template <>
struct culprit::graph_traits<culprit::onnx::model> {
  using model = culprit::onnx::model;

  static auto nodes(const model& m) {
    return std::views::iota(std::uint32_t{0}, static_cast<std::uint32_t>(m.entries().size()));
  }
  static const auto& inputs(const model& m, std::size_t n) { return m.entries()[n].inputs; }
  static const auto& outputs(const model& m, std::size_t n) { return m.entries()[n].outputs; }
  static node_kind kind(const model& m, std::size_t n) { return m.entries()[n].kind; }
  static std::string value_name(const model&, const std::string& name) { return name; }

  static std::vector<std::string> outputs(const model& m) {
    std::vector<std::string> names;
    for (const auto& output : m.proto().graph().output()) names.push_back(output.name());
    return names;
  }

  /// A node without a name goes by its first output.
  static std::string name(const model& m, std::size_t n) {
    const model::entry& e = m.entries()[n];
    if (e.node != nullptr && !e.node->name().empty()) return e.node->name();
    return e.outputs.empty() ? "" : e.outputs.front();
  }

  static std::string op(const model& m, std::size_t n) {
    return m.entries()[n].node == nullptr ? "" : m.entries()[n].node->op_type();
  }

  static std::string attributes(const model& m, std::size_t n) {
    return m.entries()[n].node == nullptr ? "" : detail::attributes_text(*m.entries()[n].node);
  }

  static std::string constant_type(const model& m, std::size_t n) {
    const ::onnx::TensorProto* held = m.entries()[n].tensor();
    return held != nullptr ? detail::type_text(*held) : "";
  }

  static bool is_tensor(const model& m, std::size_t n) {
    const std::string type = op(m, n);
    if (type.starts_with("Sequence")) return type == "SequenceAt" || type == "SequenceLength";
    return type != "SplitToSequence" && type != "Optional" && type != "ZipMap";
  }
};

inline culprit::onnx::model::model(::onnx::ModelProto proto, std::filesystem::path data_folder) {
  parts_->proto = std::move(proto);
  parts_->data_folder = std::move(data_folder);
  ::onnx::GraphProto* body = parts_->proto.release_graph();
  parts_->header = parts_->proto;
  parts_->header.clear_training_info();
  for (auto& function : *parts_->header.mutable_functions()) {
    for (auto& node : *function.mutable_node()) detail::pin_seeds(node);
  }
  parts_->proto.set_allocated_graph(body);
  list_entries();
  mark_foldable(indexed_graph<model>(*this).index());
}
