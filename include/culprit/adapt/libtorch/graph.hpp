#pragma once

#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/ir/ir.h>

#include <culprit/adapt/libtorch/value.hpp>
#include <culprit/graph/region.hpp>
#include <sstream>
#include <unordered_map>

namespace culprit::detail {

/// A node, and every node in its blocks at any depth.
inline std::vector<const torch::jit::Node*> torch_nodes_within(const torch::jit::Node* outer) {
  std::vector<const torch::jit::Node*> out{outer};
  for (std::size_t i = 0; i < out.size(); ++i) {
    for (const torch::jit::Block* block : out[i]->blocks()) {
      out.push_back(block->param_node());
      for (const torch::jit::Node* inner : block->nodes()) out.push_back(inner);
      out.push_back(block->return_node());
    }
  }
  return out;
}

/// Every node of a graph at any depth, to be changed.
inline std::vector<torch::jit::Node*> all_torch_nodes(torch::jit::Graph& g) {
  std::vector<torch::jit::Node*> out;
  for (const torch::jit::Node* outer : g.nodes()) {
    for (const torch::jit::Node* n : torch_nodes_within(outer)) out.push_back(const_cast<torch::jit::Node*>(n));
  }
  return out;
}

/// Also those within lists and tuples.
inline void change_constant_tensors(torch::jit::Graph& g, const std::function<at::Tensor(const at::Tensor&)>& change) {
  for (torch::jit::Node* n : all_torch_nodes(g)) {
    if (n->kind() != c10::prim::Constant || !n->hasAttribute(c10::attr::value)) continue;
    const torch::jit::AttributeKind kind = n->kindOf(c10::attr::value);
    if (kind == torch::jit::AttributeKind::t) n->t_(c10::attr::value, change(n->t(c10::attr::value)));
    if (kind == torch::jit::AttributeKind::ival)
      n->ival_(c10::attr::value, map_tensors(n->ival(c10::attr::value), change));
  }
}

/// These can give their first operand back, and their schemas do not say so.
inline bool is_undeclared_torch_view(const torch::jit::Node* n) {
  namespace aten = c10::aten;
  constexpr std::array kinds{aten::dropout, aten::feature_dropout, aten::alpha_dropout, aten::feature_alpha_dropout,
                             aten::type_as, aten::_unsafe_view};
  return std::ranges::find(kinds, n->kind()) != kinds.end();
}

inline const c10::AliasInfo* torch_alias(const torch::jit::Node* n, std::size_t operand) {
  const c10::FunctionSchema* schema = n->maybeSchema();
  return schema == nullptr || operand >= schema->arguments().size() ? nullptr
                                                                    : schema->arguments()[operand].alias_info();
}

inline bool torch_writes(const torch::jit::Node* n, std::size_t operand) {
  const c10::AliasInfo* alias = torch_alias(n, operand);
  return alias != nullptr && alias->isWrite();
}

}  // namespace culprit::detail

/// An If or a Loop is one op, which reads whatever its blocks capture.
template <>
struct culprit::graph_traits<torch::jit::Graph> {
  using graph = torch::jit::Graph;
  using node = const torch::jit::Node*;
  using values = std::vector<const torch::jit::Value*>;

  static std::vector<node> nodes(const graph& g) {
    std::vector<node> out{g.param_node()};
    for (const node n : g.nodes()) out.push_back(n);
    return out;
  }

  static values inputs(const graph& g, node n) {
    values out;
    for (const node inner : detail::torch_nodes_within(n)) {
      for (const torch::jit::Value* v : inner->inputs()) {
        if (v->node()->owningBlock() == g.block()) out.push_back(v);
      }
    }
    return out;
  }

  static values outputs(const graph&, node n) { return n->outputs().vec(); }
  static values outputs(const graph& g) { return g.outputs().vec(); }

  /// The tracer spells a list such as a stride as constants in a ListConstruct.
  static node_kind kind(const graph& g, node n) {
    const auto is_constant = [](const torch::jit::Value* v) { return v->node()->kind() == c10::prim::Constant; };
    if (n == g.param_node()) return node_kind::input;
    return n->kind() == c10::prim::Constant ||
                   (n->kind() == c10::prim::ListConstruct && std::ranges::all_of(n->inputs(), is_constant))
               ? node_kind::constant
               : node_kind::op;
  }

  static bool is_tensor(const graph&, node n) {
    return std::ranges::all_of(
        n->outputs(), [](const torch::jit::Value* v) { return v->type()->kind() == c10::TypeKind::TensorType; });
  }

