// A microbenchmark: splits a graph by tags, and times each part on the values that really enter it.
#include <chrono>
#include <iostream>

#include "jit/jit.hpp"

int main() {
  const jit::graph g{
      {{"input"}, {"input"}, {"matmul", {0, 1}}, {"relu", {2}}, {"sqrt", {3}}, {"tanh", {4}}, {"matmul", {5, 1}}}, {6}};
  const std::vector<jit::matrix> inputs{jit::matrix::Random(64, 128), jit::matrix::Random(128, 128)};
  const auto backend = culprit::per_node(jit::evaluate);

  const auto parts = culprit::split_by_tags(g, {"project", "activate", "output"}, [](std::size_t n) {
    return n == 2 ? "project" : n < 6 ? "activate" : "output";
  });
  for (const auto& [tag, body] : parts.parts) {
    const std::vector<jit::matrix> entering = culprit::inputs_of(body, inputs, backend);
    const culprit::any_backend<jit::graph, jit::matrix> runner = backend;
    constexpr int runs = 20;
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < runs; ++i) static_cast<void>(runner.run(body, culprit::lend(entering)));
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    std::cout << tag << ": " << body.ops().size() << " ops, " << time.count() / runs << " us\n";
  }
}
