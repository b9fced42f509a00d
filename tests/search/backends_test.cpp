// Backends as they are: they refuse cuts, reword their errors, have outages and limits, and get lost.
#include <doctest/doctest.h>

#include <set>

#include "support/random_graph.hpp"

namespace backends_test {

using culprit::status;
using culprit::verdict;
using test::name_lists;
using operands = culprit::arguments<toy::value>;

bool has(const std::vector<int>& list, int n) { return std::ranges::count(list, n) > 0; }

/// `trouble(region)` may throw before the faults have their say.
culprit::report find(const toy::graph& g, const std::vector<toy::fault>& faults,
                     const std::function<void(const toy::region&)>& trouble) {
  return culprit::find(g, g.inputs(), toy::backend{}, [&](const toy::region& r, operands in) {
    trouble(r);
    return toy::backend{faults}(r, in);
  });
}

TEST_CASE("an outage that first looks like one region's flaky error blames no node") {
  const toy::graph g = toy::chain(40);
  for (unsigned seed = 0; seed < 10; ++seed) {
    std::mt19937 dice(seed);
    std::size_t run = 0;
    const auto report = find(g, {}, [&](const toy::region& r) {
      const bool strikes = run++ < 60 ? r.ops().size() == 40 && run % 2 == 1 : dice() % 5 == 0;
      if (strikes) throw std::runtime_error("all nodes are busy");
    });
    CHECK(report.culprits.empty());
  }
}

TEST_CASE("outages change no answer, wherever they fall") {
  const toy::graph g = toy::chain(40);
  const std::vector<std::vector<toy::fault>> cases{
      {}, {{{17}}}, {{.nodes = {17}, .throws = true}}, {{.nodes = {17, 18}, .fused = true}}, {{{9, 30}}}};
  for (const auto& faults : cases) {
    const culprit::report calm = find(g, faults, [](const toy::region&) {});
    REQUIRE(calm.culprits.size() == faults.size());
    for (std::size_t first = 0; first < calm.probes; ++first) {
      for (const std::size_t length : {1U, 3U}) {
        std::size_t run = 0;
        const auto report = find(g, faults, [&](const toy::region&) {
          if (const std::size_t now = run++; now >= first && now < first + length)
            throw std::runtime_error("all nodes are busy");
        });
        INFO(faults.size(), " faults, runs from ", first, ", length ", length);
        CHECK(report.names() == calm.names());
        CHECK(report.verdict == calm.verdict);
      }
    }
  }
}

TEST_CASE("no spell of failures, however long, convicts the node that was run in it") {
  const toy::graph g = toy::chain(40);
  for (std::size_t length = 1; length < 40; ++length) {
    std::size_t run = 0;
    const auto report = find(g, {}, [&](const toy::region&) {
      if (run++ < length) throw std::runtime_error("all nodes are busy");
    });
    INFO("length ", length);
    CHECK(report.culprits.empty());
  }
}

TEST_CASE("a lost device ends the hunt with that explanation, at whichever run it is lost") {
  const toy::graph g = toy::chain(40);
  for (const bool throws : {false, true}) {
    const std::vector<toy::fault> faults{{.nodes = {17}, .throws = throws}};
    for (std::size_t good = 0, needed = find(g, faults, [](const toy::region&) {}).probes; good < needed; ++good) {
      std::size_t run = 0;
      const auto report = find(g, faults, [&](const toy::region&) {
        if (run++ >= good) throw std::runtime_error("device lost");
      });
      INFO("lost after ", good);
      CHECK(report.verdict == verdict::unexplained);
      CHECK(report.obstacle.ends_with("device lost"));
      CHECK((report.culprits.empty() || report.names() == name_lists{{"n17"}}));
    }
  }
}

TEST_CASE("refused cuts are cut round, by the search and by the plan") {
  CHECK(test::holds([](test::dice& random) {
    const toy::graph g = test::random_graph(random, random.between(20, 120), random.between(1, 4));
    const toy::fault fault{.nodes = {random.between(2, g.size() - 1)}, .throws = random.one_in(2)};
    const int guilty = fault.nodes[0];
    const bool says_so = fault.throws || random.one_in(2);
    std::set<int> stuck;
    for (int n = 2; n < g.size(); ++n) {
      if (random.one_in(10) && n != guilty && !has(g[guilty].inputs, n) && !has(g.outputs, n)) stuck.insert(n);
    }
    const auto refuse = [&](const toy::region& r) {
      if (!std::ranges::any_of(stuck, [&](int n) { return has(r.inputs(), n) || has(r.outputs(), n); })) return;
      if (says_so) throw culprit::unsupported("cannot bind");
      throw std::runtime_error("cannot bind");
    };
    const auto report = find(g, {fault}, refuse);
    RC_ASSERT(report.names() == name_lists{{g[guilty].name}});
    for (const auto& part : culprit::split_by_tags(g, report.plan).parts) {
      if (part.tag.starts_with("candidate")) refuse(part.body);
    }
  }));
}

TEST_CASE("a node that cannot be cut from its neighbour is blamed with it, and the report says so") {
  const auto report = find(toy::chain(30), {{{12}}}, [](const toy::region& r) {
    if (has(r.inputs(), 11) || has(r.outputs(), 11)) throw culprit::unsupported("cannot bind");
  });
  CHECK(report.verdict == verdict::found);
  CHECK(report.names() == name_lists{{"n11", "n12"}});
  CHECK(report.culprits.at(0).untested == report.culprits.at(0).nodes);
  CHECK_FALSE(report.culprits.at(0).minimal);
}

TEST_CASE("a fault that only a cut makes is not blamed") {
  const toy::graph g = toy::chain(30);
  for (const toy::fault& real : {toy::fault{{10}}, toy::fault{.nodes = {9, 10}, .fused = true}}) {
    for (const toy::fault& made : {toy::fault{{11}}, toy::fault{.nodes = {11, 12}, .fused = true}}) {
      const auto candidate = [&](const toy::region& r, operands in) {
        return (has(r.inputs(), 10) ? toy::backend{{real, made}} : toy::backend{{real}})(r, in);
      };
      const auto report = culprit::find(g, g.inputs(), toy::backend{}, candidate);
      CHECK(report.names() == (real.fused ? name_lists{{"n9", "n10"}} : name_lists{{"n10"}}));
      CHECK(report.verdict == verdict::found);
    }
  }
}

TEST_CASE("a reworded message is the same failure") {
  test::dice random(1);
  const auto report = find(toy::chain(80), {}, [&](const toy::region& r) {
    if (!has(r.ops(), 40) || !has(r.ops(), 41) || has(r.outputs(), 40)) return;
    std::string folder(6, 'a');
    for (char& c : folder) c = static_cast<char>('a' + random.below(26));
    throw std::runtime_error("the fused kernel in " + folder + (r.ops().size() > 5 ? " and n80" : "") +
                             " has a bad rank");
  });
  CHECK(report.names() == name_lists{{"n40", "n41"}});
  CHECK_FALSE(report.intermittent);
}

TEST_CASE("a limit of size is reported as that") {
  for (const std::size_t room : {1U, 3U, 12U, 50U}) {
    const auto report = find(toy::chain(200), {}, [&](const toy::region& r) {
      if (r.ops().size() > room) throw std::runtime_error("out of memory");
    });
    INFO("room for ", room);
    CHECK(report.verdict == verdict::unexplained);
    CHECK(report.culprits.empty());
    CHECK(report.obstacle.find("limit of size") != std::string::npos);
  }
}

TEST_CASE("a node that throws at a wrong value is a victim") {
  const toy::graph g = toy::chain(60);
  for (const int victim : {22, 24, 55}) {
    for (const toy::fault& fault : {toy::fault{{21}}, toy::fault{.nodes = {20, 21}, .fused = true}}) {
      const auto candidate = [&](const toy::region& r, operands in) {
        const bool fires = std::ranges::all_of(fault.nodes, [&](int n) { return has(r.ops(), n); }) &&
                           !(fault.fused && has(r.outputs(), 20));
        const bool reaches =
            std::ranges::all_of(std::views::iota(21, victim + 1), [&](int n) { return has(r.ops(), n); });
        if (fires && reaches) throw std::runtime_error("the shapes do not match");
        return toy::backend{{fault}}(r, in);
      };
      const auto report = culprit::find(g, g.inputs(), toy::backend{}, candidate);
      CHECK(report.names() == (fault.fused ? name_lists{{"n20", "n21"}} : name_lists{{"n21"}}));
      CHECK(report.culprits.at(0).failure == status::error);
    }
  }
}

TEST_CASE("a hang is found in few time-outs") {
  std::size_t hangs = 0;
  const auto report = find(toy::chain(400), {}, [&](const toy::region& r) {
    if (!has(r.ops(), 250)) return;
    ++hangs;
    throw culprit::backend_timeout("no answer");
  });
  CHECK(report.names() == name_lists{{"n250"}});
  CHECK(hangs <= 8);
}

TEST_CASE("a difference that exposing hides on the reference is not clean") {
  const toy::graph g = toy::chain(30);
  const auto report = culprit::find(g, g.inputs(), toy::backend{{{.nodes = {11, 12}, .fused = true}}}, toy::backend{});
  CHECK(report.verdict == verdict::found);
  CHECK(report.names() == name_lists{{"n11", "n12"}});
  CHECK(report.warnings.at(0).starts_with("the reference gives other outputs"));
}

TEST_CASE("the reference's work is batched") {
  const toy::graph g = toy::chain(500);
  toy::backend reference;
  CHECK(culprit::find(g, g.inputs(), reference, toy::backend{{{{3}}}}).names() == name_lists{{"n3"}});
  CHECK(reference.runs <= 8);
  CHECK(reference.ops_compiled <= 4 * 500);
}

}  // namespace backends_test
