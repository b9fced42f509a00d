// A small JIT over Eigen. It fuses chains of elementwise ops into one pass, and specializes on shapes.
#pragma once

#include <culprit/adapt/eigen.hpp>
#include <culprit/culprit.hpp>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <vector>

namespace jit {

using matrix = Eigen::MatrixXf;

struct node {
  std::string op;  // input, matmul, add, mul, square, sqrt, tanh or relu
  std::vector<std::size_t> inputs{};
};

/// The inputs come first.
struct graph {
  std::vector<node> nodes;
  std::vector<std::size_t> outputs;
};

}  // namespace jit

template <>
struct culprit::graph_traits<jit::graph> {
  static auto nodes(const jit::graph& g) { return std::views::iota(std::size_t{0}, g.nodes.size()); }
  static const auto& inputs(const jit::graph& g, std::size_t n) { return g.nodes[n].inputs; }
  static const auto& outputs(const jit::graph& g) { return g.outputs; }
  static const auto& op(const jit::graph& g, std::size_t n) { return g.nodes[n].op; }
};

namespace jit {

using array = Eigen::Ref<Eigen::ArrayXf>;
using operand = Eigen::Ref<const Eigen::ArrayXf>;
using kernel = void (*)(array&, const operand&);

inline kernel kernel_for(const std::string& op) {
  if (op == "add") return [](array& x, const operand& y) { x += y; };
  if (op == "mul") return [](array& x, const operand& y) { x *= y; };
  if (op == "square") return [](array& x, const operand&) { x = x.square(); };
  if (op == "sqrt") return [](array& x, const operand&) { x = x.sqrt(); };
  if (op == "tanh") return [](array& x, const operand&) { x = x.tanh(); };
  if (op == "relu") return [](array& x, const operand&) { x = x.max(0.0F); };
  throw std::invalid_argument("there is no kernel for " + op);
}

inline auto flat(matrix& m) { return Eigen::Map<Eigen::ArrayXf>(m.data(), m.size()); }

/// The reference: one op at a time.
inline matrix evaluate(const graph& g, std::size_t n, culprit::arguments<matrix> in) {
  if (g.nodes[n].op == "matmul") return in[0].lazyProduct(in[1]);
  array x = flat(in[0]);
  kernel_for(g.nodes[n].op)(x, flat(in[in.size() - 1]));
  return in[0];
}

class program {
 public:
  program(const graph& g, const std::vector<matrix>& examples) : outputs_(g.outputs), shapes_(g.nodes.size()) {
    std::vector<int> uses(g.nodes.size());
    for (const node& n : g.nodes) {
      for (const std::size_t input : n.inputs) ++uses[input];
    }
    for (const std::size_t output : g.outputs) ++uses[output];
    for (std::size_t n = 0; n < examples.size(); ++n) shapes_[n] = {examples[n].rows(), examples[n].cols()};
    for (std::size_t n = examples.size(); n < g.nodes.size(); ++n) add(g, n, uses[g.nodes[n].inputs.front()] == 1);
  }

  std::vector<matrix> operator()(const std::vector<matrix>& inputs) const {
    std::vector<matrix> values = inputs, results;
    values.resize(shapes_.size());
    for (const pass& p : passes_) {
      matrix& out = values[p.result] =
          p.factor ? matrix(values[p.source].lazyProduct(values[*p.factor])) : values[p.source];
      // A block stays in the cache for the whole chain.
      constexpr Eigen::Index block = 1024;
      const Eigen::Index size = shapes_[p.result][0] * shapes_[p.result][1];
      for (Eigen::Index at = 0; at < size; at += block) {
        array x = flat(out).segment(at, std::min(block, size - at));
        for (const step& s : p.chain)
          s.apply(x, s.other ? operand(flat(values[*s.other]).segment(at, x.size())) : operand(x));
      }
    }
    for (const std::size_t output : outputs_) results.push_back(values[output]);
    return results;
  }

 private:
  struct step {
    kernel apply;
    std::optional<std::size_t> other;
  };
  struct pass {
    std::size_t source, result;
    std::optional<std::size_t> factor{};
    std::vector<step> chain{};
  };

  void add(const graph& g, std::size_t n, bool is_only_reader) {
    const auto& [op, inputs] = g.nodes[n];
    shapes_[n] = {shapes_[inputs.front()][0], shapes_[inputs.back()][1]};
    if (op == "matmul") return passes_.push_back({inputs[0], n, inputs[1]});
    const bool fuses = is_only_reader && !passes_.empty() && passes_.back().result == inputs[0];
    if (!fuses) passes_.push_back({inputs[0], n});
    passes_.back().result = n;
    // The flaw: sqrt(x * x) is x only where x is not negative.
    if (fuses && op == "sqrt" && g.nodes[inputs[0]].op == "square") return passes_.back().chain.pop_back();
    passes_.back().chain.push_back({kernel_for(op), inputs.size() > 1 ? std::optional(inputs[1]) : std::nullopt});
  }

  std::vector<std::size_t> outputs_;
  std::vector<std::array<Eigen::Index, 2>> shapes_;
  std::vector<pass> passes_;
};

inline program compile(const graph& g, const std::vector<matrix>& examples) { return {g, examples}; }

/// A line for each node, and one for the outputs.
inline void save(const culprit::region<graph>& r, const std::filesystem::path& folder) {
  std::ofstream out(folder / "graph.txt");
  std::map<std::size_t, std::size_t> number;
  const auto write = [&](const std::string& word, const std::vector<std::size_t>& list) {
    out << word << ' ' << list.size();
    for (const std::size_t n : list) out << ' ' << number.at(n);
    out << '\n';
  };
  for (const std::size_t n : r.inputs()) number.emplace(n, number.size());
  for (const std::size_t n : r.ops()) number.emplace(n, number.size());
  for (std::size_t i = 0; i < r.inputs().size(); ++i) write("input", {});
  for (const std::size_t n : r.ops()) write(r.graph().nodes[n].op, r.graph().nodes[n].inputs);
  write("return", r.outputs());
}

inline graph load(const std::filesystem::path& folder) {
  std::ifstream in(folder / "graph.txt");
  graph g;
  std::size_t count = 0;
  for (node n; in >> n.op >> count; g.nodes.push_back(n)) {
    n.inputs.resize(count);
    for (std::size_t& input : n.inputs) in >> input;
    if (n.op == "return") return {g.nodes, n.inputs};
  }
  throw std::runtime_error("graph.txt is cut short");
}

}  // namespace jit
