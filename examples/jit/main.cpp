// Runs a graph that the JIT gets wrong. The guard notices, saves a reproducer, and heals it.
#include <iostream>

#include "guarded.hpp"

int main() {
  const jit::graph g{{{"input"},
                      {"input"},
                      {"matmul", {0, 1}},
                      {"tanh", {2}},
                      {"square", {3}},
                      {"sqrt", {4}},
                      {"add", {5, 0}},
                      {"relu", {6}}},
                     {7}};
  const auto compile = guarded_jit({.level = culprit::repro_level::accuracy, .heal = true});
  const auto function = compile(g);

  for (const Eigen::Index rows : {4, 4, 300}) {
    const std::vector<jit::matrix> inputs{jit::matrix::Random(rows, 8), jit::matrix::Random(8, 8)};
    const auto result = culprit::compare(culprit::run(g, inputs, culprit::per_node(jit::evaluate)), function(inputs));
    std::cout << rows << " rows: " << result << '\n';
    if (!result) return 1;
  }
  std::cout << to_json_lines(compile.metrics());
}
