#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/directed_graph.hpp>
#include <culprit/adapt/boost.hpp>

namespace {

struct step {
  std::string name;
  int kind = 0;  // not a node_kind, so it is not used
};

template <class Direction, class Vertices = boost::vecS>
using list_of = boost::adjacency_list<boost::vecS, Vertices, Direction, step>;

static_assert(culprit::graph<boost::adjacency_list<>>);
static_assert(!culprit::graph<list_of<boost::undirectedS>>);

TEST_CASE_TEMPLATE("a sound backend is clean, and a sabotaged vertex is named", G, list_of<boost::bidirectionalS>,
                   list_of<boost::directedS>, list_of<boost::directedS, boost::listS>, boost::directed_graph<step>) {
  G g;
  const auto add = [&](const char* name) { return add_vertex(step{name}, g); };
  const auto last = add("last"), x = add("x"), left = add("left"), right = add("right");
  for (const auto& [from, to] : {std::pair(x, left), {x, right}, {x, right}, {left, last}, {right, last}})
    add_edge(from, to, g);

  const auto backend = [&](const std::string& sabotaged) {
    return culprit::per_node([&g, sabotaged](culprit::node_of<G> v, culprit::arguments<int> in) {
      int digits = g[v].name == sabotaged ? 1 : 0;
      for (const int operand : in) digits = 100 * digits + operand;
      return digits;
    });
  };
  const std::vector inputs{7};
  CHECK(culprit::run(g, inputs, backend("")) == std::vector{1407});
  CHECK(culprit::find(g, inputs, backend(""), backend("")));
  CHECK(culprit::find(g, inputs, backend(""), backend("right")).names() ==
        std::vector<std::vector<std::string>>{{"right"}});

  add_edge(last, left, g);
  CHECK_THROWS_WITH(culprit::run(g, inputs, backend("")), doctest::Contains("cycle"));
}

}  // namespace
