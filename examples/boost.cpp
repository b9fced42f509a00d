// A Boost.Graph of arithmetic, on a backend whose quick logarithm loses the digits of small numbers.
#include <boost/graph/adjacency_list.hpp>
#include <culprit/adapt/boost.hpp>
#include <iostream>

struct step {
  std::string name, op;
};
using formula = boost::adjacency_list<boost::vecS, boost::vecS, boost::bidirectionalS, step>;

int main() {
  formula g;
  const auto rate = add_vertex({"rate", "input"}, g), years = add_vertex({"years", "input"}, g);
  const auto growth = add_vertex({"growth", "log1p"}, g), total = add_vertex({"total", "mul"}, g);
  add_edge(rate, growth, g);
  add_edge(growth, total, g);
  add_edge(years, total, g);

  const auto backend = [&](auto log1p) {
    return culprit::per_node([&g, log1p](std::size_t v, culprit::arguments<float> in) {
      return g[v].op == "mul" ? in[0] * in[1] : log1p(in[0]);
    });
  };
  const auto reference = backend([](float x) { return std::log1p(x); });
  const auto candidate = backend([](float x) { return std::log(1 + x); });

  const std::vector<float> inputs{1e-7F, 1e7F};
  std::cout << culprit::find(g, inputs, reference, candidate, {}, {.compare = culprit::rules::allclose{1e-3, 0}});
}
