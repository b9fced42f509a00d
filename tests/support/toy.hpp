#pragma once

#include <algorithm>
#include <cstdint>
#include <culprit/culprit.hpp>
#include <stdexcept>
#include <string>
#include <vector>

// A graph of integer sums and a backend with planted faults, for tests and benchmarks.
namespace toy {

using value = std::int64_t;
inline constexpr value modulus = 2147483647;

struct node {
  std::string name;
  culprit::node_kind kind = culprit::node_kind::op;
  std::vector<int> inputs{};
  bool is_tensor = true;
  std::vector<int> ignored{};  // inputs that do not count towards its value
  std::string op{};
};

struct graph {
  std::vector<node> nodes;
  std::vector<int> outputs;

  const node& operator[](int n) const { return nodes[static_cast<std::size_t>(n)]; }
  node& operator[](int n) { return nodes[static_cast<std::size_t>(n)]; }
  [[nodiscard]] int size() const { return static_cast<int>(nodes.size()); }

  [[nodiscard]] int find(const std::string& name) const {
    const auto at = std::ranges::find(nodes, name, &node::name);
    if (at == nodes.end()) throw culprit::bad_input("no node is named " + name);
    return static_cast<int>(at - nodes.begin());
  }

  [[nodiscard]] std::vector<value> inputs() const {
    std::vector<value> out;
    for (int n = 0; n < size(); ++n) {
      if ((*this)[n].kind == culprit::node_kind::input) out.push_back(n + 1);
    }
    return out;
  }
};

}  // namespace toy

template <>
struct culprit::graph_traits<toy::graph> {
  static auto nodes(const toy::graph& g) { return std::views::iota(0, g.size()); }
  static const auto& inputs(const toy::graph& g, int n) { return g[n].inputs; }
  static const auto& outputs(const toy::graph& g) { return g.outputs; }
  static node_kind kind(const toy::graph& g, int n) { return g[n].kind; }
  static bool is_tensor(const toy::graph& g, int n) { return g[n].is_tensor; }
  static const std::string& name(const toy::graph& g, int n) { return g[n].name; }
  static const std::string& op(const toy::graph& g, int n) { return g[n].op; }
};

namespace toy {

using region = culprit::region<graph>;

/// A fault fires only if all of its nodes are in the region. It adds 1 to the last, or throws.
struct fault {
  std::vector<int> nodes;
  bool throws = false;
  bool fused = false;  // exposing any node but the last hides it
  bool flaky = false;  // it fires in the first run, and then in about half of them
};

inline value evaluate(const graph& g, int n, culprit::arguments<value> inputs) {
  value sum = n + 1;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (std::ranges::count(g[n].ignored, g[n].inputs[i]) == 0) sum += inputs[i];
  }
  return sum % modulus;
}

/// With no faults, it is the reference.
struct backend {
  std::vector<fault> faults{};
  std::uint64_t seed = 0;
  std::size_t runs = 0, ops_compiled = 0;

  std::vector<value> operator()(const region& r, culprit::arguments<value> inputs) {
    const bool is_unlucky = flaky_fires(runs++);
    ops_compiled += r.ops().size();
    std::vector<int> off_by_one;
    for (const fault& f : faults) {
      if ((f.flaky && !is_unlucky) || !fires(f, r)) continue;
      if (f.throws) throw std::runtime_error("the simulated compiler failed");
      off_by_one.push_back(f.nodes.back());
    }
    return culprit::per_node([&](const graph& g, int n, culprit::arguments<value> operands) {
      return (evaluate(g, n, operands) + std::ranges::count(off_by_one, n)) % modulus;
    })(r, inputs);
  }

 private:
  static bool fires(const fault& f, const region& r) {
    return std::ranges::all_of(f.nodes, [&](int n) {
      return std::ranges::count(r.ops(), n) > 0 &&
             !(f.fused && n != f.nodes.back() && std::ranges::count(r.outputs(), n) > 0);
    });
  }

  /// The low bit of SplitMix64.
  [[nodiscard]] bool flaky_fires(std::uint64_t run) const {
    std::uint64_t z = seed + run * 0x9E3779B97F4A7C15U;
    z = (z ^ (z >> 30U)) * 0xBF58476D1CE4E5B9U;
    z = (z ^ (z >> 27U)) * 0x94D049BB133111EBU;
    return run == 0 || ((z ^ (z >> 31U)) & 1U) != 0;
  }
};

/// An input "x", and then the ops "n1" to "n<length>", each reading the one before.
inline graph chain(int length) {
  graph g{{{"x", culprit::node_kind::input}}, {length}};
  for (int n = 1; n <= length; ++n) g.nodes.push_back({'n' + std::to_string(n), culprit::node_kind::op, {n - 1}});
  return g;
}

}  // namespace toy
