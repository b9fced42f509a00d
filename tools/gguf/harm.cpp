#include "harm.hpp"

#include <regex>

#include "agreement.hpp"

namespace gguf_tool {
namespace {

value record_all(const std::filesystem::path& model, llama_settings settings, const std::vector<llama_token>& tokens,
                 const std::filesystem::path& folder) {
  settings["-b"] = settings["-ub"] = std::to_string(tokens.size());
  return model_recorder(model, settings, tokens.size())
      .save_step({tokens, std::vector(tokens.size(), true)}, folder, [](node) { return placement(); });
}

/// The number in "blk.7.attn_q.weight". A tensor of no layer stands alone.
std::string layer_of(const std::string& name) {
  return name.starts_with("blk.") ? name.substr(4, name.find('.', 4) - 4) : name;
}

/// Each position counts alike, though the first often holds far larger numbers.
double error_by_rows(const value& expected, const value& actual) {
  const auto width = static_cast<std::size_t>(width_of(expected));
  double sum = 0;
  for (std::size_t at = 0; at < floats_of(expected).size(); at += width)
    sum += std::min(1.0, culprit::compare(floats_of(expected).subspan(at, width), floats_of(actual).subspan(at, width),
                                          culprit::rules::nmse{})
                             .nmse);
  return sum;
}

void take_data(ggml_tensor* leaf, const ggml_tensor& source) {
  std::tie(leaf->type, leaf->data) = std::tie(source.type, source.data);
  std::ranges::copy(source.nb, leaf->nb);
}

}  // namespace

hybrid_step::hybrid_step(const std::filesystem::path& first, const llama_settings& settings,
                         const std::vector<llama_token>& tokens, const model_file& second)
    : second_(second), expected_(record_all(first, settings, tokens, *scratch_)), saved_(*scratch_) {
  for (const auto& [leaf, place] : saved_.leaves) {
    const auto found = second.weights.find(leaf->name);
    if (found == second.weights.end() || !ggml_are_same_shape(leaf, found->second.tensor)) continue;
    const node other = found->second.tensor;
    const bool is_cut = std::ranges::any_of(saved_.ops, [&, own = leaf](node t) { return t->view_src == own; });
    if (leaf->type == other->type ? std::memcmp(leaf->data, other->data, ggml_nbytes(leaf)) != 0 : !is_cut)
      swappable_.insert(leaf->name);
  }
}

value hybrid_step::run(walk from, std::size_t begin, std::size_t end, const names& swapped) const {
  std::vector<std::pair<ggml_tensor*, ggml_tensor>> originals;
  for (const auto& [leaf, place] : saved_.leaves) {
    if (!swapped.contains(leaf->name)) continue;
    originals.emplace_back(leaf, *leaf);
    take_data(leaf, *second_.weights.at(leaf->name).tensor);
  }
  for (std::size_t position = begin; position < end; ++position) from.step(position);
  for (const auto& [leaf, original] : originals) take_data(leaf, original);
  return from.read(saved_.ops[end - 1]);
}

value hybrid_step::logits_with(const names& swapped) const { return run(walk(saved_), 0, saved_.ops.size(), swapped); }

double hybrid_step::harm_of(const names& swapped) const {
  return agreement_of(expected_, logits_with(swapped)).mean_kl;
}

std::map<std::string, double> hybrid_step::harm_of_each(const names& asked, effort& spent) const {
  std::map<std::string, double> out;
  walk now(saved_);
  for (std::size_t i = 0; i < saved_.ops.size(); now.step(i++)) {
    for (const node operand : saved_.ops[i]->src) {
      if (operand == nullptr || !asked.contains(operand->name) || out.contains(operand->name)) continue;
      spent.check_time();
      spent.show("the harm of tensor " + std::to_string(out.size() + 1) + " of " + std::to_string(asked.size()));
      const std::string layer = layer_of(operand->name);
      names members = asked;
      std::erase_if(members, [&](const std::string& name) { return layer_of(name) != layer; });
      const double harm = agreement_of(expected_, run(now, i, saved_.ops.size(), members)).mean_kl;
      const auto last = std::find_if(saved_.ops.begin() + static_cast<std::ptrdiff_t>(i), saved_.ops.end() - 1,
                                     [&](node t) { return t->name == "l_out-" + layer; });
      const std::size_t end = members.size() == 1 ? i + 1 : static_cast<std::size_t>(last - saved_.ops.begin()) + 1;
      const value plain = run(now, i, end, {});
      double total = std::numeric_limits<double>::min();
      for (const std::string& name : members) total += out[name] = error_by_rows(plain, run(now, i, end, {name}));
      for (const std::string& name : members) out[name] = members.size() == 1 ? harm : out[name] / total * harm;
    }
  }
  return out;
}

std::string widening_flags(const hybrid_step::names& tensors, const model_file& file) {
  std::vector<std::string> words;
  for (const std::string& name : tensors) {
    const node t = file.weights.at(name).tensor;
    const std::string type = ggml_nbytes(t) < static_cast<std::size_t>(ggml_nelements(t)) ? "q8_0" : "f16";
    if (name == "token_embd.weight" || name == "output.weight") {
      words.insert(words.end(), {name == "output.weight" ? "--output-tensor-type" : "--token-embedding-type", type});
    } else {
      words.insert(words.end(),
                   {"--tensor-type", '^' + std::regex_replace(name, std::regex(R"(\W)"), R"(\$&)") + '=' + type});
    }
  }
  return tool::command_text(words);
}

}  // namespace gguf_tool
