#include <doctest/doctest.h>

#include <map>
#include <numeric>
#include <set>

#include "support/random_graph.hpp"

using culprit::node_id;
using culprit::node_kind;
using doctest::Contains;

namespace {

/// Offers the two required functions and nothing else.
struct bare_graph {
  std::vector<std::vector<int>> sources;
};

}  // namespace

template <>
struct culprit::graph_traits<bare_graph> {
  static auto nodes(const bare_graph& g) { return std::views::iota(0, static_cast<int>(g.sources.size())); }
  static const auto& inputs(const bare_graph& g, int n) { return g.sources[static_cast<std::size_t>(n)]; }
};

template <>
struct culprit::graph_traits<std::map<std::string, std::vector<std::string>>> {
  static auto nodes(const auto& g) { return std::views::keys(g); }
  static const auto& inputs(const auto& g, const std::string& n) { return g.at(n); }
};

static_assert(culprit::graph<bare_graph> && !culprit::graph<int>);

namespace {

using int_set = std::set<int>;

bool reaches(const toy::graph& g, int from, int to) {
  int_set reached{from};
  for (int n = from + 1; n <= to; ++n) {
    if (std::ranges::any_of(g[n].inputs, [&](int input) { return reached.contains(input); })) reached.insert(n);
  }
  return reached.contains(to);
}

bool belongs(const toy::graph& g, const int_set& group, int n) {
  const auto any = [&](const auto& holds) { return std::ranges::any_of(group, holds); };
  const auto reads = [&](int reader, int source) {
    return std::ranges::count(g[reader].inputs, source) > 0 && !g[source].is_tensor;
  };
  return any([&](int m) { return reads(n, m) || reads(m, n); }) ||
         (any([&](int m) { return reaches(g, m, n); }) && any([&](int m) { return reaches(g, n, m); }));
}

/// The definition, applied until nothing changes.
std::set<int_set> groups_by_brute_force(const toy::graph& g) {
  std::set<int_set> groups;
  for (int n = 2; n < g.size(); ++n) {
    if (!g[n].is_tensor) groups.insert({n});
  }
  for (std::set<int_set> before; before != groups;) {
    before = std::exchange(groups, {});
    for (int_set group : before) {
      for (int n = 2; n < g.size(); ++n) {
        if (belongs(g, group, n)) group.insert(n);
      }
      for (const int_set& other : before) {
        if (std::ranges::any_of(other, [&](int n) { return group.contains(n); }))
          group.insert(other.begin(), other.end());
      }
      groups.insert(group);
    }
  }
  return groups;
}

}  // namespace

TEST_CASE("two functions are enough to index a graph that is listed backwards") {
  const bare_graph g{{{1, 2}, {2}, {}}};
  const culprit::indexed_graph indexed(g);
  const culprit::graph_index& index = indexed.index();
  CHECK(indexed.handles(index.ops()) == std::vector{1, 0});
  CHECK(indexed.handles(index.inputs()) == std::vector{2});
  CHECK(indexed.handles(index.outputs()) == std::vector{0});
  CHECK(index.name(index.ops().front()) == "#1");
}

TEST_CASE("a handle that is text names its node") {
  const std::map<std::string, std::vector<std::string>> g{{"sum", {"x"}}, {"x", {}}};
  CHECK(culprit::indexed_graph(g).index().name(node_id{1}) == "sum");
}

TEST_CASE("a broken graph is refused by name") {
  const auto index = [](const auto& g) { return culprit::indexed_graph(g).index().node_count(); };
  toy::graph g = toy::chain(5);
  g[2].inputs = {3};
  CHECK_THROWS_WITH_AS(index(g), Contains("'n2' is on a cycle"), culprit::bad_input);
  g[2].inputs = {2};
  CHECK_THROWS_WITH_AS(index(g), Contains("'n2' is on a cycle"), culprit::bad_input);
  g[2].inputs = {77};
  CHECK_THROWS_WITH_AS(index(g), Contains("'n2' reads value 77, which no node produces"), culprit::bad_input);
  g = toy::chain(5);
  g.outputs = {-1};
  CHECK_THROWS_WITH_AS(index(g), Contains("returns value -1"), culprit::bad_input);
  g = toy::chain(5);
  g[3].kind = node_kind::constant;
  CHECK_THROWS_WITH_AS(index(g), Contains("'n3' reads 'n2'"), culprit::bad_input);
}

