// A search whose tensors never leave the GPU. The comparator is built in gpu.cu, by nvcc, and the
// search here, by the host compiler, because nvcc cannot compile range-v3.
#include <culprit/culprit.hpp>
#include <iostream>

#include "gpu.hpp"

struct pipeline {
  std::vector<std::string> stages;
};

template <>
struct culprit::graph_traits<pipeline> {
  static auto nodes(const pipeline& g) { return std::views::iota(0U, static_cast<unsigned>(g.stages.size())); }
  static auto inputs(const pipeline&, unsigned n) { return n == 0 ? std::vector<unsigned>{} : std::vector{n - 1}; }
  static const auto& op(const pipeline& g, unsigned n) { return g.stages[n]; }
};

int main() try {
  const pipeline graph{{"input", "softplus", "scale", "softplus", "scale"}};
  const auto backend = [&](bool naively) {
    return culprit::per_node([&graph, naively](unsigned n, culprit::arguments<gpu_array> in) {
      return graph.stages[n] == "scale" ? scaled(in[0], 40) : softplus(in[0], naively);
    });
  };
  const std::vector inputs{upload({-2, -1, 0, 1, 2, 3})};

  const auto report = culprit::find(graph, inputs, backend(false), backend(true), {}, {.compare = gpu_comparator()});
  std::cout << report;
  return report.names() == std::vector<std::vector<std::string>>{{"#3"}} ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 2;
}
