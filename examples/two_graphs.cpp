// A simplifier folds two steps into one, and forgets that the scale applies to the shift too.
#include <culprit/culprit.hpp>
#include <culprit/pair/find_between.hpp>
#include <iostream>

struct step {
  std::string name;
  float scale = 1, shift = 0;
  bool squares = false;
};
struct pipeline {
  std::vector<step> steps;  // the first is the input
};

template <>
struct culprit::graph_traits<pipeline> {
  static auto nodes(const pipeline& g) { return std::views::iota(0U, static_cast<unsigned>(g.steps.size())); }
  static auto inputs(const pipeline&, unsigned n) { return n == 0 ? std::vector<unsigned>() : std::vector{n - 1}; }
  static const auto& name(const pipeline& g, unsigned n) { return g.steps[n].name; }
};

using floats = std::vector<float>;

int main() {
  const pipeline original{{{"x"}, {"energy", 1, 0, true}, {"centre", 1, -4}, {"stretch", 3, 0}, {"loss", 1, 0, true}}};
  const pipeline simplified{{{"in"}, {"op1", 1, 0, true}, {"op2", 3, -4}, {"out", 1, 0, true}}};
  const auto backend = culprit::per_node([](const pipeline& g, unsigned n, culprit::arguments<floats> in) {
    for (float& v : in[0]) v = g.steps[n].scale * (g.steps[n].squares ? v * v : v) + g.steps[n].shift;
    return in[0];
  });
  std::cout << culprit::find_between(original, simplified, std::vector<floats>{{0.5F, 1, 3}}, backend, backend);
}
