#include "pinning.hpp"

#include "devices.hpp"

namespace gguf_tool {
namespace {

/// What lies between a product and its sort stays whole, since devices fuse it.
std::vector<std::size_t> places_to_pin(const std::vector<node>& ops, bool pins_all) {
  std::vector<std::size_t> places;
  std::unordered_set<node> feeds_sort;
  for (std::size_t i = ops.size(); i-- > 0;) {
    const node t = ops[i];
    const bool leads_to_sort = t->op == GGML_OP_ARGSORT || t->op == GGML_OP_TOP_K || feeds_sort.contains(t);
    if (t->op == GGML_OP_MUL_MAT || t->op == GGML_OP_MUL_MAT_ID) {
      if (leads_to_sort || pins_all) places.push_back(i);
    } else if (leads_to_sort) {
      feeds_sort.insert(std::begin(t->src), std::end(t->src));
    }
  }
  return places;
}

}  // namespace

pinned_results products_to_pin(const std::vector<node>& ops, const std::filesystem::path& folder, bool pins_all) {
  const std::vector<std::size_t> places = places_to_pin(ops, pins_all);
  if (places.empty()) return {};
  const saved_graph saved(folder);
  std::vector<ggml_tensor*> copies = saved.tensors;
  std::erase_if(copies, [](node t) { return t->op == GGML_OP_NONE; });
  for (const std::size_t place : places) ggml_set_output(copies.at(place));
  const culprit::region whole{culprit::indexed_graph(saved.graph())};
  const std::vector<value> results = cpu().run(whole, {});
  pinned_results out;
  for (const std::size_t place : places) {
    const auto found = std::ranges::find(whole.outputs(), copies[place]);
    out[ops[place]] = results.at(static_cast<std::size_t>(found - whole.outputs().begin())).bytes();
  }
  return out;
}

}  // namespace gguf_tool
