#include "session.hpp"

#include <ggml-cpp.h>

namespace gguf_tool {
namespace {

std::string first_error;

void keep_first_error() {
  first_error.clear();
  const auto keep = [](ggml_log_level level, const char* text, void*) {
    if (level == GGML_LOG_LEVEL_ERROR && first_error.empty()) first_error = text;
  };
  llama_log_set(keep, nullptr);
}

llama_model_ptr load_model(const std::filesystem::path& file, const llama_model_params& loading) {
  keep_first_error();
  llama_model_ptr model(llama_model_load_from_file(file.c_str(), loading));
  if (!model) throw culprit::bad_input("cannot load " + tool::in_quotes(file.string()) + ": " + first_error);
  if (llama_model_has_encoder(model.get()))
    throw culprit::bad_input("the model has an encoder; expected one that only decodes");
  return model;
}

std::vector<llama_token> tokenized(const llama_vocab* vocabulary, const std::string& text) {
  std::vector<llama_token> tokens;
  const auto tokenize = [&] {
    return llama_tokenize(vocabulary, text.data(), static_cast<std::int32_t>(text.size()), tokens.data(),
                          static_cast<std::int32_t>(tokens.size()), true, true);
  };
  tokens.resize(static_cast<std::size_t>(-tokenize()));
  tokenize();
  return tokens;
}

/// The list ends with an empty key.
std::vector<llama_model_kv_override> overrides_in(const llama_settings& settings) {
  std::vector<llama_model_kv_override> out;
  for (const auto& [key, text] : settings) {
    if (key.starts_with('-')) continue;
    llama_model_kv_override& made = out.emplace_back();
    key.copy(made.key, sizeof made.key - 1);
    const double number = std::stod(text.substr(text.find(':') + 1));
    if (text.starts_with("float")) {
      std::tie(made.tag, made.val_f64) = std::pair(LLAMA_KV_OVERRIDE_TYPE_FLOAT, number);
    } else if (text.starts_with("bool")) {
      std::tie(made.tag, made.val_bool) = std::pair(LLAMA_KV_OVERRIDE_TYPE_BOOL, number != 0);
    } else {
      std::tie(made.tag, made.val_i64) = std::pair(LLAMA_KV_OVERRIDE_TYPE_INT, static_cast<std::int64_t>(number));
    }
  }
  out.emplace_back();
  return out;
}

llama_context_params context_of(const llama_settings& settings) {
  const auto count = [&](const char* flag) { return static_cast<std::uint32_t>(std::stoul(settings.at(flag))); };
  llama_context_params out = llama_context_default_params();
  out.n_ctx = count("-c");
  out.n_batch = count("-b");
  out.n_ubatch = count("-ub");
  out.n_threads = out.n_threads_batch = std::stoi(settings.at("-t"));
  out.flash_attn_type = settings.at("-fa") == "auto" ? LLAMA_FLASH_ATTN_TYPE_AUTO
                        : settings.at("-fa") == "on" ? LLAMA_FLASH_ATTN_TYPE_ENABLED
                                                     : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  out.type_k = type_named(settings.at("-ctk"));
  out.type_v = type_named(settings.at("-ctv"));
  out.swa_full = settings.at("--swa-full") == "on";
  out.offload_kqv = settings.at("-nkvo") == "off";
  out.op_offload = settings.at("--no-op-offload") == "off";
  return out;
}

}  // namespace

std::vector<llama_token> prompt_of(const request& asked) {
  llama_model_params loading = llama_model_default_params();
  loading.vocab_only = true;
  const llama_model_ptr model = load_model(asked.source, loading);
  const llama_vocab* vocabulary = llama_model_get_vocab(model.get());
  const auto tokens_by = [&](const llama_vocab* words) {
    if (asked.tokens.empty() && llama_vocab_type(words) == LLAMA_VOCAB_TYPE_NONE)
      throw culprit::bad_input("the model has no vocabulary; expected --tokens");
    return asked.tokens.empty() ? tokenized(words, asked.prompt) : asked.tokens;
  };
  std::vector<llama_token> tokens = tokens_by(vocabulary);
  if (asked.trusted) {
    const llama_model_ptr first = load_model(*asked.trusted, loading);
    if (llama_vocab_n_tokens(llama_model_get_vocab(first.get())) != llama_vocab_n_tokens(vocabulary))
      throw culprit::bad_input("the two files have vocabularies of different sizes; expected two forms of one model");
    if (tokens_by(llama_model_get_vocab(first.get())) != tokens)
      throw culprit::bad_input(
          "the two files split the prompt into different tokens, so one has a wrong tokenizer; expected --tokens, to "
          "compare the rest");
  }
  if (tokens.empty()) throw culprit::bad_input("the prompt has no token; expected at least one");
  for (const llama_token token : tokens) {
    if (token < 0 || token >= llama_vocab_n_tokens(vocabulary))
      throw culprit::bad_input("there is no token " + std::to_string(token) + "; expected 0 to " +
                               std::to_string(llama_vocab_n_tokens(vocabulary) - 1));
  }
  return tokens;
}

void unload_accelerators_but(ggml_backend_dev_t kept) {
  for (std::size_t i = 0; i < ggml_backend_dev_count(); ++i) {
    ggml_backend_dev_t device = ggml_backend_dev_get(i);
    if (device == kept || ggml_backend_dev_type(device) != GGML_BACKEND_DEVICE_TYPE_ACCEL) continue;
    ggml_backend_unload(ggml_backend_dev_backend_reg(device));
    --i;
  }
}

session::session(const std::filesystem::path& model, ggml_backend_dev_t device, const llama_settings& settings,
                 std::size_t length, std::function<void(node)> observe)
    : observe_(std::move(observe)) {
  const bool holds_layers = device != nullptr && ggml_backend_dev_type(device) != GGML_BACKEND_DEVICE_TYPE_CPU &&
                            ggml_backend_dev_type(device) != GGML_BACKEND_DEVICE_TYPE_ACCEL;
  std::array<ggml_backend_dev_t, 2> devices{holds_layers ? device : nullptr};
  const std::vector<llama_model_kv_override> overrides = overrides_in(settings);
  llama_model_params loading = llama_model_default_params();
  loading.devices = devices.data();
  loading.kv_overrides = overrides.data();
  loading.n_gpu_layers = settings.at("-ngl").starts_with('a') ? -1 : std::stoi(settings.at("-ngl"));
  loading.use_extra_bufts = device != nullptr && settings.at("-nr") == "off";
  model_ = load_model(model, loading);

  llama_context_params running = context_of(settings);
  if (running.n_ctx == 0 && std::cmp_less(llama_model_n_ctx_train(model_.get()), length))
    running.n_ctx = static_cast<std::uint32_t>(length);
  // It is asked about every op before any has run. To want a result would end the graph there.
  running.cb_eval = [](ggml_tensor* t, bool is_asking, void* self) {
    if (is_asking && (t->flags & GGML_TENSOR_FLAG_COMPUTE) != 0) static_cast<session*>(self)->observe_(t);
    return !is_asking;
  };
  running.cb_eval_user_data = this;
  keep_first_error();
  context_.reset(llama_init_from_model(model_.get(), running));
  if (!context_) throw culprit::bad_input("llama.cpp refuses these settings: " + first_error);
}

value session::decode(const batch& next) {
  const std::int64_t words = llama_vocab_n_tokens(llama_model_get_vocab(model_.get()));
  const std::size_t row = static_cast<std::size_t>(words) * sizeof(float);
  std::vector<llama_token> tokens = next.tokens;
  std::vector<std::int8_t> is_wanted(next.is_wanted.begin(), next.is_wanted.end());
  llama_batch sent = llama_batch_get_one(tokens.data(), static_cast<std::int32_t>(tokens.size()));
  sent.logits = is_wanted.data();
  keep_first_error();
  if (llama_decode(context_.get(), sent) != 0) throw culprit::backend_error("llama.cpp cannot decode: " + first_error);
  std::vector<std::uint8_t> bytes;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (is_wanted[i] == 0) continue;
    const auto* logits =
        reinterpret_cast<const std::uint8_t*>(llama_get_logits_ith(context_.get(), static_cast<std::int32_t>(i)));
    if (logits == nullptr) throw culprit::bad_input("the model gives no logits; expected one that generates text");
    bytes.insert(bytes.end(), logits, logits + row);
  }
  return float_rows(words, std::move(bytes));
}

}  // namespace gguf_tool
