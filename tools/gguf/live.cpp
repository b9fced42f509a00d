#include "live.hpp"

#include <culprit/judge/trial.hpp>
#include <iomanip>

#include "common/paths.hpp"

namespace gguf_tool {
namespace {

/// A call to the worker is a region of one op, which reads the tokens and gives the logits.
culprit::region<plain_list> decode_call() {
  static const plain_list call{{{"tokens", "input"}, {"logits", "decode"}}, true};
  const culprit::indexed_graph whole(call);
  const culprit::node_id op = whole.index().ops().back();
  return {whole, {op}, {whole.index().outputs(op).front()}};
}

/// A token whose logits are not wanted travels as its complement.
value packed_batch(const batch& next) {
  std::vector<llama_token> codes = next.tokens;
  for (std::size_t i = 0; i < codes.size(); ++i) codes[i] = next.is_wanted[i] ? codes[i] : -1 - codes[i];
  const auto* first = reinterpret_cast<const std::uint8_t*>(codes.data());
  const std::size_t size = codes.size() * sizeof(llama_token);
  return {GGML_TYPE_I32, {std::ssize(codes), 1, 1, 1}, {sizeof(llama_token), size, size, size}, {first, first + size}};
}

batch unpacked_batch(const value& sent) {
  batch out;
  for (const llama_token code : std::span(reinterpret_cast<const llama_token*>(sent.bytes().data()),
                                          sent.bytes().size() / sizeof(llama_token))) {
    out.tokens.push_back(code < 0 ? -1 - code : code);
    out.is_wanted.push_back(code >= 0);
  }
  return out;
}

/// The same in two processes, though a scheduler reorders ops and copies their operands.
std::string key_of(node t) { return std::string(ggml_op_desc(t)) + ' ' + t->name; }

/// The scheduler gives an op to the first backend that can reach its result and compute it, and the CPU comes last.
placement placement_on(ggml_backend_dev_t device, node t) {
  if (t->buffer == nullptr) return {};
  placement out{!ggml_backend_dev_supports_buft(device, ggml_backend_buffer_get_type(t->buffer)) ||
                !ggml_backend_dev_supports_op(device, t)};
  ggml_backend_buffer_t weights = t->src[0] == nullptr ? nullptr : t->src[0]->buffer;
  if (ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU && weights != nullptr &&
      !ggml_backend_buffer_is_host(weights))
    out.weights_in = ggml_backend_buffer_name(weights);
  return out;
}

/// It tells the placements and a refusal through files, which outlast a crash.
class live_worker {
 public:
  explicit live_worker(const std::string& order) {
    // ggml's own handler would start a debugger.
    ggml_set_abort_callback([](const char* message) { std::cerr << message << '\n'; });
    std::istringstream words(order);
    device_ = open_device(words);
    unload_accelerators_but(device_);
    words >> scratch_ >> model_ >> length_;
    for (std::string key, text; words >> std::quoted(key) >> std::quoted(text);) settings_[key] = text;
  }

  value decode(const batch& next) {
    log_ = std::ofstream(scratch_ / "placements");
    try {
      if (!session_) session_.emplace(model_, device_, settings_, length_, [this](node t) { note(t); });
      return session_->decode(next);
    } catch (const culprit::bad_input& refusal) {
      tool::write_bytes(scratch_ / "refusal", refusal.what());
      throw;
    }
  }

 private:
  void note(node t) {
    if (device_ == nullptr || culprit::ggml::is_view(t)) return;
    const placement where = placement_on(device_, t);
    log_ << std::quoted(key_of(t)) << ' ' << where.is_elsewhere << ' ' << std::quoted(where.weights_in) << '\n'
         << std::flush;
  }

  ggml_backend_dev_t device_;
  std::filesystem::path scratch_, model_;
  std::size_t length_ = 0;
  llama_settings settings_;
  std::ofstream log_;
  std::optional<session> session_;
};

culprit::framework<plain_list, value> live_framework() {
  const auto start = [](const std::string& order) -> culprit::any_backend<plain_list, value> {
    return [worker = std::make_shared<live_worker>(order)](const culprit::region<plain_list>&,
                                                           culprit::arguments<value> inputs) {
      return std::vector{worker->decode(unpacked_batch(inputs[0]))};
    };
  };
  return {.name = "llama",
          .save = [](const culprit::region<plain_list>&, const std::filesystem::path&) {},
          .load = [](const std::filesystem::path&) { return culprit::loaded(decode_call()); },
          .backend = start};
}

}  // namespace

live_run::reply live_run::decode(const batch& next) {
  const std::vector sent{packed_batch(next)};
  auto [result, logits] = culprit::try_region(decode_call(), culprit::lend(sent), sent, worker_,
                                              [](const value&, const value&) { return true; });
  if (std::ifstream refusal(*scratch_ / "refusal"); refusal)
    throw culprit::bad_input(std::string(std::istreambuf_iterator<char>(refusal), {}));
  placements_.clear();
  std::ifstream log(*scratch_ / "placements");
  placement where;
  for (std::string key; log >> std::quoted(key) >> where.is_elsewhere >> std::quoted(where.weights_in);)
    placements_[key] = where;
  result.region = nullptr;
  return {result, logits.empty() ? std::nullopt : std::optional(logits.front())};
}

placement live_run::placement_of(node t) const {
  const auto found = placements_.find(key_of(t));
  return found == placements_.end() ? placement() : found->second;
}

bool live_run::lacks_flash_attention() const {
  const auto has = [&](const char* start) {
    return std::ranges::any_of(placements_, [&](const auto& entry) { return entry.first.starts_with(start); });
  };
  return has("SOFT_MAX kq") && !has("FLASH_ATTN_EXT");
}

live_launcher::live_launcher(int argc, char** argv) : workers_(culprit::serve_workers(argc, argv, live_framework())) {}

live_run live_launcher::start(const request& asked, const std::filesystem::path& model, const std::string& device,
                              const llama_settings& settings, std::size_t length) const {
  auto scratch = culprit::workers<plain_list, value>::scratch();
  std::ostringstream order;
  order << device_order(asked, device) << *scratch << ' ' << std::filesystem::absolute(model) << ' ' << length;
  for (const auto& [key, text] : settings) order << ' ' << std::quoted(key) << ' ' << std::quoted(text);
  return live_run(workers_.backend(order.str(), worker_limits(asked)), std::move(scratch));
}

}  // namespace gguf_tool
