#include "saved_graph.hpp"

#include <fcntl.h>
#include <sys/mman.h>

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

document describe(node t) {
  return {{"name", as_json(t->name)},
          {"type", ggml_type_name(t->type)},
          {"ne", std::to_array(t->ne)},
          {"nb", std::to_array(t->nb)}};
}

}  // namespace

ggml_type type_named(const std::string& name) { return named(name, GGML_TYPE_COUNT, ggml_type_name); }

value float_rows(std::int64_t width, std::vector<std::uint8_t> bytes) {
  const std::size_t row = static_cast<std::size_t>(width) * sizeof(float), size = bytes.size();
  return {GGML_TYPE_F32,
          {width, static_cast<std::int64_t>(size / row), 1, 1},
          {sizeof(float), row, size, size},
          std::move(bytes)};
}

std::shared_ptr<const char> mapped(const fs::path& file) {
  const std::size_t size = fs::file_size(file);
  const int opened = ::open(file.c_str(), O_RDONLY | O_CLOEXEC);
  void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, opened, 0);
  if (opened >= 0) ::close(opened);
  if (start == MAP_FAILED) throw culprit::bad_input("cannot read " + tool::in_quotes(file.string()));
  return {static_cast<const char*>(start), [start, size](const char*) { ::munmap(start, size); }};
}

graph_writer::graph_writer(fs::path folder, std::function<std::optional<stored_bytes>(node)> place_of)
    : folder_(std::move(folder)), place_of_(std::move(place_of)) {
  fs::create_directories(folder_);
  data_.open(folder_ / "data.bin", std::ios::binary);
}

document& graph_writer::add_leaf(node t) {
  numbers_[t] = tensors_.size();
  document& leaf = tensors_.emplace_back(describe(t));
  if (t->op == GGML_OP_NONE && t->buffer != nullptr &&
      ggml_backend_buffer_get_usage(t->buffer) == GGML_BACKEND_BUFFER_USAGE_WEIGHTS)
    leaf["is_weight"] = true;
  return leaf;
}

void graph_writer::pin(node t, std::span<const std::uint8_t> bytes) {
  add_leaf(t)["in_data"] = size_;
  // Most of a cache is empty, and holes in the file take no room.
  for (std::size_t at = 0, piece = 1 << 16; at < bytes.size(); at += piece) {
    const auto part = bytes.subspan(at, std::min(piece, bytes.size() - at));
    if (part.front() != 0 || std::memcmp(part.data(), part.data() + 1, part.size() - 1) != 0)
      data_.seekp(static_cast<std::streamoff>(size_ + at))
          .write(reinterpret_cast<const char*>(part.data()), std::ssize(part));
  }
  size_ += GGML_PAD(ggml_nbytes(t), 64);
}

std::size_t graph_writer::number_of(node t) {
  if (numbers_.contains(t)) return numbers_[t];
  if (const std::optional<stored_bytes> place = place_of_(t)) {
    add_leaf(t).update({{"file", as_json(place->file.string())}, {"in_data", place->offset}});
  } else {
    pin(t, {static_cast<const std::uint8_t*>(t->data), t->data == nullptr ? 0 : ggml_nbytes(t)});
  }
  return numbers_[t];
}

void graph_writer::add_op(node t, bool is_output, const placement& where) {
  document entry = describe(t);
  entry.update({{"op", ggml_op_name(t->op)}, {"params", std::to_array(t->op_params)}, {"is_output", is_output}});
  if (where.is_elsewhere) entry["is_elsewhere"] = true;
  if (!where.weights_in.empty()) entry["weights_in"] = where.weights_in;
  for (const node source : t->src)
    entry["sources"].push_back(source == nullptr ? document()
                               : source == t     ? document("itself")
                                                 : document(number_of(source)));
  if (const node memory = culprit::ggml::memory_source(t)) {
    const std::size_t number = number_of(memory);
    entry["view_of"] = tensors_[number].value("view_of", number);
    entry["view_at"] = tensors_[number].value("view_at", std::size_t{0}) + t->view_offs - memory->view_offs;
  }
  numbers_[t] = tensors_.size();
  tensors_.push_back(std::move(entry));
}

void graph_writer::finish() {
  if (!data_.seekp(static_cast<std::streamoff>(size_)).put('\0').flush())
    throw culprit::harness_error("cannot write into " + tool::in_quotes(folder_.string()));
  tool::write_bytes(folder_ / "graph.json",
                    document{{"version", graph_version}, {"model", ""}, {"tensors", tensors_}}.dump());
}

void saved_graph::add_data(ggml_tensor* t, const document& entry) {
  const stored_bytes& place = leaves[t] = {folder / from_json(entry.value("file", "data.bin")), entry.at("in_data")};
  mapping& file = files_[place.file];
  if (!file.start) {
    file = {mapped(place.file), fs::file_size(place.file), nullptr};
    file.weights.reset(ggml_backend_cpu_buffer_from_ptr(const_cast<char*>(file.start.get()), file.size));
    ggml_backend_buffer_set_usage(file.weights.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  }
  if (place.offset > file.size || ggml_nbytes(t) > file.size - place.offset)
    throw culprit::bad_input("the data of " + tool::in_quotes(t->name) + " is cut short");
  t->data = const_cast<char*>(file.start.get() + place.offset);
  if (entry.value("is_weight", false)) t->buffer = file.weights.get();
}

saved_graph::saved_graph(const fs::path& source) try : folder(fs::absolute(source)) {
  const document whole = document::parse(std::ifstream(folder / "graph.json"));
  if (whole.at("version") != graph_version)
    throw culprit::bad_input("the graph in " + tool::in_quotes(source.string()) + " is of a newer version; expected 1");
  const std::size_t room = whole.at("tensors").size() + 1;
  context_.reset(ggml_init({room * ggml_tensor_overhead() + ggml_graph_overhead_custom(room, false), nullptr, true}));
  graph_ = ggml_new_graph_custom(context_.get(), room, false);
  std::vector<ggml_tensor*> tensors;
  for (const document& entry : whole.at("tensors")) {
    ggml_tensor* t = ggml_new_tensor_1d(context_.get(), GGML_TYPE_F32, 0);
    t->type = type_named(entry.at("type"));
    std::ranges::copy(entry.at("ne").get<value::extents>(), t->ne);
    std::ranges::copy(entry.at("nb").get<value::steps>(), t->nb);
    ggml_set_name(t, from_json(entry.at("name")).c_str());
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
      t->flags |= GGML_TENSOR_FLAG_COMPUTE;
      ggml_graph_add_node(graph_, t);
      placements[ops.emplace_back(t)] = {entry.value("is_elsewhere", false), entry.value("weights_in", "")};
    } else {
      add_data(t, entry);
    }
    tensors.push_back(t);
  }
  indexed_ = std::make_unique<const culprit::indexed_graph<ggml_cgraph>>(*graph_);
} catch (const document::exception& problem) {
  throw culprit::bad_input("the graph in " + tool::in_quotes(source.string()) + " is damaged: " + problem.what());
}

}  // namespace gguf_tool
