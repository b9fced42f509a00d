#pragma once

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/jit/passes/shape_analysis.h>
#include <torch/csrc/jit/runtime/interpreter.h>

#include <culprit/adapt/libtorch/modules.hpp>
#include <culprit/culprit.hpp>

namespace culprit::detail {

inline at::Tensor torch_cast(const at::Tensor& t, at::ScalarType from, at::ScalarType to) {
  return t.scalar_type() == from ? t.to(to) : t;
}

/// Its float32 constants, and the ops that ask for float32.
inline void narrow_torch_graph(const std::shared_ptr<torch::jit::Graph>& g, at::ScalarType narrow) {
  torch::jit::EraseShapeInformation(g);
  change_constant_tensors(*g, [&](const at::Tensor& t) { return torch_cast(t, at::kFloat, narrow); });
  for (torch::jit::Node* n : all_torch_nodes(*g)) {
    const std::optional<int> operand =
        n->maybeSchema() == nullptr ? std::nullopt : n->maybeSchema()->argumentIndexWithName("dtype");
    if (!operand || torch::jit::toIValue(n->input(static_cast<std::size_t>(*operand))) != c10::IValue(at::kFloat))
      continue;
    const torch::jit::WithInsertPoint before(n);
    n->replaceInput(static_cast<std::size_t>(*operand), g->insertConstant(narrow));
  }
}

/// Factories and arithmetic on integers give float32 unasked, which only a run can tell.
inline void narrow_torch_results(torch::jit::Graph& g, at::ScalarType narrow) {
  for (torch::jit::Node* n : all_torch_nodes(g)) {
    if (!n->kind().is_aten() || n->outputs().size() != 1 || n->output()->type()->kind() != c10::TypeKind::TensorType)
      continue;
    const torch::jit::WithInsertPoint after(n->next());
    torch::jit::Value* cast =
        g.insert(c10::aten::_autocast_to_reduced_precision, {n->output(), true, true, narrow, narrow});
    n->output()->replaceAllUsesAfterNodeWith(cast->node(), cast);
  }
}

class torch_program {
 public:
  torch_program(const std::shared_ptr<torch::jit::Graph>& g, at::ScalarType precision)
      : code_(g, "region"), precision_(precision) {}

  std::vector<c10::IValue> operator()(arguments<c10::IValue> inputs) const {
    return run({inputs.begin(), inputs.end()});
  }

  /// With respect to each float tensor among the inputs.
  [[nodiscard]] std::vector<c10::IValue> gradients(arguments<c10::IValue> inputs,
                                                   arguments<const c10::IValue> weights) const {
    const c10::AutoGradMode recording(true);
    std::vector<at::Tensor> leaves, results, factors;
    torch::jit::Stack stack;
    // The graph gets a copy, since it may write to it, and autograd forbids that of a leaf.
    for (const c10::IValue& input : inputs)
      stack.push_back(map_tensors(input, [&](const at::Tensor& t) {
        return t.is_floating_point() ? detail::clone(leaves.emplace_back(t.detach().requires_grad_())) : t;
      }));
    for (const c10::IValue& output : run(std::move(stack)))
      map_tensors(output, [&](const at::Tensor& t) { return results.emplace_back(t); });
    for (const c10::IValue& weight : weights)
      map_tensors(weight, [&](const at::Tensor& t) { return factors.emplace_back(t); });

    at::Tensor loss;
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!results[i].requires_grad()) continue;
      const at::Tensor term = results[i].mul(factors.at(i)).sum();
      loss = loss.defined() ? loss.add(term) : term;
    }
    std::vector<at::Tensor> found(leaves.size());
    if (loss.defined() && !leaves.empty()) found = torch::autograd::grad({loss}, leaves, {}, false, false, true);
    std::vector<c10::IValue> out;
    for (std::size_t i = 0; i < leaves.size(); ++i)
      out.emplace_back(found[i].defined() ? found[i] : leaves[i].new_zeros(leaves[i].sizes()));
    return out;
  }

 private:
  [[nodiscard]] torch::jit::Stack run(torch::jit::Stack stack) const {
    const auto cast_all = [&](at::ScalarType from, at::ScalarType to) {
      for (c10::IValue& value : stack)
        value = from == to ? value : map_tensors(value, [&](const at::Tensor& t) { return torch_cast(t, from, to); });
    };
    cast_all(at::kFloat, precision_);
    try {
      torch::jit::InterpreterState(code_).run(stack);
    } catch (const std::exception& failure) {
      // The traceback before it changes with every cut, and would tell one failure from itself.
      const std::string text = failure.what();
      const std::size_t last = text.rfind("RuntimeError: ");
      if (last == std::string::npos) throw;
      throw backend_error(text.substr(last, text.find('\n', last) - last), text);
    }
    cast_all(precision_, at::kFloat);
    return stack;
  }

  torch::jit::Code code_;
  at::ScalarType precision_;
};

}  // namespace culprit::detail

namespace culprit::libtorch {

/// TorchScript's plain interpreter, which optimizes nothing. As it is, it is the reference.
struct interpreter {
  /// Gets a copy of each region, and gives the graph to run: `freeze`, `optimize_for_inference` or your own.
  std::function<std::shared_ptr<torch::jit::Graph>(const std::shared_ptr<torch::jit::Graph>&)> pass{};
  /// What float32 inputs and weights are cast to, such as at::kBFloat16. The results are cast back.
  at::ScalarType precision = at::kFloat;

  [[nodiscard]] detail::torch_program compile(const region<torch::jit::Graph>& r) const {
    std::shared_ptr<torch::jit::Graph> g = to_graph(r);
    if (precision != at::kFloat) detail::narrow_torch_graph(g, precision);
    if (pass) g = pass(g);
    // After the pass, whose patterns the casts would break.
    if (precision != at::kFloat) detail::narrow_torch_results(*g, precision);
    return {g, precision};
  }
};

}  // namespace culprit::libtorch
