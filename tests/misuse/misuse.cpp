// Each block must fail to compile, with the message that CMakeLists.txt expects of it.
#include <culprit/culprit.hpp>

struct list_graph {};

template <>
struct culprit::graph_traits<list_graph> {
  static std::vector<int> nodes(const list_graph&) { return {0}; }
#ifndef NO_INPUTS
  static std::vector<int> inputs(const list_graph&, int) { return {}; }
#endif
};

int main() try {
  const list_graph g;
#ifdef NO_CLONE
  using value = std::unique_ptr<int>;
#else
  using value = int;
#endif
#ifdef NO_BACKEND
  const int backend = 0;
#else
  const auto backend = culprit::per_node([](int, culprit::arguments<value>) { return value(); });
#endif
#ifdef GIVES_NUMBER
  const culprit::comparator<value> by_distance = [](value expected, value actual) { return actual - expected; };
#endif
  return culprit::find(g, std::vector<value>(1), backend, backend).culprits.empty() ? 0 : 1;
} catch (...) {
  return 2;
}
