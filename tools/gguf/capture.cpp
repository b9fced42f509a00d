#include "capture.hpp"

namespace gguf_tool {

model_recorder::model_recorder(const std::filesystem::path& model, const llama_settings& settings, std::size_t length)
    : file_(model), session_(model, nullptr, settings, length, [this](node t) { observe_(t); }) {}

value model_recorder::save_step(const batch& next, const std::filesystem::path& folder,
                                std::function<placement(node)> placement_of) {
  graph_writer writer(folder, [&](node leaf) -> std::optional<stored_bytes> {
    const auto found = file_.weights.find(leaf->name);
    if (found == file_.weights.end() || ggml_nbytes(found->second.tensor) != ggml_nbytes(leaf)) return std::nullopt;
    return found->second.place;
  });
  observe_ = [&](node t) { writer.add_op(t, (t->flags & GGML_TENSOR_FLAG_OUTPUT) != 0, placement_of(t)); };
  value logits = session_.decode(next);
  writer.finish();
  // Some models rule a token out with minus infinity.
  if (!std::ranges::all_of(floats_of(logits), [](float x) { return x < std::numeric_limits<float>::infinity(); }))
    throw culprit::reference_error("the logits are not finite on the CPU either, so the model or its file is at fault");
  return logits;
}

}  // namespace gguf_tool
