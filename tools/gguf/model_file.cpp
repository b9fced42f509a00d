#include "model_file.hpp"

#include <llama.h>

#include <iomanip>

namespace gguf_tool {
namespace {

std::optional<std::string> scalar_text(const gguf_context* index, std::int64_t key) {
  std::ostringstream out;
  switch (gguf_get_kv_type(index, key)) {
    case GGUF_TYPE_UINT32: out << "int:" << gguf_get_val_u32(index, key); break;
    case GGUF_TYPE_INT32: out << "int:" << gguf_get_val_i32(index, key); break;
    case GGUF_TYPE_FLOAT32: out << "float:" << std::setprecision(9) << gguf_get_val_f32(index, key); break;
    case GGUF_TYPE_BOOL: out << "bool:" << gguf_get_val_bool(index, key); break;
    default: return std::nullopt;
  }
  return out.str();
}

}  // namespace

model_file::model_file(const std::filesystem::path& file) {
  std::string part = std::filesystem::absolute(file).string(), stem(part.size() + 1, '\0');
  for (int number = 0, count = 1; number < count; ++number) {
    if (number > 0) llama_split_path(part.data(), part.size() + 1, stem.c_str(), number, count);
    ggml_context* tensors = nullptr;
    const gguf_context_ptr index(gguf_init_from_file(part.c_str(), {true, &tensors}));
    if (!index) throw culprit::bad_input("cannot load " + tool::in_quotes(part) + "; expected a GGUF file");
    add(part, index.get(), contexts_.emplace_back(tensors).get());
    const std::int64_t key = gguf_find_key(index.get(), "split.count");
    if (number > 0 || key < 0 || gguf_get_kv_type(index.get(), key) != GGUF_TYPE_UINT16) continue;
    count = gguf_get_val_u16(index.get(), key);
    if (count > 1 && llama_split_prefix(stem.data(), stem.size(), part.c_str(), 0, count) == 0)
      throw culprit::bad_input(tool::in_quotes(part) +
                               " is part of a split model; expected the first, by its own name");
  }
}

void model_file::add(const std::filesystem::path& file, const gguf_context* index, ggml_context* tensors) {
  const char* bytes = mapped_.emplace_back(mapped(file)).get();
  const std::size_t size = std::filesystem::file_size(file);
  for (std::int64_t i = 0; i < gguf_get_n_tensors(index); ++i) {
    ggml_tensor* t = ggml_get_tensor(tensors, gguf_get_tensor_name(index, i));
    const std::size_t offset = gguf_get_data_offset(index) + gguf_get_tensor_offset(index, i);
    if (offset > size || ggml_nbytes(t) > size - offset)
      throw culprit::bad_input("cannot load " + tool::in_quotes(file.string()) + ": it is cut short");
    t->data = const_cast<char*>(bytes + offset);
    weights.insert({t->name, {t, {file, offset}}});
  }
  const std::int64_t kind = gguf_find_key(index, "general.architecture");
  if (kind < 0 || gguf_get_kv_type(index, kind) != GGUF_TYPE_STRING) return;
  for (std::int64_t key = 0; key < gguf_get_n_kv(index); ++key) {
    const std::string name = gguf_get_key(index, key);
    if (const auto text = scalar_text(index, key);
        text && name.starts_with(gguf_get_val_str(index, kind) + std::string(".")))
      metadata[name] = *text;
  }
}

}  // namespace gguf_tool
