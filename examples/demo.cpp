// A small transformer in Eigen, on two backends. The "optimized" one computes a layer norm's variance
// in one pass, as E[x^2] - E[x]^2. That is right on paper, and in four of the five layer norms here.
// The other reads a stream with a large common offset, where float32 cancels the answer away.
#include <Eigen/Dense>
#include <culprit/adapt/eigen.hpp>
#include <culprit/culprit.hpp>
#include <deque>
#include <iostream>
#include <random>
#include <string>
#include <vector>

namespace {

using matrix = Eigen::MatrixXf;

struct layer {
  std::string name, op;
  std::vector<const layer*> sources;
  matrix weights;
};

struct network {
  std::deque<layer> layers;

  const layer* add(std::string name, std::string op, std::vector<const layer*> sources, matrix weights = {}) {
    return &layers.emplace_back(layer{std::move(name), std::move(op), std::move(sources), std::move(weights)});
  }
};

}  // namespace

template <>
struct culprit::graph_traits<network> {
  static std::vector<const layer*> nodes(const network& g) {
    std::vector<const layer*> all;
    for (const layer& l : g.layers) all.push_back(&l);
    return all;
  }
  static const auto& inputs(const network&, const layer* l) { return l->sources; }
  static const auto& name(const network&, const layer* l) { return l->name; }
  static const auto& op(const network&, const layer* l) { return l->op; }
};

namespace {

constexpr int tokens = 16;
constexpr int width = 64;

matrix random_matrix(std::mt19937& random, int rows, int columns, float deviation) {
  std::normal_distribution<float> normal(0, deviation);
  return matrix::NullaryExpr(rows, columns, [&] { return normal(random); });
}

network transformer(std::mt19937& random) {
  network net;
  const auto linear = [&](const std::string& name, const layer* x, int from, int to) {
    return net.add(name, "linear", {x}, random_matrix(random, from, to, 1 / std::sqrt(static_cast<float>(from))));
  };
  const layer* x = net.add("tokens", "input", {});
  for (const std::string block : {"block0.", "block1."}) {
    const layer* h = net.add(block + "norm1", "layer_norm", {x});
    const layer* query = linear(block + "query", h, width, width);
    const layer* key = linear(block + "key", h, width, width);
    const layer* weights = net.add(block + "softmax", "softmax", {net.add(block + "scores", "scores", {query, key})});
    h = net.add(block + "attend", "matmul", {weights, linear(block + "value", h, width, width)});
    x = net.add(block + "add1", "add", {x, linear(block + "project", h, width, width)});
    h = net.add(block + "gelu", "gelu",
                {linear(block + "up", net.add(block + "norm2", "layer_norm", {x}), width, 4 * width)});
    x = net.add(block + "add2", "add", {x, linear(block + "down", h, 4 * width, width)});
  }
  // A layer norm ignores a common offset, so nothing in training keeps this bias small.
  x = net.add("head.bias", "bias", {x}, matrix::Constant(1, width, 900));
  linear("head.logits", net.add("head.norm", "layer_norm", {x}), width, 10);
  return net;
}

matrix normalize(const matrix& x, const Eigen::VectorXf& mean, const Eigen::VectorXf& variance) {
  return (x.colwise() - mean).array().colwise() * (variance.array().max(0) + 1e-5F).rsqrt();
}

matrix evaluate(const layer* l, culprit::arguments<matrix> in) {
  const matrix& x = in[0];
  if (l->op == "linear") return x * l->weights;
  if (l->op == "bias") return x.rowwise() + l->weights.row(0);
  if (l->op == "add") return x + in[1];
  if (l->op == "matmul") return x * in[1];
  if (l->op == "scores") return x * in[1].transpose() / std::sqrt(float{width});
  if (l->op == "gelu") return x.unaryExpr([](float v) { return v * (1 + std::erf(v / std::sqrt(2.0F))) / 2; });
  if (l->op == "softmax") {
    const Eigen::ArrayXXf e = (x.colwise() - x.rowwise().maxCoeff()).array().exp();
    return e.colwise() / e.rowwise().sum();
  }
  const Eigen::VectorXf mean = x.rowwise().mean();
  return normalize(x, mean, (x.colwise() - mean).cwiseAbs2().rowwise().mean());
}

matrix evaluate_optimized(const layer* l, culprit::arguments<matrix> in) {
  if (l->op != "layer_norm") return evaluate(l, in);
  const Eigen::VectorXf mean = in[0].rowwise().mean();
  return normalize(in[0], mean, in[0].cwiseAbs2().rowwise().mean() - mean.cwiseAbs2());
}

}  // namespace

int main() try {
  std::mt19937 random(1);
  const network net = transformer(random);
  const std::vector<matrix> inputs{random_matrix(random, tokens, width, 1)};

  const culprit::report report =
      culprit::find(net, inputs, culprit::per_node(evaluate), culprit::per_node(evaluate_optimized));
  std::cout << report;
  return report.verdict == culprit::verdict::found ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 2;
}
