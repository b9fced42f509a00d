#include "random_ops.hpp"

namespace tool {
namespace {

bool is_constant_false(const model& m, const std::string& name) {
  return std::ranges::any_of(m.entries(), [&](const model::entry& e) {
    const ::onnx::TensorProto* held = culprit::detail::tensor_of(e);
    return held != nullptr && e.outputs.front() == name && !culprit::detail::is_external(*held) &&
           culprit::compare(culprit::detail::from_proto(*held), value(culprit::buffer(culprit::dtype::boolean, {})))
               .passed;
  });
}

bool draws_numbers(const model& m, const model::entry& e) {
  if (e.node == nullptr || !culprit::detail::holds_random(*e.node, m.header())) return false;
  return !culprit::detail::is_random(*e.node) || e.node->op_type() != "Dropout" ||
         !is_constant_false(m, e.node->input(2));
}

}  // namespace

std::vector<culprit::node_id> random_nodes(const culprit::indexed_graph<model>& whole) {
  std::vector<culprit::node_id> out;
  for (const culprit::node_id n : whole.index().ops()) {
    if (draws_numbers(whole.graph(), whole.graph().entries()[whole.handle(n)])) out.push_back(n);
  }
  return out;
}

}  // namespace tool
