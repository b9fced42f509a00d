#include "saved_graph.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <nlohmann/json.hpp>

#include "common/paths.hpp"

namespace gguf_tool {
namespace {

namespace fs = std::filesystem;
using document = nlohmann::json;

constexpr int graph_version = 1;

/// By name, since ggml numbers its types and ops anew from time to time.
template <class Enum>
Enum named(const std::string& name, int count, const char* (*name_of)(Enum)) {
  for (int number = 0; number < count; ++number) {
    const char* known = name_of(static_cast<Enum>(number));
    if (known != nullptr && name == known) return static_cast<Enum>(number);
  }
  throw culprit::bad_input("this ggml has no " + tool::in_quotes(name));
}

/// JSON holds only UTF-8, so each byte past ASCII is written as %XX, and so is the percent sign.
std::string as_json(std::string_view name) {
  std::ostringstream out;
  for (const char c : name) {
    const int byte = static_cast<unsigned char>(c);
    byte > 127 || c == '%' ? out << '%' << std::uppercase << std::hex << byte : out << c;
  }
  return out.str();
}

std::string from_json(std::string name) {
  for (std::size_t at = name.find('%'); at != std::string::npos; at = name.find('%', at + 1))
    name.replace(at, 3, 1, static_cast<char>(std::strtol(name.substr(at + 1, 2).c_str(), nullptr, 16)));
  return name;
}

std::shared_ptr<const char> mapped(const fs::path& file, std::size_t size) {
  const int opened = ::open(file.c_str(), O_RDONLY | O_CLOEXEC);
  void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, opened, 0);
  if (opened >= 0) ::close(opened);
  if (start == MAP_FAILED) throw culprit::bad_input("cannot read " + tool::in_quotes(file.string()));
  return {static_cast<const char*>(start), [start, size](const char*) { ::munmap(start, size); }};
}

document describe(node t) {
  return {{"name", as_json(t->name)},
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
    if (t->op == GGML_OP_NONE && t->buffer != nullptr &&
        ggml_backend_buffer_get_usage(t->buffer) == GGML_BACKEND_BUFFER_USAGE_WEIGHTS)
      leaf["is_weight"] = true;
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
    if (const node memory = culprit::ggml::memory_source(t)) {
      const std::size_t number = number_of(memory);
      entry["view_of"] = tensors[number].value("view_of", number);
      entry["view_at"] = tensors[number].value("view_at", std::size_t{0}) + t->view_offs - memory->view_offs;
    }
    if (!pinned.contains(t)) numbers[t] = tensors.size();
    tensors.push_back(std::move(entry));
  }
  fs::create_directories(folder);
  tool::write_bytes(folder / "data.bin", data + '\0');
  const document whole{{"version", graph_version}, {"model", as_json(model.string())}, {"tensors", std::move(tensors)}};
  tool::write_bytes(folder / "graph.json", whole.dump());
}

saved_graph::saved_graph(const fs::path& source, bool in_float) try : folder(source) {
  const document whole = document::parse(std::ifstream(folder / "graph.json"));
  if (whole.at("version") != graph_version)
    throw culprit::bad_input("the graph in " + tool::in_quotes(folder.string()) + " is of a newer version; expected 1");
  const std::size_t room = 2 * whole.at("tensors").size() + 1;
  context_.reset(ggml_init({room * ggml_tensor_overhead() + ggml_graph_overhead_custom(room, false), nullptr, true}));
  graph_ = ggml_new_graph_custom(context_.get(), room, false);
  std::map<std::string, std::span<const char>> files;
  for (const auto& [key, file] :
       {std::pair("in_data", folder / "data.bin"), std::pair("in_model", fs::path(from_json(whole.at("model"))))}) {
    if (file.empty()) continue;
    const std::size_t size = fs::file_size(file);
    files[key] = {mapped_.emplace_back(mapped(file, size)).get(), size};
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
    ggml_set_name(t, from_json(entry.at("name")).c_str());
    for (const auto& [key, bytes] : files) {
      if (!entry.contains(key)) continue;
      const auto offset = entry[key].get<std::size_t>();
      if (offset > bytes.size() || ggml_nbytes(t) > bytes.size() - offset)
        throw culprit::bad_input("the data of " + tool::in_quotes(t->name) + " is cut short");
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
  throw culprit::bad_input("the graph in " + tool::in_quotes(source.string()) + " is damaged: " + problem.what());
}

}  // namespace gguf_tool
