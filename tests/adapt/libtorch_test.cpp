#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <ATen/ATen.h>
#include <torch/csrc/jit/frontend/tracer.h>

#include <culprit/adapt/libtorch.hpp>
#include <culprit/guard/guard.hpp>

// LibTorch has a macro of this name.
#undef CHECK
#include <doctest/doctest.h>

#include "support/scratch.hpp"

namespace {

using at::Tensor;
using culprit::libtorch::interpreter;
using torch::jit::Graph;
using torch::jit::Node;
using graph_ptr = std::shared_ptr<Graph>;
using values = std::vector<c10::IValue>;
using op_lists = std::vector<std::vector<std::string>>;

/// Makes the weights on its first run, so that the traced run meets them as constants.
class weights {
 public:
  Tensor operator()(at::IntArrayRef shape, double spread, double mean = 0) {
    if (next_ == made_.size()) made_.push_back(at::randn(shape) * spread + mean);
    return made_[next_++];
  }

  graph_ptr trace(Tensor (*model)(weights&, Tensor), const Tensor& x) {
    model(*this, x);
    next_ = 0;
    const auto body = [&](const torch::jit::Stack& in) { return torch::jit::Stack{model(*this, in[0].toTensor())}; };
    return torch::jit::tracer::trace({x}, body, [](const Tensor&) { return ""; }).first->graph;
  }

