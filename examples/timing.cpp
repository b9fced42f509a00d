// Microbenchmarks with Google Benchmark: each op of a graph, compiled once and timed on the values that really enter
// it.
#include <benchmark/benchmark.h>

#include "jit/jit.hpp"

int main(int argc, char** argv) {
  const jit::graph g{
      {{"input"}, {"input"}, {"matmul", {0, 1}}, {"relu", {2}}, {"sqrt", {3}}, {"tanh", {4}}, {"matmul", {5, 1}}}, {6}};
  const std::vector<jit::matrix> inputs{jit::matrix::Random(64, 128), jit::matrix::Random(128, 128)};
  const auto backend = culprit::per_node(jit::evaluate);

  const auto parts = culprit::split_by_ops(g, culprit::fusion::chains{{"matmul", "relu"}});
  const auto entering = culprit::inputs_of(parts, inputs, backend);
  for (std::size_t i = 0; i < parts.parts.size(); ++i) {
    const auto& [name, body] = parts.parts[i];
    const auto time = [timed = culprit::timed_region(body, entering[i], backend)](benchmark::State& state) {
      for ([[maybe_unused]] const auto iteration : state) state.SetIterationTime(timed.seconds());
    };
    benchmark::RegisterBenchmark((name + '/' + g.nodes[body.ops().back()].op).c_str(), time)
        ->UseManualTime()
        ->MinTime(0.05);
  }
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
