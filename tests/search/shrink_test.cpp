#include <doctest/doctest.h>

#include <set>

#include "support/random_graph.hpp"

namespace {

using operands = culprit::arguments<toy::value>;

bool has(const std::vector<int>& nodes, int n) { return std::ranges::count(nodes, n) > 0; }

}  // namespace

TEST_CASE("a graph shrinks to its wrong node, with the values that really entered it") {
  CHECK(test::holds([](test::dice& random) {
    const toy::graph g = test::random_graph(random, random.between(1, 60), random.between(1, 10));
    const int guilty = random.between(2, g.size() - 1);
    const auto differs = [&](const toy::region& r, operands in) {
      return toy::backend{{{{guilty}}}}(r, in) != toy::backend{}(r, in);
    };
    toy::backend recorder;
    const auto result = culprit::shrink(g, g.inputs(), recorder, differs);
    RC_ASSERT(result.smallest.ops() == std::vector{guilty});
    RC_ASSERT(result.reproduces && recorder.runs == 1U);

    toy::graph probe = g;
    probe.outputs = result.smallest.inputs();
    RC_ASSERT(result.inputs == culprit::run(probe, g.inputs(), toy::backend{}));
    for (const int entering : result.smallest.inputs()) RC_ASSERT(has(g[guilty].inputs, entering));
  }));
}

TEST_CASE("only tensors enter a shrunk region") {
  CHECK(test::holds([](test::dice& random) {
    const toy::graph g = test::random_graph(random, 30, 5, 4);
    const int wanted = random.between(2, g.size() - 1);
    culprit::shrink(g, g.inputs(), toy::backend{}, [&](const toy::region& r, operands) {
      for (const int entering : r.inputs()) RC_ASSERT(g[entering].is_tensor);
      return has(r.ops(), wanted);
    });
  }));
}

TEST_CASE("the shrinker honours its granularity, and writes a checkpoint each round") {
  const toy::graph g = toy::chain(64);
  const auto shrink = [&](std::optional<std::size_t> granularity) {
    std::vector<std::size_t> sizes;
    const auto checkpoint = [&](const toy::region& r, culprit::arguments<const toy::value>) {
      sizes.push_back(r.ops().size());
    };
    culprit::shrink(g, g.inputs(), toy::backend{}, [](const toy::region& r, operands) { return has(r.ops(), 64); },
                    {.max_granularity = granularity, .checkpoint = checkpoint});
    return sizes;
  };
  CHECK(shrink({}) == std::vector<std::size_t>{64, 32, 16, 8, 4, 2, 1});
  CHECK(shrink(4).at(1) == 60);
  CHECK(shrink(4).back() == 1);
  CHECK_THROWS_WITH_AS(shrink(3), doctest::Contains("power of two"), culprit::bad_input);
}

TEST_CASE("invalid candidates are skipped, and a graph that passes is refused") {
  const toy::graph g = toy::chain(16);
  const auto result = culprit::shrink(g, g.inputs(), toy::backend{}, [](const toy::region& r, operands) {
    if (has(r.inputs(), 8)) throw culprit::unsupported("n8 cannot be an input");
    return has(r.ops(), 9);
  });
  CHECK(result.smallest.ops() == std::vector{8, 9});
  CHECK(result.invalid > 0);
  const auto never = [](const toy::region&, operands) { return false; };
  CHECK_THROWS_WITH_AS(culprit::shrink(g, g.inputs(), toy::backend{}, never), doctest::Contains("does not fail"),
                       culprit::bad_input);
  CHECK_FALSE(culprit::shrink(g, g.inputs(), toy::backend{}, never, {.skip_sanity = true}).reproduces);
}
