#include "walk.hpp"

namespace gguf_tool {
namespace {

using traits = culprit::graph_traits<ggml_cgraph>;

/// Whether this operand's type makes the CPU round the others.
bool is_narrow_operand(node op, std::size_t i) {
  const bool is_product = op->op == GGML_OP_MUL_MAT || op->op == GGML_OP_MUL_MAT_ID;
  return (is_product ? i == 0 : op->op == GGML_OP_FLASH_ATTN_EXT && (i == 1 || i == 2)) &&
         op->src[i]->type != GGML_TYPE_F32;
}

}  // namespace

bool cpu_rounds(node t) { return is_narrow_operand(t, 0) || is_narrow_operand(t, 1) || is_narrow_operand(t, 2); }

walk::walk(const saved_graph& saved) : saved_(&saved) {
  plan made;
  for (std::size_t id = 0; id < saved.indexed().index().node_count(); ++id)
    made.ids[saved.indexed().handle(static_cast<culprit::node_id>(id))] = static_cast<culprit::node_id>(id);
  for (std::size_t i = 0; i < saved.ops.size(); ++i) {
    if (culprit::ggml::is_view(saved.ops[i])) continue;
    for (const node operand : traits::inputs(saved.graph(), saved.ops[i])) made.last_use[owner_of(operand)] = i;
  }
  for (const node t : traits::outputs(saved.graph())) made.last_use[owner_of(t)] = SIZE_MAX;
  plan_ = std::make_shared<const plan>(std::move(made));
}

value walk::read(node t) const {
  const node owner = owner_of(t);
  const auto held = memory_.find(owner);
  if (held != memory_.end() && t == owner) return held->second;
  const std::span<const std::uint8_t> bytes =
      held != memory_.end() ? std::span(held->second.bytes())
                            : std::span(static_cast<const std::uint8_t*>(owner->data), ggml_nbytes(owner));
  return {t, bytes.subspan(std::min(t->view_offs, bytes.size()))};
}

bool walk::is_needed_from(node t, std::size_t position) const {
  const auto found = plan_->last_use.find(owner_of(t));
  return found != plan_->last_use.end() && found->second >= position;
}

walk::cut walk::cut_out(const std::vector<node>& ops, const std::vector<node>& exposed) const {
  const auto value_of = [&](node t) { return saved_->indexed().index().outputs(plan_->ids.at(t)).front(); };
  culprit::region_ids ids;
  std::vector<value> inputs;
  std::unordered_set<node> known(ops.begin(), ops.end());
  for (const node t : ops) {
    ids.ops.push_back(plan_->ids.at(t));
    for (const node operand : traits::inputs(saved_->graph(), t)) {
      if (!known.insert(operand).second) continue;
      if (operand->data != nullptr && !memory_.contains(operand)) {
        ids.constants.push_back(plan_->ids.at(operand));
      } else {
        ids.inputs.push_back(value_of(operand));
        inputs.push_back(read(operand));
      }
    }
  }
  for (const node t : exposed) ids.outputs.push_back(value_of(t));
  return {{saved_->indexed(), std::move(ids)}, std::move(inputs)};
}

value walk::compute(node t, bool in_float) const {
  if (in_float && cpu_rounds(t)) return compute_in_float(t);
  const cut alone = cut_out({t}, {t});
  return cpu().run(alone.part, culprit::lend(alone.inputs)).front();
}

value walk::compute_in_float(node t) const {
  constexpr std::size_t room = 2 * GGML_MAX_SRC + 1;
  const ggml_context_ptr context(
      ggml_init({room * ggml_tensor_overhead() + ggml_graph_overhead_custom(room, false), nullptr, true}));
  std::vector<value> held;
  ggml_tensor* op = ggml_dup_tensor(context.get(), t);
  op->op = t->op;
  std::ranges::copy(t->op_params, op->op_params);
  for (std::size_t i = 0; i < GGML_MAX_SRC; ++i) {
    const node operand = t->src[i];
    if (operand == nullptr) continue;
    ggml_tensor* leaf = ggml_dup_tensor(context.get(), operand);
    std::ranges::copy(operand->nb, leaf->nb);
    leaf->data = operand->data != nullptr && !memory_.contains(operand)
                     ? operand->data
                     : const_cast<std::uint8_t*>(held.emplace_back(read(operand)).bytes().data());
    op->src[i] = is_narrow_operand(t, i) ? ggml_cast(context.get(), leaf, GGML_TYPE_F32) : leaf;
  }
  ggml_cgraph* graph = ggml_new_graph_custom(context.get(), room, false);
  ggml_build_forward_expand(graph, op);
  return {t, cpu().run(graph_region(culprit::indexed_graph(*graph)), {}).front().bytes()};
}

void walk::keep(std::size_t position, const value& result) {
  const node t = saved_->ops[position], owner = owner_of(t);
  if (t == owner) {
    memory_.insert_or_assign(t, result);
  } else if (!result.bytes().empty()) {
    std::vector<std::uint8_t> bytes = read(owner).bytes();
    std::ranges::copy(result.bytes(), bytes.data() + t->view_offs);
    memory_.insert_or_assign(owner, value(owner, bytes));
  }
  std::erase_if(memory_,
                [&](const auto& entry) { return entry.first != owner && !is_needed_from(entry.first, position + 1); });
}

void walk::step(std::size_t position, bool in_float) {
  if (!culprit::ggml::is_view(saved_->ops[position])) keep(position, compute(saved_->ops[position], in_float));
}

}  // namespace gguf_tool
