// Finds what a hand-written TorchScript pass gets wrong.
#include <ATen/ops/randn.h>
#include <torch/csrc/jit/ir/irparser.h>
#include <torch/csrc/jit/passes/subgraph_rewrite.h>

#include <culprit/adapt/libtorch.hpp>
#include <iostream>

/// Cancels exp(log(x)), and takes the relu before them away too.
std::shared_ptr<torch::jit::Graph> simplify(const std::shared_ptr<torch::jit::Graph>& given) {
  auto g = given->copy();
  torch::jit::SubgraphRewriter rewriter;
  rewriter.RegisterRewritePattern(R"(graph(%x):
  %positive = aten::relu(%x)
  %logarithm = aten::log(%positive)
  %y = aten::exp(%logarithm)
  return (%y))",
                                  R"(graph(%x):
  %y = aten::alias(%x)
  return (%y))");
  rewriter.runOnGraph(g);
  return g;
}

int main() {
  torch::jit::Module module("model");  // or torch::jit::load("model.pt")
  module.register_parameter("weight", at::randn({16, 16}), false);
  module.define(R"(def forward(self, x):
  hidden = x.matmul(self.weight)
  positive = hidden.relu()
  logarithm = positive.log()
  restored = logarithm.exp()
  return restored.tanh()
)");

  namespace libtorch = culprit::libtorch;
  const auto graph = libtorch::to_graph(module);
  const std::vector<c10::IValue> inputs{at::randn({4, 16})};
  std::cout << culprit::find(*graph, inputs, libtorch::interpreter{}, libtorch::interpreter{simplify});
}
