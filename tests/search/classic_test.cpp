#include <doctest/doctest.h>

#include <set>

#include "support/random_graph.hpp"

using culprit::verdict;
using test::name_lists;
namespace search = culprit::search;

namespace {

template <class Policy>
culprit::report find_with(const toy::graph& g, std::vector<toy::fault> faults, const Policy& policy,
                          const culprit::options<toy::graph, toy::value>& options = {}) {
  return culprit::find(g, g.inputs(), toy::backend{}, toy::backend{std::move(faults)}, policy, options);
}

}  // namespace

TEST_CASE("the policies find what trying every op finds") {
  CHECK(test::holds([](test::dice& random) {
    // With an op to spare, since a proof needs one that passes.
    const toy::graph g = test::random_graph(random, random.between(4, 25), 6);
    std::set<int> guilty;
    for (int count = random.between(1, 3); count > 0; --count) guilty.insert(random.between(2, g.size() - 1));
    std::vector<toy::fault> faults;
    name_lists all;
    for (const int n : guilty) {
      faults.push_back({.nodes = {n}, .throws = random.one_in(3)});
      all.push_back({g[n].name});
    }
    for (const auto& report : {find_with(g, faults, search::sequential{}, {.find_all = true}),
                               find_with(g, faults, search::binary{}, {.find_all = true, .all_outputs = true})}) {
      RC_ASSERT(report.names() == all);
      RC_ASSERT(report.verdict == verdict::found);
    }
    for (const auto& report : {find_with(g, faults, search::sequential{}), find_with(g, faults, search::accumulate{}),
                               find_with(g, faults, search::binary{}, {.all_outputs = true}),
                               find_with(g, faults, search::block{}, {.all_outputs = true})}) {
      RC_ASSERT(report.names() == name_lists{all.front()});
      RC_ASSERT(report.verdict == (all.size() == 1 ? verdict::found : verdict::unexplained));
    }
  }));
}

TEST_CASE("find is clean after two probes, whatever the policy") {
  const auto report = find_with(toy::chain(9), {}, search::sequential{});
  CHECK(report.verdict == verdict::clean);
  CHECK(report.probes == 2);
  CHECK(report.plan.ops_on(culprit::side::reference).empty());
}

TEST_CASE("a policy that finds nothing leaves the failure unexplained, with a plan that is safe") {
  const auto report = find_with(toy::chain(9), {{{3, 7}}}, search::sequential{});
  CHECK(report.verdict == verdict::unexplained);
  CHECK(report.culprits.empty());
  CHECK(report.plan.ops_on(culprit::side::candidate).empty());
  CHECK(find_with(toy::chain(9), {{{3}}}, search::sequential{}, {.start = "n4"}).verdict == verdict::unexplained);
}

TEST_CASE("policies suspect whole regions, and find narrows those to what it can prove") {
  const toy::graph g = toy::chain(6);
  const auto check = [&](const std::vector<toy::fault>& faults, const auto& policy, const name_lists& suspected,
                         const culprit::options<toy::graph, toy::value>& options = {}) {
    const auto inputs = g.inputs();
    culprit::hunt hunt(g, inputs, toy::backend{}, toy::backend{faults}, options);
    name_lists named, planted;
    for (const culprit::finding& found : hunt.search(policy).culprits) {
      named.emplace_back();
      for (const culprit::node_id n : found.nodes) named.back().push_back(hunt.graph().name(n));
    }
    for (const toy::fault& f : faults) {
      planted.emplace_back();
      for (const int n : f.nodes) planted.back().push_back(g[n].name);
    }
    CHECK(named == suspected);
    const culprit::report report = hunt.find(policy);
    CHECK(report.names() == planted);
    CHECK(report.verdict == verdict::found);
  };
  check({{{3, 4}}}, search::binary{}, {{"n1", "n2", "n3", "n4", "n5", "n6"}});
  check({{{2, 4}}}, search::block{}, {{"n2", "n3", "n4"}});
  check({{{2}}}, search::block{true}, {{"n1", "n2"}});
  check({{{5}}}, search::block{false}, {{"n5", "n6"}});
  check({{{1}}, {{6}}}, search::skip{{"n2", "n4"}}, {{"n1"}, {"n5", "n6"}});
  check({{{2}}, {{4}}}, search::defined{}, {{"n2", "n3", "n4"}}, {.start = "n2", .end = "n4"});
  CHECK_THROWS_AS(find_with(g, {{{3}}}, search::skip{}), culprit::bad_input);
  CHECK_THROWS_AS(find_with(g, {{{3}}}, search::accumulate{}, {.find_all = true}), culprit::bad_input);
}

TEST_CASE("sequential widens to fusion groups, and blames a throwing one once") {
  toy::graph g = toy::chain(4);
  g[2].is_tensor = false;
  CHECK(find_with(g, {{.nodes = {3}, .throws = true}}, search::sequential{}, {.find_all = true}).names() ==
        name_lists{{"n2", "n3"}});
  CHECK(find_with(g, {{{3}}}, search::sequential{}, {.find_all = true}).names() == name_lists{{"n3"}});
}

TEST_CASE("the exclusion function hears positions, and an emptied list passes") {
  std::vector<std::pair<std::ptrdiff_t, std::ptrdiff_t>> positions;
  const auto exclude = [&](std::vector<int>& ops, std::ptrdiff_t begin, std::ptrdiff_t end) {
    positions.emplace_back(begin, end);
    std::erase(ops, 1);
  };
  CHECK(find_with(toy::chain(3), {{{1}}, {{3}}}, search::binary{}, {.exclude = exclude}).names() == name_lists{{"n3"}});
  CHECK(positions == decltype(positions){{0, 3}, {0, 1}, {1, 3}, {1, 2}, {2, 3}});
}

TEST_CASE("a policy of the user's own works, but cannot name a node without evidence") {
  const auto last_op = [](culprit::prober& p, culprit::findings& out) {
    out.culprits.push_back({{p.range().back()}, p.probe(p.range().last(1))});
  };
  CHECK(find_with(toy::chain(3), {{{3}}}, last_op).verdict == verdict::found);
  CHECK_THROWS_WITH(find_with(toy::chain(3), {{{1}}}, last_op), doctest::Contains("'n3' without a failing probe"));
}