 private:
  std::vector<Tensor> made_;
  std::size_t next_ = 0;
};

Tensor resnet18(weights& w, Tensor x) {
  std::int64_t channels = 3;
  const auto convolve = [&](const Tensor& in, std::int64_t from, std::int64_t to, std::int64_t size,
                            std::int64_t stride) {
    const Tensor out =
        at::conv2d(in, w({to, from, size, size}, 1 / std::sqrt(from * size * size)), {}, stride, size / 2);
    const Tensor gain = w({to}, 0.1, 1), bias = w({to}, 0.1), mean = w({to}, 0.1), variance = w({to}, 0.1, 1);
    return at::batch_norm(out, gain, bias, mean, variance, false, 0.1, 1e-5, false);
  };
  x = at::max_pool2d(convolve(x, channels, 64, 7, 2).relu_(), {3, 3}, {2, 2}, {1, 1});
  channels = 64;
  for (const std::int64_t next : {64, 64, 128, 128, 256, 256, 512, 512}) {
    const std::int64_t stride = next == channels ? 1 : 2;
    Tensor out = convolve(convolve(x, channels, next, 3, stride).relu_(), next, next, 3, 1);
    x = out.add_(stride == 1 ? x : convolve(x, channels, next, 1, stride)).relu_();
    channels = next;
  }
  const Tensor weight = w({1000, 512}, 0.04);
  return at::linear(at::adaptive_avg_pool2d(x, {1, 1}).flatten(1), weight, w({1000}, 0.1));
}

/// With sizes, a list of chunks and a tuple.
graph_ptr transformer_layer() {
  torch::jit::Module module("layer");
  at::manual_seed(1);
  for (const auto& [name, shape] : std::map<std::string, std::vector<std::int64_t>>{
           {"qkv", {96, 32}}, {"out", {32, 32}}, {"up", {64, 32}}, {"down", {32, 64}}})
    module.register_parameter(name, at::randn(shape) * 0.2, false);
  module.define(R"(def forward(self, x):
  q, k, v = torch.linear(torch.layer_norm(x, [32]), self.qkv).view(x.size(0), x.size(1), 4, 24).transpose(1, 2).chunk(3, -1)
  scores = q.matmul(k.transpose(-1, -2))
  scores.mul_(0.35)
  attention = scores.softmax(-1)
  x = x + torch.linear(attention.matmul(v).transpose(1, 2).flatten(2), self.out)
  hidden = torch.gelu(torch.linear(torch.layer_norm(x, [32]), self.up))
  return x + torch.linear(hidden, self.down), attention
)");
  return culprit::libtorch::to_graph(module);
}

/// Calls `rewrite` on each node of this kind.
interpreter rewriting(const char* kind, const std::function<void(Graph&, Node&)>& rewrite) {
  return {[=](const graph_ptr& g) {
    for (Node* n : std::vector<Node*>(g->nodes().begin(), g->nodes().end())) {
      g->setInsertPoint(n);
      if (n->kind() == c10::Symbol::fromQualString(kind)) rewrite(*g, *n);
    }
    g->setInsertPoint(g->block());
    return g;
  }};
}

op_lists blamed(const culprit::report& report) {
  INFO(report);
  CHECK(report.verdict == culprit::verdict::found);
  op_lists out;
  for (const culprit::finding& found : report.culprits) {
    out.emplace_back();
    for (const culprit::node_id n : found.nodes) out.back().emplace_back(report.graph->op(n));
  }
  return out;
}

TEST_CASE("tensors compare in any layout and dtype, and clones keep their strides") {
  const Tensor t = at::arange(12, at::kFloat).view({3, 4});
  CHECK(culprit::compare(t.t(), t.t().contiguous().to(at::kBFloat16)));
  CHECK(culprit::compare(t, t + t.eq(6)).worst->coordinates == culprit::dims{1, 2});
  const Tensor slice = t.slice(1, 1, 3).expand({2, 3, 2}), copy = culprit::detail::clone(slice);
  CHECK((copy.strides() == slice.strides() && copy.equal(slice) && !copy.is_alias_of(t)));
  CHECK_THROWS_AS(culprit::compare(t, t.to_sparse()), culprit::bad_input);

  const test::scratch folder;
  const values mixed{slice, c10::ivalue::Tuple::create({std::vector<Tensor>{t, t}, std::vector<std::int64_t>{2, 3}, 0.5,
                                                        "text", true, c10::IValue()})};
  culprit::store(folder.path).save("mixed", mixed);
  CHECK(culprit::compare(mixed, culprit::store(folder.path).load<c10::IValue>("mixed")));
  CHECK_FALSE(
      culprit::compare(c10::IValue(std::vector<std::int64_t>{2, 3}), c10::IValue(std::vector<std::int64_t>{2, 4})));
}

TEST_CASE("a traced ResNet-18") {
  at::manual_seed(1);
  const values inputs{at::randn({1, 3, 64, 64})};
  const graph_ptr g = weights().trace(resnet18, inputs[0].toTensor());
  const auto find = [&](const interpreter& candidate) { return culprit::find(*g, inputs, interpreter{}, candidate); };
  CHECK(find({culprit::libtorch::freeze}));
  CHECK(find({culprit::libtorch::optimize_for_inference}));
  CHECK(culprit::find(*g, inputs, interpreter{}, interpreter{.precision = at::kBFloat16}, {},
                      {.compare = culprit::rules::scaled{0.15}}));

  CHECK(blamed(find(rewriting("aten::adaptive_avg_pool2d", [](Graph& into, Node& n) {
          n.output()->replaceAllUsesWith(
              into.insert(c10::aten::amax, {n.input(0), std::vector<std::int64_t>{2, 3}, true}));
        }))) == op_lists{{"aten::adaptive_avg_pool2d"}});

  // Moves the first relu before the batch norm that feeds it alone, which it can only where both are in the region.
  const auto swap = [](Graph& into, Node& n) {
    Node* norm = n.input()->node();
    if (norm->kind() != c10::aten::batch_norm || norm->output()->uses().size() != 1 ||
        *norm->output()->type()->expectRef<c10::TensorType>().sizes()[2] != 32)
      return;
    into.setInsertPoint(norm);
    norm->replaceInput(0, into.insert(c10::aten::relu, {norm->input(0)}));
    n.output()->replaceAllUsesWith(norm->output());
    n.destroy();
  };
  CHECK(blamed(find(rewriting("aten::relu_", swap))) == op_lists{{"aten::batch_norm", "aten::relu_"}});
}

TEST_CASE("a transformer layer, with its fusion groups and a write that no edge shows") {
  const graph_ptr g = transformer_layer();
  const std::string before = g->toString();
  const values inputs{at::randn({2, 6, 32})};
  const auto find = [&](const interpreter& candidate) { return culprit::find(*g, inputs, interpreter{}, candidate); };
  CHECK(culprit::fusion_groups(*g).groups.size() == 4);
  CHECK(find({culprit::libtorch::optimize_for_inference}));
  CHECK(find({.precision = at::kBFloat16}).verdict == culprit::verdict::drift);
  CHECK(blamed(find(rewriting("aten::softmax", [](Graph& into, Node& n) {
          n.replaceInput(1, into.insertConstant(-2));
        }))) == op_lists{{"aten::softmax"}});
  CHECK(blamed(find(rewriting("aten::mul_", [](Graph& into, Node& n) {
          n.replaceInput(1, into.insertConstant(0.7));
        }))) == op_lists{{"aten::mul_"}});
  CHECK(blamed(find(rewriting("aten::gelu", [](Graph& into, Node& n) {
          n.replaceInput(1, into.insertConstant("quick"));
        }))) == op_lists{{"aten::gelu"}});
  CHECK(g->toString() == before);
}

TEST_CASE("a pass that works in place on an input is reported for it") {
  torch::jit::Module module("model");
  module.define(
      "def forward(self, x):\n  y = x.sigmoid()\n  if bool(y.sum() > 0):\n    y = y.tanh()\n  return y.relu()\n");
  const values inputs{at::randn({8})};
  const auto in_place = rewriting("aten::sigmoid", [](Graph& into, Node& n) {
    n.output()->replaceAllUsesWith(into.insert(c10::aten::sigmoid_, {n.input()}));
    n.destroy();
  });
  const culprit::report report = culprit::find(*culprit::libtorch::to_graph(module), inputs, interpreter{}, in_place);
  CHECK(blamed(report) == op_lists{{"aten::sigmoid"}});
  CHECK(report.culprits.at(0).evidence.message.starts_with("the backend overwrote its input"));
}

TEST_CASE("the guard finds an op that autograd gets wrong after a pass, and its bundle replays") {
  const test::scratch folder;
  const graph_ptr g = transformer_layer();
  const values inputs{at::randn({2, 6, 32})};
  culprit::guard_options<Graph, c10::IValue> options{
      .framework = {.name = "libtorch", .save = culprit::libtorch::save_region, .load = culprit::libtorch::load_region},
      .level = culprit::repro_level::accuracy,
      .folder = folder.path};
  CHECK(culprit::guard(interpreter{culprit::libtorch::freeze}, interpreter{}, options)(*g)(inputs).size() == 1);

  const interpreter detaching = rewriting(
      "aten::gelu", [](Graph& into, Node& n) { n.replaceInput(0, into.insert(c10::aten::detach, {n.input(0)})); });
  const culprit::guard guarded(detaching, interpreter{}, options);
  op_lists found;
  try {
    guarded (*g)(inputs);
  } catch (const culprit::accuracy_error& failure) {
    found = blamed(*failure.report);
  }
  CHECK(found == op_lists{{"aten::gelu"}});
  CHECK_THROWS_WITH(guarded.replay(folder / "1/culprits/1"), "a gradient is wrong");

  options.only_forward = true;
  CHECK_NOTHROW(culprit::guard(detaching, interpreter{}, options)(*g)(inputs));
}

TEST_CASE("writes that pass through attributes, lists and dropout reach their readers, and not the module") {
  torch::jit::Module module("model");
  module.register_buffer("count", at::zeros({4}));
  module.register_attribute("history", c10::ListType::ofTensors(), std::vector<Tensor>{at::zeros({4})});
  module.define(R"(def forward(self, x):
  self.count.add_(x)
  self.history[0].add_(x)
  y = x.neg()
  tripled = torch.dropout(y, 0.5, False).mul_(3.0)
  return (y + self.count).tanh() + self.history[0] + tripled
)");
  const graph_ptr g = culprit::libtorch::to_graph(module);
  const values inputs{at::randn({4})};
  const auto unchanged = [](const graph_ptr& same) { return same; };
  CHECK(culprit::find(*g, inputs, interpreter{}, interpreter{unchanged}));
  CHECK(blamed(culprit::find(*g, inputs, interpreter{}, rewriting("aten::tanh", [](Graph&, Node& n) {
          n.output()->replaceAllUsesWith(n.input());
        }))) == op_lists{{"aten::tanh"}});
  const values outputs = culprit::run(*g, inputs, interpreter{});
  CHECK(culprit::compare(module.forward(inputs), outputs[0]));
}

TEST_CASE("bfloat16 reaches factories, lists of weights and arithmetic on integers") {
  torch::jit::Module module("model");
  module.register_attribute("weights", c10::ListType::ofTensors(), std::vector<Tensor>{at::eye(4)});
  module.define(R"(def forward(self, x):
  y = x.matmul(torch.ones([4, 4])) + torch.arange(4) / 2
  return y.matmul(self.weights[0])
)");
  CHECK(culprit::find(*culprit::libtorch::to_graph(module), values{at::ones({2, 4})}, interpreter{},
                      interpreter{.precision = at::kBFloat16}));
}

TEST_CASE("after a failure, the guard leaves in the caller's tensor what the graph writes to it") {
  torch::jit::Module module("model");
  module.define("def forward(self, x):\n  x.add_(1.0)\n  return x.sigmoid()\n");
  const graph_ptr g = culprit::libtorch::to_graph(module);
  const auto doubling =
      rewriting("aten::add_", [](Graph& into, Node& n) { n.replaceInput(1, into.insertConstant(2.0)); });
  const test::scratch folder;
  const auto f = culprit::guard<Graph, c10::IValue>(
      doubling, interpreter{},
      {.level = culprit::repro_level::accuracy, .folder = folder.path, .heal = true, .warn = {}})(*g);
  const Tensor x = at::zeros({4});
  f(values{x});
  f(values{x});
  CHECK(x.equal(at::full({4}, 2.0)));
}

}  // namespace