TEST_CASE("any listing of a graph is sorted topologically") {
  CHECK(test::holds([](test::dice& random) {
    const toy::graph g = test::random_graph(random, 30, 8);
    std::vector<int> place(g.nodes.size());
    std::iota(place.begin(), place.end(), 0);
    for (int n = g.size() - 1; n > 0; --n)
      std::swap(place[static_cast<std::size_t>(n)], place[static_cast<std::size_t>(random.below(n + 1))]);
    bare_graph shuffled{std::vector<std::vector<int>>(place.size())};
    for (std::size_t n = 0; n < place.size(); ++n) {
      for (const int input : g.nodes[n].inputs)
        shuffled.sources[static_cast<std::size_t>(place[n])].push_back(place[static_cast<std::size_t>(input)]);
    }
    const culprit::indexed_graph indexed(shuffled);
    RC_ASSERT(indexed.index().ops().size() == 30U);
    for (const node_id n : indexed.index().ops()) {
      for (const auto v : indexed.index().inputs(n)) RC_ASSERT(to_index(indexed.index().producer(v)) < to_index(n));
    }
  }));
}

TEST_CASE("fusion groups match their definition") {
  CHECK(test::holds([](test::dice& random) {
    const toy::graph g = test::random_graph(random, random.between(1, 24), random.between(2, 20), random.between(2, 9));
    std::set<int_set> found;
    for (const auto& group : culprit::fusion_groups(g).groups) found.emplace(group.begin(), group.end());
    RC_ASSERT(found == groups_by_brute_force(g));
  }));
}

TEST_CASE("a group that the accelerator cannot take whole leaves it") {
  toy::graph g = toy::chain(5);
  g[1].is_tensor = g[4].is_tensor = false;
  const auto found = culprit::fusion_groups(g, [](int n) { return n != 2; });
  CHECK(found.groups == std::vector<std::vector<int>>{{4, 5}});
  CHECK(found.accelerated == std::vector{3, 4, 5});
}

TEST_CASE("any plan splits, keeps fusion groups whole, and runs each part on its own backend") {
  CHECK(test::holds([](test::dice& random) {
    toy::graph g = test::random_graph(random, random.between(1, 40), random.between(2, 30), 8);
    g.outputs.insert(g.outputs.end(), {0, 1, g.size() - 1});
    const culprit::indexed_graph indexed(g);
    const culprit::detail::unit_graph units(indexed.index());
    culprit::detail::unit_list healed;
    for (culprit::detail::unit u = 0; u < units.size(); ++u) {
      if (random.one_in(3)) healed.push_back(u);
    }
    const culprit::fallback_plan plan = plan_healing(units, healed);
    RC_ASSERT(indexed.handles(plan.ops_on(culprit::side::reference)) == indexed.handles(units.ops(healed)));

    const auto parts = culprit::split_by_tags(g, plan);
    for (const auto& part : parts.parts) {
      for (const int entering : part.body.inputs()) RC_ASSERT(g[entering].is_tensor);
    }
    // This candidate is wrong on exactly the ops that the plan keeps from it.
    toy::backend reference, candidate;
    for (const int n : indexed.handles(units.ops(healed))) candidate.faults.push_back({{n}});
    std::map<std::string, culprit::any_backend<toy::graph, toy::value>> backends;
    for (const auto& part : plan.parts)
      backends.emplace(part.tag, part.backend == culprit::side::reference ? reference : candidate);
    RC_ASSERT(culprit::run(parts, g.inputs(), backends) == culprit::run(g, g.inputs(), toy::backend{}));
    RC_ASSERT(candidate.ops_compiled == plan.ops_on(culprit::side::candidate).size());
  }));
}

TEST_CASE("a split says what is wrong with its tags") {
  const toy::graph g = toy::chain(2);
  const auto split = [&](const std::vector<std::string>& tags, const std::optional<std::string>& second) {
    return culprit::split_by_tags(g, tags, [&](int n) { return n == 1 ? "a" : second; });
  };
  CHECK(split({"a", "empty", "b"}, "b").parts[1].body.ops().empty());
  CHECK_THROWS_WITH_AS(split({"a"}, std::nullopt), Contains("'n2' has no tag"), culprit::split_error);
  CHECK_THROWS_WITH_AS(split({"a"}, "b"), Contains("has the tag 'b'"), culprit::split_error);
  CHECK_THROWS_WITH_AS(split({"b", "a"}, "b"), Contains("from a later part"), culprit::split_error);
  CHECK_THROWS_WITH_AS(split({"a", "a"}, "a"), Contains("listed twice"), culprit::bad_input);
  CHECK_THROWS_WITH_AS(culprit::run(split({"a", "b"}, "b"), g.inputs(), {{"a", toy::backend{}}}),
                       Contains("'b' has no backend"), culprit::bad_input);
}
