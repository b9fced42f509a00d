#pragma once

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <culprit/culprit.hpp>
#include <culprit/isolate/framework.hpp>
#include <fstream>
#include <iomanip>
#include <thread>

// A framework that can save its graphs. Every op adds up its inputs and 1, and on the candidate also
// does what its name says.
namespace calc {

using floats = std::vector<float>;

struct node {
  std::string name, op;
  std::vector<std::size_t> inputs;
};

struct graph {
  std::vector<node> nodes;
  std::vector<std::size_t> outputs;
};

}  // namespace calc

template <>
struct culprit::graph_traits<calc::graph> {
  static auto nodes(const calc::graph& g) { return std::views::iota(std::size_t{0}, g.nodes.size()); }
  static const auto& inputs(const calc::graph& g, std::size_t n) { return g.nodes[n].inputs; }
  static const auto& outputs(const calc::graph& g) { return g.outputs; }
  static const auto& name(const calc::graph& g, std::size_t n) { return g.nodes[n].name; }
  static const auto& op(const calc::graph& g, std::size_t n) { return g.nodes[n].op; }
};

namespace calc {

using region = culprit::region<graph>;

/// An input "x", and then "n1", "n2", ..., whose op is "add" unless `special` says otherwise.
inline graph chain(std::size_t length, const std::map<std::size_t, std::string>& special = {}) {
  graph g{{{"x", "input", {}}}, {length}};
  for (std::size_t n = 1; n <= length; ++n)
    g.nodes.push_back({'n' + std::to_string(n), special.contains(n) ? special.at(n) : "add", {n - 1}});
  return g;
}

inline void save(const region& r, const std::filesystem::path& folder) {
  std::ofstream out(folder / "graph.txt");
  std::map<std::size_t, std::size_t> number;
  const auto write = [&](const std::vector<std::size_t>& list) {
    out << ' ' << list.size();
    for (const std::size_t n : list) out << ' ' << number.at(n);
    out << '\n';
  };
  out << r.inputs().size() + r.ops().size() << '\n';
  for (const auto* list : {&r.inputs(), &r.ops()}) {
    for (const std::size_t n : *list) {
      const node& saved = r.graph().nodes[n];
      out << std::quoted(saved.name) << ' ' << (list == &r.ops() ? saved.op : "input");
      write(list == &r.ops() ? saved.inputs : std::vector<std::size_t>());
      number.emplace(n, number.size());
    }
  }
  write(r.outputs());
}

inline graph load(const std::filesystem::path& folder) {
  std::ifstream in(folder / "graph.txt");
  const auto read = [&](std::vector<std::size_t>& list) {
    std::size_t count = 0;
    in >> count;
    list.resize(count);
    for (std::size_t& n : list) in >> n;
  };
  std::size_t count = 0;
  in >> count;
  graph g{std::vector<node>(count), {}};
  for (node& n : g.nodes) {
    in >> std::quoted(n.name) >> n.op;
    read(n.inputs);
  }
  read(g.outputs);
  return g;
}

inline floats evaluate(const graph&, std::size_t, culprit::arguments<floats> in) {
  floats sum(in[0].size(), 1);
  for (const floats& term : in) std::ranges::transform(sum, term, sum.begin(), std::plus<>());
  return sum;
}

inline void misbehave(const node& n) {
  static bool is_poisoned = false;
  if (n.op == "segfault" || is_poisoned) std::raise(SIGSEGV);
  if (n.op == "poison") is_poisoned = true;
  if (n.op == "throw") throw std::runtime_error("cannot lower " + n.name);
  if (n.op == "refuse") throw std::runtime_error("out of registers");
  if (n.op == "unsupported") throw culprit::unsupported("no kernel");
  if (n.op == "export") throw culprit::export_error("cannot export");
  for (int megabytes = 0; n.op == "chatter" && megabytes < 100; ++megabytes)
    std::fputs(std::string(1 << 20, '.').c_str(), stderr);
  if (n.op == "abort" || n.op == "exit" || n.op == "chatter") std::fputs("\nlast words\n", stderr);
  if (n.op == "abort" || n.op == "chatter") std::abort();
  if (n.op == "exit") _exit(0);
  for (std::vector<std::string> hoard; n.op == "hoard" && hoard.size() < 200;) hoard.emplace_back(1 << 23, 'x');
  while (n.op == "hang" || n.op == "hoard") std::this_thread::sleep_for(std::chrono::seconds(1));
}

inline floats evaluate_badly(const graph& g, std::size_t n, culprit::arguments<floats> in) {
  misbehave(g.nodes[n]);
  floats out = evaluate(g, n, in);
  if (g.nodes[n].op == "wrong") out[0] += 100;
  if (g.nodes[n].op == "pid") out[0] = static_cast<float>(getpid());
  return out;
}

inline const auto reference = culprit::per_node(evaluate);
inline const auto candidate = culprit::per_node(evaluate_badly);

inline culprit::framework<graph, floats> framework() {
  const auto named = [](const std::string& name) -> culprit::any_backend<graph, floats> {
    // It compiles apart, and dies there of a "segfault" or, when it runs, of an "abort".
    if (name == "compiler") {
      return [](const culprit::region<graph>& r) {
        for (const std::size_t n : r.ops()) {
          if (r.graph().nodes[n].op == "segfault") std::raise(SIGSEGV);
        }
        return [&r](culprit::arguments<floats> inputs) { return candidate(r, inputs); };
      };
    }
    if (name != "reference" && name != "candidate") throw std::invalid_argument("there is no backend " + name);
    return name == "reference" ? reference : candidate;
  };
  const std::filesystem::path tests = std::filesystem::path(__FILE__).parent_path().parent_path();
  return {.name = "calc",
          .save = save,
          .load = load,
          .backend = named,
          .program = {
              .headers = {"support/calc.hpp"}, .framework = "calc::framework()", .include_folders = {tests.string()}}};
}

}  // namespace calc
