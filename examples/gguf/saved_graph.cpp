#include "saved_graph.hpp"

#include <culprit/store/detail/document.hpp>
#include <culprit/tensor/detail/file.hpp>
#include <culprit/tensor/detail/mapped_file.hpp>

namespace gguf_tool {
namespace {

namespace fs = std::filesystem;
using culprit::detail::document;

constexpr int graph_version = 1;

/// By name, since ggml numbers its types and ops anew from time to time.
template <class Enum>
Enum named(const std::string& name, int count, const char* (*name_of)(Enum)) {
  for (int number = 0; number < count; ++number) {
    const char* known = name_of(static_cast<Enum>(number));
    if (known != nullptr && name == known) return static_cast<Enum>(number);
  }
  throw culprit::bad_input("this ggml has no " + culprit::detail::quote(name));
}

document describe(node t) {
  return {{"name", culprit::detail::escaped(t->name)},
          {"type", ggml_type_name(t->type)},
          {"ne", std::to_array(t->ne)},
          {"nb", std::to_array(t->nb)}};
}

}  // namespace

void save_graph(const fs::path& folder, const std::vector<node>& ops, const std::vector<node>& outputs,
                const std::function<leaf_data(node)>& data_of, const fs::path& model, const pinned_results& pinned) {
  document tensors = document::array();
  std::unordered_map<node, std::size_t> numbers;
  std::string data;
  const auto number_of = [&](node t) {
    if (!numbers.try_emplace(t, tensors.size()).second) return numbers[t];
    const leaf_data held = pinned.contains(t) ? leaf_data{.bytes = pinned.at(t)} : data_of(t);
    document& leaf = tensors.emplace_back(describe(t));
    leaf[held.offset_in_model ? "in_model" : "in_data"] = held.offset_in_model.value_or(data.size());
    if (t->op == GGML_OP_NONE && culprit::detail::is_ggml_weight(t)) leaf["is_weight"] = true;
    data.append(held.bytes.begin(), held.bytes.end()).append(-held.bytes.size() % 64, '\0');
    return numbers[t];
  };
  for (const node t : ops) {
    document entry = describe(t);
    entry["op"] = ggml_op_name(t->op);
    entry["params"] = std::to_array(t->op_params);
    entry["is_output"] = pinned.contains(t) || std::ranges::count(outputs, t) > 0;
    for (const node source : t->src)
      entry["sources"].push_back(source == nullptr ? document()
                                 : source == t     ? document("itself")
                                                   : document(number_of(source)));
    if (const node memory = culprit::detail::ggml_memory_source(t)) {
      const std::size_t number = number_of(memory);
      entry["view_of"] = tensors[number].value("view_of", number);
      entry["view_at"] = tensors[number].value("view_at", std::size_t{0}) + t->view_offs - memory->view_offs;
    }
    if (!pinned.contains(t)) numbers[t] = tensors.size();
    tensors.push_back(std::move(entry));
  }
  culprit::detail::make_folder(folder);
  culprit::detail::write_file(folder / "data.bin", data + '\0');
  const document whole{
      {"version", graph_version}, {"model", culprit::detail::escaped(model.string())}, {"tensors", std::move(tensors)}};
  culprit::detail::write_file(folder / "graph.json", whole.dump());
}

saved_graph::saved_graph(const fs::path& source, bool in_float) try : folder(source) {
  const document whole = document::parse(culprit::detail::read_file(folder / "graph.json"));
  if (whole.at("version") != graph_version)
    throw culprit::bad_input("the graph in " + culprit::detail::quote(folder.string()) +
                             " is of a newer version; expected 1");
  const std::size_t room = 2 * whole.at("tensors").size() + 1;
  context_.reset(ggml_init({room * ggml_tensor_overhead() + ggml_graph_overhead_custom(room, false), nullptr, true}));
  graph_ = ggml_new_graph_custom(context_.get(), room, false);
  std::map<std::string, std::span<const char>> files;
  for (const auto& [key, file] : {std::pair("in_data", folder / "data.bin"),
                                  std::pair("in_model", fs::path(culprit::detail::unescaped(whole.at("model"))))}) {
    if (file.empty()) continue;
    const std::size_t size = fs::file_size(file);
    if (!mapped_.emplace_back(culprit::detail::map_file(file, size)))
      throw culprit::bad_input("cannot read " + culprit::detail::quote(file.string()));
    files[key] = {mapped_.back().get(), size};
  }
  const auto weights_in = [&](std::span<const char> file) {
    ggml_backend_buffer_ptr& buffer = weights_[file.data()];
    if (!buffer) buffer.reset(ggml_backend_cpu_buffer_from_ptr(const_cast<char*>(file.data()), file.size()));
    ggml_backend_buffer_set_usage(buffer.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    return buffer.get();
  };
  const auto add_node = [&](ggml_tensor* t) {
    t->flags |= GGML_TENSOR_FLAG_COMPUTE;
    ggml_graph_add_node(graph_, t);
    return t;
  };
  for (const document& entry : whole.at("tensors")) {
    const auto ne = entry.at("ne").get<culprit::ggml::value::extents>();
    ggml_tensor* t = ggml_new_tensor_1d(context_.get(), GGML_TYPE_F32, 0);
    t->type = named(entry.at("type"), GGML_TYPE_COUNT, ggml_type_name);
    std::ranges::copy(ne, t->ne);
    std::ranges::copy(entry.at("nb").get<culprit::ggml::value::steps>(), t->nb);
    ggml_set_name(t, culprit::detail::unescaped(entry.at("name")).c_str());
    for (const auto& [key, bytes] : files) {
      if (!entry.contains(key)) continue;
      const auto offset = entry[key].get<std::size_t>();
      if (offset > bytes.size() || ggml_nbytes(t) > bytes.size() - offset)
        throw culprit::bad_input("the data of " + culprit::detail::quote(t->name) + " is cut short");
      t->data = const_cast<char*>(bytes.data() + offset);
      if (entry.value("is_weight", false)) t->buffer = weights_in(bytes);
    }
    if (entry.contains("op")) {
      t->op = named(entry["op"], GGML_OP_COUNT, ggml_op_name);
      for (std::size_t i = 0; i < std::min(std::size(t->op_params), entry.at("params").size()); ++i)
        t->op_params[i] = entry["params"][i];
      for (std::size_t i = 0; i < std::min(std::size(t->src), entry.at("sources").size()); ++i) {
        const document& operand = entry["sources"][i];
        t->src[i] = operand.is_null() ? nullptr : operand.is_string() ? t : tensors.at(operand.get<std::size_t>());
      }
      if (entry.contains("view_of"))
        std::tie(t->view_src, t->view_offs) =
            std::pair(tensors.at(entry["view_of"].get<std::size_t>()), entry.at("view_at").get<std::size_t>());
      if (entry.at("is_output")) ggml_set_output(t);
      if (in_float && (t->op == GGML_OP_MUL_MAT || t->op == GGML_OP_MUL_MAT_ID) && ggml_is_quantized(t->src[0]->type))
        t->src[0] = add_node(ggml_cast(context_.get(), t->src[0], GGML_TYPE_F32));
      add_node(t);
    }
    tensors.push_back(t);
  }
} catch (const document::exception& problem) {
  throw culprit::bad_input("the graph in " + culprit::detail::quote(source.string()) +
                           " is damaged: " + problem.what());
}

}  // namespace gguf_tool
