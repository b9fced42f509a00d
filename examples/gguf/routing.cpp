#include "routing.hpp"

#include "devices.hpp"

namespace gguf_tool {
namespace {

/// Their places in `ops`. What lies between a product and its sort stays whole, since devices fuse it.
std::vector<std::size_t> products_before_sorts(const std::vector<node>& ops) {
  std::vector<std::size_t> places;
  std::unordered_set<node> feeds_sort;
  for (std::size_t i = ops.size(); i-- > 0;) {
    const node t = ops[i];
    if (t->op != GGML_OP_ARGSORT && t->op != GGML_OP_TOP_K && !feeds_sort.contains(t)) continue;
    if (t->op == GGML_OP_MUL_MAT) {
      places.push_back(i);
    } else {
      feeds_sort.insert(std::begin(t->src), std::end(t->src));
    }
  }
  return places;
}

}  // namespace

pinned_results routing_scores(const std::vector<node>& ops, const std::filesystem::path& folder) {
  const std::vector<std::size_t> places = products_before_sorts(ops);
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
