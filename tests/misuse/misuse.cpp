// Each block must fail to compile at one static_assert, with the words that CMakeLists.txt expects of it.
#include <culprit/culprit.hpp>

struct list_graph {};
struct opaque {};
struct no_hash {
  bool operator==(const no_hash&) const = default;
};

#ifdef NO_HASH
using node = no_hash;
#else
using node = int;
#endif

#ifndef NO_TRAITS
template <>
struct culprit::graph_traits<list_graph> {
  static std::vector<node> nodes(const list_graph&) { return {node()}; }
#ifndef NO_INPUTS
  static std::vector<node> inputs(const list_graph&, node) { return {}; }
#endif
};
#endif

struct yes_or_no {
  static bool apply(const culprit::tensor_view&, const culprit::tensor_view&, const auto&) { return true; }
};

int main() try {
  const list_graph g;
#if defined(NO_CLONE)
  using value = std::unique_ptr<int>;
#elif defined(NOT_COMPARABLE)
  using value = opaque;
#else
  using value = int;
#endif
  const std::vector<value> inputs(1);
#if defined(NO_BACKEND)
  const int backend = 0;
#elif defined(UNWRAPPED)
  const auto backend = [](node, culprit::arguments<value>) { return value(); };
#elif defined(PER_NODE_ARGUMENTS)
  const auto backend = culprit::per_node([](node, const std::vector<value>&) { return value(); });
#else
  const auto backend = culprit::per_node([](node, culprit::arguments<value>) { return value(); });
#endif
#if defined(GIVES_NUMBER)
  const culprit::comparator<value> by_distance = [](value expected, value actual) { return actual - expected; };
#elif defined(BOOL_RULE)
  culprit::compare(1.0, 2.0, yes_or_no());
#elif defined(BOOL_RULE_IN_OPTIONS)
  culprit::find(g, inputs, backend, backend, {}, {.compare = yes_or_no()});
#elif defined(COMPARES_OPAQUE)
  culprit::compare(opaque(), opaque());
#elif defined(OPTIONS_AS_POLICY)
  culprit::find(g, inputs, backend, backend, culprit::options<list_graph, value>{.find_all = true});
#elif defined(BRACES_AS_POLICY)
  culprit::find(g, inputs, backend, backend, {.find_all = true});
#elif defined(RULE_AS_POLICY)
  culprit::find(g, inputs, backend, backend, culprit::rules::exact{});
#endif
  return culprit::find(g, inputs, backend, backend).culprits.empty() ? 0 : 1;
} catch (...) {
  return 2;
}