  static values overwrites(const graph& g, node n) {
    values out;
    for (const node inner : detail::torch_nodes_within(n)) {
      for (std::size_t i = 0; i < inner->inputs().size(); ++i) {
        if (!detail::torch_writes(inner, i)) continue;
        // A write within a block may reach any mutable value that the block is given.
        if (inner != n) return mutable_ones(inputs(g, n));
        out.push_back(n->input(i));
      }
    }
    return out;
  }

  static values views(const graph& g, node n) {
    // A list that only goes into ops such as cat would tie its items together for nothing.
    const auto only_reads = [](const torch::jit::Use& use) {
      return use.user->kind() == c10::prim::Return ||
             (use.user->maybeSchema() != nullptr && detail::torch_alias(use.user, use.offset) == nullptr);
    };
    if (n->kind() == c10::prim::ListConstruct && std::ranges::all_of(n->output()->uses(), only_reads)) return {};
    if (detail::is_undeclared_torch_view(n)) return {n->input(0)};
    if (n->maybeSchema() == nullptr || n->kind().is_prim()) return mutable_ones(inputs(g, n));
    values out;
    for (std::size_t i = 0; i < n->inputs().size(); ++i) {
      if (detail::torch_alias(n, i) != nullptr) out.push_back(n->input(i));
    }
    return out;
  }

  static std::string name(const graph& g, node n) {
    return n->outputs().empty() ? "" : value_name(g, n->outputs().front());
  }
  static std::string value_name(const graph&, const torch::jit::Value* v) { return '%' + v->debugName(); }
  static std::string op(const graph&, node n) { return n->kind().toQualString(); }

  /// Its constant operands that are no tensors, by the schema's names.
  static std::string attributes(const graph& g, node n) {
    const c10::FunctionSchema* schema = n->maybeSchema();
    std::string out;
    for (std::size_t i = 0; schema != nullptr && i < (std::min)(n->inputs().size(), schema->arguments().size()); ++i) {
      const node source = n->input(i)->node();
      if (kind(g, source) == node_kind::constant && !is_tensor(g, source) && !n->input(i)->mustBeNone())
        out += (out.empty() ? "" : " ") + schema->arguments()[i].name() + '=' + constant_type(g, source);
    }
    return out;
  }

  static std::string constant_type(const graph& g, node n) {
    if (n->kind() == c10::prim::ListConstruct) {
      std::string out;
      for (const torch::jit::Value* item : n->inputs())
        out += (out.empty() ? "" : ", ") + constant_type(g, item->node());
      return '[' + out + ']';
    }
    const c10::IValue held = torch::jit::toIValue(n->output()).value_or(c10::IValue());
    std::string out;
    detail::for_each_view(held, [&](const tensor_view& view) { out = to_string(view); });
    return held.isTensor() || held.isTensorList() ? out : (std::ostringstream() << held).str();
  }

 private:
  static values mutable_ones(values all) {
    std::erase_if(all, [](const torch::jit::Value* v) {
      return v->type()->kind() != c10::TypeKind::TensorType && v->type()->containedTypes().empty();
    });
    return all;
  }
};

namespace culprit::libtorch {

/// A region as a graph of its own, with its own copies of the constant tensors.
inline std::shared_ptr<torch::jit::Graph> to_graph(const region<torch::jit::Graph>& r) {
  using torch::jit::Value;
  auto out = std::make_shared<torch::jit::Graph>();
  std::unordered_map<const Value*, Value*> copies, exposed;
  for (const Value* v : r.inputs()) copies[v] = out->addInput()->copyMetadata(const_cast<Value*>(v));
  const std::vector<bool> is_overwritten = r.overwritten_outputs();
  for (std::size_t i = 0; i < is_overwritten.size(); ++i) {
    if (is_overwritten[i] && r.outputs()[i]->type()->kind() == c10::TypeKind::TensorType)
      exposed[r.outputs()[i]] = nullptr;
  }
  for (const auto* nodes : {&r.constants(), &r.ops()}) {
    for (const torch::jit::Node* n : *nodes) {
      torch::jit::Node* copy =
          out->insertNode(out->createClone(const_cast<torch::jit::Node*>(n), [&](Value* v) { return copies.at(v); }));
      for (std::size_t i = 0; i < n->outputs().size(); ++i) {
        copies[n->outputs()[i]] = copy->output(i);
        if (exposed.contains(n->outputs()[i]))
          exposed[n->outputs()[i]] = out->insert(c10::aten::clone, {copy->output(i)});
      }
    }
  }
  for (const Value* v : r.outputs()) out->registerOutput(exposed.contains(v) ? exposed[v] : copies.at(v));
  // A schema does not declare every write: batch_norm's to its running statistics, for one.
  detail::change_constant_tensors(*out, tensor_traits<at::Tensor>::clone);
  return out;
}

}  // namespace culprit::libtorch
