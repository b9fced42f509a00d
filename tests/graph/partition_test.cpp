// Fusion rules, tags, the partition, and the inputs of parts.
#include <doctest/doctest.h>

#include "support/random_graph.hpp"

namespace partition_test {

using culprit::placement;
using groups = std::vector<std::vector<int>>;

/// It has no order, no hash and no text.
struct plain {
  int number = 0;
  bool operator==(const plain&) const = default;
};
struct plain_graph {};

}  // namespace partition_test

template <>
struct culprit::graph_traits<partition_test::plain_graph> {
  using plain = partition_test::plain;
  static std::vector<plain> nodes(const partition_test::plain_graph&) { return {{0}, {1}, {2}}; }
  static std::vector<plain> inputs(const partition_test::plain_graph&, plain n) {
    return n.number == 0 ? std::vector<plain>() : std::vector{plain{n.number - 1}};
  }
  static std::size_t hash(plain n) { return static_cast<std::size_t>(n.number); }
};

namespace partition_test {

/// The fewest parts, by trying every way to put each op in one of `count` parts of alternating kinds.
std::size_t fewest_parts(const toy::graph& g, const std::vector<bool>& is_accelerated, const groups& together) {
  std::vector<int> part(g.nodes.size());
  const std::function<bool(int, int, bool)> fits = [&](int n, int count, bool starts_accelerated) {
    const auto at = [&](int op) -> int& { return part[static_cast<std::size_t>(op)]; };
    if (n == g.size())
      return std::ranges::all_of(together, [&](const auto& group) {
        return std::ranges::all_of(group, [&](int op) { return at(op) == at(group.front()); });
      });
    for (at(n) = is_accelerated[static_cast<std::size_t>(n)] == starts_accelerated ? 0 : 1; at(n) < count; at(n) += 2) {
      if (std::ranges::all_of(g[n].inputs, [&](int source) { return at(source) <= at(n); }) &&
          fits(n + 1, count, starts_accelerated))
        return true;
    }
    return false;
  };
  int count = 1;
  while (!fits(2, count, true) && !fits(2, count, false)) ++count;
  return static_cast<std::size_t>(count);
}

TEST_CASE("a partition has the fewest parts, keeps groups whole, and computes the graph") {
  CHECK(test::holds([](test::dice& random) {
    const toy::graph g = test::random_graph(random, random.between(1, 9), 4, random.pick({0, 6}));
    const std::uint64_t mask = random.bits();
    const auto supports = [&](int n) { return (mask >> n & 1U) != 0; };
    const auto least = random.pick<std::size_t>({1, 1, 2, 3});
    const auto parts = culprit::partition(g, supports, least);
    // Groups that feed each other are one.
    groups together;
    for (const auto& unit : culprit::split_by_ops(g).parts) together.push_back(unit.body.ops());
    std::vector<bool> is_accelerated(g.nodes.size());
    for (const auto& group : together) {
      for (const int n : group) is_accelerated[static_cast<std::size_t>(n)] = std::ranges::all_of(group, supports);
    }
    std::map<int, std::size_t> part_of;
    for (std::size_t i = 0; i < parts.parts.size(); ++i) {
      const auto& [tag, body] = parts.parts[i];
      RC_ASSERT(!body.ops().empty() && (i == 0 || parts.parts[i - 1].tag != tag));
      RC_ASSERT(tag == placement::fallback || body.ops().size() >= least);
      for (const int n : body.ops()) {
        RC_ASSERT(part_of.emplace(n, i).second);
        RC_ASSERT((tag == placement::accelerator) == is_accelerated[static_cast<std::size_t>(n)] ||
                  (least > 1 && tag == placement::fallback));
        for (const int source : g[n].inputs) RC_ASSERT(source < 2 || part_of.contains(source));
      }
    }
    for (const auto& group : together)
      RC_ASSERT(std::ranges::all_of(group, [&](int n) { return part_of.at(n) == part_of.at(group.front()); }));
    const std::size_t fewest = fewest_parts(g, is_accelerated, together);
    RC_ASSERT(parts.parts.size() == fewest || least > 1);
    RC_ASSERT(culprit::run(parts, g.inputs(),
                           {{placement::accelerator, toy::backend{}}, {placement::fallback, toy::backend{}}}) ==
              culprit::run(g, g.inputs(), toy::backend{}));
  }));
}

TEST_CASE("the inputs of all parts take one pass") {
  CHECK(test::holds([](test::dice& random) {
    const toy::graph g = test::random_graph(random, random.between(1, 30), 5, 8);
    const auto parts = culprit::split_by_ops(g);
    toy::backend counting;
    const auto entering = culprit::inputs_of(parts, g.inputs(), counting);
    RC_ASSERT(counting.ops_compiled < g.nodes.size());
    for (std::size_t i = 0; i < parts.parts.size(); ++i)
      RC_ASSERT(entering[i] == culprit::inputs_of(parts.parts[i].body, g.inputs(), toy::backend{}));
  }));
}

toy::graph with_ops(const std::vector<std::string>& ops) {
  toy::graph g = toy::chain(static_cast<int>(ops.size()));
  for (std::size_t i = 0; i < ops.size(); ++i) g.nodes[i + 1].op = ops[i];
  return g;
}

TEST_CASE("a rule joins ops for the finder, the splitter and the search") {
  toy::graph g = with_ops({"Conv", "Norm", "Relu", "Conv", "Norm", "Add", "Conv", "Relu", "Conv", "Relu", "Add"});
  g[11].inputs.push_back(9);
  const culprit::fusion::chains chains{{"Conv", "Norm", "Relu"}, {"Conv", "Relu"}};
  CHECK(culprit::fusion_groups(g).groups.empty());
  CHECK(culprit::fusion_groups(g, chains).groups == groups{{1, 2, 3}, {7, 8}});
  const auto into_add = [](const culprit::fusion_edge<toy::graph>& edge) {
    return edge.graph[edge.reader].op == "Add";
  };
  CHECK(culprit::fusion_groups(g, into_add).groups == groups{{5, 6}, {9, 10, 11}});
  CHECK(culprit::partition(g, [](int n) { return n != 2; }, 1, chains).parts[0].body.ops() == std::vector{1, 2, 3});
  CHECK_THROWS_WITH_AS(culprit::split_by_tags(
                           g, {0, 1}, [](int n) { return n < 8 ? 0 : 1; }, chains),
                       doctest::Contains("fusion group of 2 ops from 'n7' to 'n8'"), culprit::split_error);
  const auto report = culprit::find(g, g.inputs(), toy::backend{}, toy::backend{{{{2}, true}}}, {}, {.fusion = chains});
  CHECK(report.names() == test::name_lists{{"n1", "n2", "n3"}});
}

TEST_CASE("tags and handles need no more than ==, and a trait for the hash") {
  const plain_graph g;
  const auto parts = culprit::split_by_tags(g, {plain{1}, plain{2}}, [](plain n) { return n; });
  const auto adding = [](int step) {
    return culprit::per_node([=](plain, culprit::arguments<int> in) { return in[0] + step; });
  };
  const std::vector inputs{0};
  CHECK(culprit::run(parts, inputs, {{plain{1}, adding(1)}, {plain{2}, adding(10)}}) == std::vector{11});
  CHECK(culprit::find(g, inputs, adding(1), adding(2)).culprits.size() == 2);
}

}  // namespace partition_test
