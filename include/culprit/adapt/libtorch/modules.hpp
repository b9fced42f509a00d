#pragma once

#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/passes/dead_code_elimination.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/serialization/import.h>

#include <culprit/adapt/libtorch/graph.hpp>
#include <filesystem>

// Between graphs and modules, on which LibTorch's optimizers and its files work.
namespace culprit::libtorch {

/// A method as a graph without `self`: calls are inlined and attributes are constants, and nothing is optimized.
inline std::shared_ptr<torch::jit::Graph> to_graph(const torch::jit::Module& module,
                                                   const std::string& method = "forward") {
  const std::shared_ptr<torch::jit::Graph> g = module.get_method(method).graph()->copy();
  torch::jit::Inline(*g);
  // One constant for each tensor or list, so that a write through one read of an attribute reaches the next.
  std::unordered_map<const void*, torch::jit::Value*> made;
  const auto constant_for = [&](const c10::IValue& held) {
    const void* identity = held.isPtrType() ? held.internalToPointer() : nullptr;
    if (identity != nullptr && made.contains(identity)) return made[identity];
    const torch::jit::WithInsertPoint first(g->block()->nodes().front());
    const c10::IValue detached = detail::map_tensors(held, [](const at::Tensor& t) { return t.detach(); });
    return made[identity] = torch::jit::tryInsertConstant(*g, detached).value_or(nullptr);
  };
  for (std::vector<std::pair<torch::jit::Value*, c10::IValue>> objects{{g->inputs()[0], module._ivalue()}};
       !objects.empty();) {
    const auto [holder, object] = objects.back();
    objects.pop_back();
    for (const torch::jit::Use& use : torch::jit::use_list(holder->uses())) {
      if (use.user->kind() != c10::prim::GetAttr) continue;
      const c10::IValue held = object.toObjectRef().getAttr(use.user->s(c10::attr::name));
      if (held.isModule()) {
        objects.emplace_back(use.user->output(), held);
      } else if (torch::jit::Value* constant = constant_for(held)) {
        use.user->output()->replaceAllUsesWith(constant);
        if (held.isTensor()) constant->setDebugName(use.user->s(c10::attr::name) + "_constant");
      }
    }
  }
  torch::jit::EliminateDeadCode(g);
  if (g->inputs()[0]->hasUses())
    throw bad_input("the method " + detail::quote(method) +
                    " needs its module for more than reading weights; expected one that can be frozen");
  g->eraseInput(0);
  return g;
}

}  // namespace culprit::libtorch

namespace culprit::detail {

/// Its forward method returns a tuple.
inline torch::jit::Module torch_module_of(const std::shared_ptr<torch::jit::Graph>& g) {
  torch::jit::Module module("__torch__.Region");
  module.register_attribute("training", c10::BoolType::get(), false);
  g->insertInput(0, "self")->setType(module.type());
  torch::jit::Value* results = g->appendNode(g->createTuple(g->outputs()))->output();
  while (!g->outputs().empty()) g->eraseOutput(0);
  g->registerOutput(results);
  module.type()->addMethod(
      module._ivalue()->compilation_unit()->create_function(c10::QualifiedName(*module.type()->name(), "forward"), g));
  return module;
}

/// The reverse.
inline std::shared_ptr<torch::jit::Graph> torch_graph_of(const torch::jit::Module& module) {
  const std::shared_ptr<torch::jit::Graph> g = libtorch::to_graph(module);
  torch::jit::Value* results = g->outputs()[0];
  const bool is_built_here = results->node()->kind() == c10::prim::TupleConstruct;
  const auto items =
      (is_built_here ? results->node()->inputs() : g->appendNode(g->createTupleUnpack(results))->outputs()).vec();
  g->eraseOutput(0);
  for (torch::jit::Value* item : items) g->registerOutput(item);
  if (is_built_here && !results->hasUses()) results->node()->destroy();
  return g;
}

}  // namespace culprit::detail

namespace culprit::libtorch {

/// A framework's `save`, for workers, bundles and the guard. `torch.jit.load` opens the file.
inline void save_region(const region<torch::jit::Graph>& r, const std::filesystem::path& folder) {
  detail::torch_module_of(to_graph(r)).save(folder / "module.pt");
}

/// Its `load`.
inline std::shared_ptr<const torch::jit::Graph> load_region(const std::filesystem::path& folder) {
  return detail::torch_graph_of(torch::jit::load(folder / "module.pt"));
}

/// `torch::jit::freeze` as a pass.
inline std::shared_ptr<torch::jit::Graph> freeze(const std::shared_ptr<torch::jit::Graph>& g) {
  return detail::torch_graph_of(torch::jit::freeze(detail::torch_module_of(g)));
}

/// `torch::jit::optimize_for_inference` as a pass.
inline std::shared_ptr<torch::jit::Graph> optimize_for_inference(const std::shared_ptr<torch::jit::Graph>& g) {
  torch::jit::Module module = detail::torch_module_of(g);
  return detail::torch_graph_of(torch::jit::optimize_for_inference(module));
}

}  // namespace culprit::libtorch
