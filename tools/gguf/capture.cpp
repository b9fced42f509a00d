#include "capture.hpp"

#include <dlfcn.h>

#include <thread>

#include "common/text.hpp"
#include "pinning.hpp"

namespace gguf_tool {
namespace {

std::vector<llama_token> tokens_of(const request& asked, const llama_vocab* vocabulary) {
  std::vector<llama_token> tokens = asked.tokens;
  if (tokens.empty()) {
    if (llama_vocab_type(vocabulary) == LLAMA_VOCAB_TYPE_NONE)
      throw culprit::bad_input("the model has no vocabulary; expected --tokens");
    const auto tokenize = [&] {
      return llama_tokenize(vocabulary, asked.prompt.data(), static_cast<std::int32_t>(asked.prompt.size()),
                            tokens.data(), static_cast<std::int32_t>(tokens.size()), true, true);
    };
    tokens.resize(static_cast<std::size_t>(-tokenize()));
    tokenize();
  }
  if (tokens.empty()) throw culprit::bad_input("the prompt has no token; expected at least one");
  for (const llama_token token : tokens) {
    if (token < 0 || token >= llama_vocab_n_tokens(vocabulary))
      throw culprit::bad_input("there is no token " + std::to_string(token) + "; expected 0 to " +
                               std::to_string(llama_vocab_n_tokens(vocabulary) - 1));
  }
  return tokens;
}

}  // namespace

model_recorder::model_recorder(const request& asked)
    : file_(std::filesystem::absolute(asked.source)), pins_all_(asked.checks_each_product) {
  static std::string first_error;
  const auto keep_error = [](ggml_log_level level, const char* text, void*) {
    if (level == GGML_LOG_LEVEL_ERROR && first_error.empty()) first_error = text;
  };
  llama_log_set(keep_error, nullptr);
  const auto refusal = [&] {
    return culprit::bad_input("cannot load " + tool::in_quotes(asked.source.string()) + ": " + first_error);
  };
  // With BLAS the graph would be split, and repacked weights cannot be read back.
  if (ggml_backend_reg_t blas = ggml_backend_reg_by_name("BLAS")) {
    // Its code must stay, since it may be the candidate.
    if (Dl_info library{}; ::dladdr(blas, &library) != 0) ::dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    ggml_backend_unload(blas);
  }
  std::array<ggml_backend_dev_t, 1> no_devices{};
  llama_model_params loading = llama_model_default_params();
  loading.devices = no_devices.data();
  loading.use_extra_bufts = false;
  index_.reset(gguf_init_from_file(file_.c_str(), {true, nullptr}));
  if (index_) model_.reset(llama_model_load_from_file(file_.c_str(), loading));
  if (!model_) throw refusal();
  if (llama_model_has_encoder(model_.get()))
    throw culprit::bad_input("the model has an encoder; expected one that only decodes");
  next_ = tokens_of(asked, llama_model_get_vocab(model_.get()));

  llama_context_params running = llama_context_default_params();
  // A cache with no more cells than are used, since every probe copies it.
  running.n_ctx = static_cast<std::uint32_t>(next_.size() + asked.decode);
  running.n_batch = running.n_ubatch = static_cast<std::uint32_t>(next_.size());
  running.n_threads = running.n_threads_batch =
      static_cast<std::int32_t>(std::max(1U, std::thread::hardware_concurrency()));
  running.flash_attn_type =
      asked.has_no_flash_attention ? LLAMA_FLASH_ATTN_TYPE_DISABLED : LLAMA_FLASH_ATTN_TYPE_ENABLED;
  // It is asked about every op before any has run. To want a result would end the graph there.
  running.cb_eval = [](ggml_tensor* t, bool is_asking, void* self) {
    if (is_asking) static_cast<model_recorder*>(self)->note_op(t);
    return !is_asking;
  };
  running.cb_eval_user_data = this;
  context_.reset(llama_init_from_model(model_.get(), running));
  if (!context_) throw refusal();
}

void model_recorder::note_op(node t) {
  if ((t->flags & GGML_TENSOR_FLAG_COMPUTE) == 0 || !seen_.insert(t).second) return;
  ops_.push_back(t);
  std::vector<node> operands(std::begin(t->src), std::end(t->src));
  operands.push_back(culprit::ggml::memory_source(t));
  for (const node leaf : operands) {
    if (leaf == nullptr || !seen_.insert(leaf).second) continue;
    const std::int64_t number = gguf_find_tensor(index_.get(), leaf->name);
    leaf_data& held = leaves_[leaf];
    if (number >= 0 && gguf_get_tensor_size(index_.get(), number) == ggml_nbytes(leaf)) {
      held.offset_in_model = gguf_get_data_offset(index_.get()) + gguf_get_tensor_offset(index_.get(), number);
    } else {
      held.bytes.resize(ggml_nbytes(leaf));
      if (leaf->data != nullptr) ggml_backend_tensor_get(leaf, held.bytes.data(), 0, held.bytes.size());
    }
  }
}

void model_recorder::save_next_step(const std::filesystem::path& folder) {
  ops_.clear();
  seen_.clear();
  leaves_.clear();
  if (llama_decode(context_.get(), llama_batch_get_one(next_.data(), static_cast<std::int32_t>(next_.size()))) != 0)
    throw culprit::reference_error("llama.cpp cannot run the model on the CPU, so nothing can be blamed");
  std::vector<node> outputs = ops_;
  std::erase_if(outputs, [](node t) { return (t->flags & GGML_TENSOR_FLAG_OUTPUT) == 0; });
  const float* first = llama_get_logits_ith(context_.get(), -1);
  if (first == nullptr) throw culprit::bad_input("the model gives no logits; expected one that generates text");
  const std::span logits(first, static_cast<std::size_t>(llama_vocab_n_tokens(llama_model_get_vocab(model_.get()))));
  // Some models rule a token out with minus infinity.
  if (!std::ranges::all_of(logits, [](float logit) { return logit < std::numeric_limits<float>::infinity(); }))
    throw culprit::reference_error("the logits are not finite on the CPU either, so the model or its file is at fault");
  next_ = {static_cast<llama_token>(std::ranges::max_element(logits) - logits.begin())};

  const auto data_of = [&](node leaf) { return leaves_.at(leaf); };
  save_graph(folder, ops_, outputs, data_of, file_);
  if (const pinned_results pinned = products_to_pin(ops_, folder, pins_all_); !pinned.empty())
    save_graph(folder, ops_, outputs, data_of, file_, pinned);
}

}  // namespace gguf_tool
