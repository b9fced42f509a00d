#include <culprit/culprit.hpp>
#include <iostream>

struct layer {
  std::string name;
  std::vector<const layer*> sources;
};
struct network {
  std::vector<const layer*> layers;
};

template <>
struct culprit::graph_traits<network> {
  static const auto& nodes(const network& g) { return g.layers; }
  static const auto& inputs(const network&, const layer* n) { return n->sources; }
  static const auto& name(const network&, const layer* n) { return n->name; }  // optional
};

using floats = std::vector<float>;

int main() {
  const layer x{"x", {}}, twice{"twice", {&x}}, root{"root", {&twice}};
  const network net{{&x, &twice, &root}};

  const auto backend = [](auto square_root) {
    return culprit::per_node([=](const layer* n, culprit::arguments<floats> in) {
      for (float& v : in[0]) v = n->name == "root" ? square_root(v) : 2 * v;
      return in[0];
    });
  };
  const auto reference = backend([](float v) { return std::sqrt(v); });
  const auto candidate = backend([](float v) { return (1 + v) / 2; });  // one Newton step

  const std::vector<floats> inputs{{0.5F, 2, 8}};
  std::cout << culprit::find(net, inputs, reference, candidate);
}
