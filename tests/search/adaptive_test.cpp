#include <doctest/doctest.h>

#include <set>

#include "support/random_graph.hpp"

using culprit::status;
using culprit::verdict;
using test::name_lists;

namespace {

using operands = culprit::arguments<toy::value>;

culprit::report find(const toy::graph& g, const std::vector<toy::fault>& faults,
                     const culprit::options<toy::graph, toy::value>& options = {}) {
  return culprit::find(g, g.inputs(), toy::backend{}, toy::backend{faults}, {}, options);
}

/// Up to four faults of any kind, on nodes of their own.
std::vector<toy::fault> random_faults(test::dice& random, const toy::graph& g, bool some_flaky) {
  std::vector<toy::fault> faults;
  std::set<int> used(g.outputs.begin(), g.outputs.end());
  for (int count = random.between(1, 4); count > 0; --count) {
    toy::fault f{{random.between(2, g.size() - 1)}};
    const int kind = random.below(5);
    f.fused = kind == 0;
    f.throws = kind == 1 || (kind == 2 && random.one_in(3));
    f.flaky = some_flaky && kind > 2;
    for (int length = random.between(1, 2); f.fused && length > 0 && g[f.nodes[0]].inputs[0] > 1; --length)
      f.nodes.insert(f.nodes.begin(), g[f.nodes[0]].inputs[0]);
    if (kind == 2) f.nodes.insert(f.nodes.begin(), random.between(2, g.size() - 1));
    if (std::ranges::all_of(f.nodes, [&](int n) { return used.insert(n).second; })) faults.push_back(f);
  }
  return faults;
}

std::set<std::set<std::string>> planted(const toy::graph& g, const std::vector<toy::fault>& faults) {
  std::set<std::set<std::string>> out;
  for (const toy::fault& f : faults) {
    std::set<std::string> group;
    for (const int n : f.nodes) group.insert(g[n].name);
    out.insert(group);
  }
  return out;
}

std::set<std::set<std::string>> named(const culprit::report& report) {
  std::set<std::set<std::string>> out;
  for (const auto& group : report.names()) out.emplace(group.begin(), group.end());
  return out;
}

}  // namespace

TEST_CASE("any mix of steady faults is named exactly, and the plan really passes") {
  CHECK(test::holds([](test::dice& random) {
    toy::graph g = test::random_graph(random, random.between(5, 150), random.between(1, 12));
    const auto faults = random_faults(random, g, false);
    // With so few kinds of op, innocent nodes look like guilty ones.
    for (toy::node& n : g.nodes) n.op = random.one_in(2) ? "add" : "mul";
    const auto report = find(g, faults);
    RC_ASSERT(named(report) == planted(g, faults));
    RC_ASSERT(report.verdict == (faults.empty() ? verdict::clean : verdict::found));

    std::map<std::string, culprit::any_backend<toy::graph, toy::value>> backends;
    for (const auto& part : report.plan.parts)
      backends.emplace(part.tag, part.backend == culprit::side::reference ? toy::backend{} : toy::backend{faults});
    RC_ASSERT(culprit::run(culprit::split_by_tags(g, report.plan), g.inputs(), backends) ==
              culprit::run(g, g.inputs(), toy::backend{}));
  }));
}

TEST_CASE("unsupported ops beside any mix of faults are never named, and hide no wrong node") {
  CHECK(test::holds([](test::dice& random) {
    const toy::graph g = test::random_graph(random, random.between(5, 100), random.between(1, 12));
    toy::backend inner{random_faults(random, g, false)};
    std::set<int> refused;
    for (int count = random.between(1, 4); count > 0; --count) refused.insert(random.between(2, g.size() - 1));
    for (const toy::fault& f : inner.faults) {
      for (const int n : f.nodes) refused.erase(n);
    }
    const auto candidate = [&](const toy::region& r, operands in) {
      if (std::ranges::any_of(r.ops(), [&](int n) { return refused.contains(n); }))
        throw culprit::unsupported("no kernel");
      return inner(r, in);
    };
    const auto report = culprit::find(g, g.inputs(), toy::backend{}, candidate);
    RC_ASSERT(std::ranges::includes(planted(g, inner.faults), named(report)));
    RC_ASSERT(refused.empty() || report.healed->passed());
    // The split round an unsupported op may part a group, whose fault then never shows.
    for (const toy::fault& f : inner.faults)
      RC_ASSERT(f.nodes.size() > 1 || named(report).contains({g[f.nodes[0]].name}));
  }));
}

TEST_CASE("with flaky faults in the mix, no innocent node is named and no steady fault is missed") {
  CHECK(test::holds([](test::dice& random) {
    const toy::graph g = test::random_graph(random, random.between(5, 150), random.between(1, 12));
    const auto faults = random_faults(random, g, true);
    const auto report = culprit::find(g, g.inputs(), toy::backend{}, toy::backend{faults, random.bits()},
                                      culprit::search::adaptive{.flaky_passes = 10});
    RC_ASSERT(std::ranges::includes(planted(g, faults), named(report)));
    // A flaky fault that another hid in the first run may never show again. A steady one cannot hide.
    for (const toy::fault& f : faults) RC_ASSERT(f.flaky || named(report).contains(*planted(g, {f}).begin()));
    RC_ASSERT(faults.size() != 1 || named(report) == planted(g, faults));
  }));
}

TEST_CASE("fusion groups are never cut, and nothing outside a faulty one is named") {
  CHECK(test::holds([](test::dice& random) {
    const toy::graph g = test::random_graph(random, random.between(5, 100), random.between(1, 6), 12);
    toy::backend inner{random_faults(random, g, false)};
    const auto groups = culprit::fusion_groups(g).groups;
    bool cut = false;
    const auto candidate = [&](const toy::region& r, operands in) {
      const auto inside = [&](int n) { return std::ranges::count(r.ops(), n) > 0; };
      for (const auto& group : groups)
        cut = cut || std::ranges::any_of(group, inside) != std::ranges::all_of(group, inside);
      return inner(r, in);
    };
    const auto report = culprit::find(g, g.inputs(), toy::backend{}, candidate);
    RC_ASSERT(!cut);
    RC_ASSERT(report.verdict == (inner.faults.empty() ? verdict::clean : verdict::found));
    const culprit::detail::unit_graph units(*report.graph);
    std::set<culprit::detail::unit> faulty;
    for (const toy::fault& f : inner.faults) {
      for (const int n : f.nodes) faulty.insert(units.of(static_cast<culprit::node_id>(n)));
    }
    for (const auto& found : report.culprits) {
      for (const auto n : found.nodes) RC_ASSERT(faulty.contains(units.of(n)));
    }
  }));
}

TEST_CASE("one wrong node takes five probes, and a harmless one beside it is listed apart") {
  toy::graph g = toy::chain(200);
  g[151].inputs.push_back(149);
  g[151].ignored = {150};
  const auto report = find(g, {{{70}}, {{150}}});
  CHECK(report.names() == name_lists{{"n70"}});
  CHECK(report.graph->name(report.harmless.at(0).node) == "n150");
  CHECK(report.probes == 5);
}

TEST_CASE("a flaky node is found, and said to be flaky") {
  const toy::graph g = toy::chain(100);
  int noticed = 0;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    const auto report = culprit::find(g, g.inputs(), toy::backend{},
                                      toy::backend{{{.nodes = {40}, .throws = seed % 2 == 0, .flaky = true}}, seed});
    CHECK(report.names() == name_lists{{"n40"}});
    noticed += report.intermittent ? 1 : 0;
  }
  CHECK(noticed > 10);
}

TEST_CASE("a fused pair is found in few probes when a long branch lies between its nodes") {
  toy::graph g = toy::chain(60);
  g[31].inputs = {29};
  g[50].inputs = {49, 30};
  const auto apart = find(g, {{.nodes = {30, 50}, .fused = true}});
  CHECK(apart.names() == name_lists{{"n30", "n50"}});
  CHECK(apart.probes <= 30);
}

TEST_CASE("a node that imitates a fusion for any short while is named alone") {
  const toy::graph g = toy::chain(60);
  // The last that it may do so is one run short of what a proof asks of the pair.
  for (int imitated = 1; imitated <= 6; ++imitated) {
    int pair_runs = 0;
    test::dice random(1);
    const auto candidate = [&](const toy::region& r, operands in) {
      const bool is_pair = r.ops() == std::vector{20, 21} && r.outputs().size() == 1;
      pair_runs += is_pair ? 1 : 0;
      if (pair_runs <= imitated) return toy::backend{{{.nodes = {20, 21}, .fused = true}}}(r, in);
      return ((is_pair && pair_runs == imitated + 1) || random.one_in(2) ? toy::backend{} : toy::backend{{{{21}}}})(r,
                                                                                                                    in);
    };
    const auto report = culprit::find(g, g.inputs(), toy::backend{}, candidate);
    CHECK(report.names() == name_lists{{"n21"}});
    CHECK(report.intermittent);
  }
}

TEST_CASE("an error that names its node needs no bisection") {
  const toy::graph g = toy::chain(500);
  const auto candidate = [](const toy::region& r, operands in) {
    if (std::ranges::count(r.ops(), 123) > 0) throw std::runtime_error("cannot lower n123");
    return toy::backend{}(r, in);
  };
  const auto report = culprit::find(g, g.inputs(), toy::backend{}, candidate);
  CHECK(report.names() == name_lists{{"n123"}});
  CHECK(report.culprits.at(0).failure == status::error);
  CHECK(report.probes <= 10);
}

TEST_CASE("an error that comes back in layer after layer is bisected for once, and a sound layer is not blamed") {
  constexpr int layers = 16, depth = 30, sound_layer = 5;
  toy::graph g = toy::chain(layers * depth);
  for (int n = 1; n < g.size(); ++n) g[n].op = "op" + std::to_string(n % depth);
  for (const std::vector<int>& offsets : {std::vector{7}, std::vector{7, 9}}) {
    std::vector<toy::fault> faults;
    for (int layer = 0; layer < layers; ++layer) {
      if (layer == sound_layer) continue;
      faults.push_back({.nodes = offsets, .throws = true});
      for (int& n : faults.back().nodes) n += layer * depth;
    }
    const auto report = find(g, faults);
    CHECK(named(report) == planted(g, faults));
    CHECK(report.verdict == verdict::found);
    // A layer costs its own run, and a part of the healed graph for each of its nodes.
    CHECK(report.probes <= 50 + (1 + offsets.size()) * faults.size());
  }
}

TEST_CASE("a node that throws only because of the cut is reported, not blamed") {
  const toy::graph g = toy::chain(30);
  const auto candidate = [](const toy::region& r, operands in) {
    if (std::ranges::count(r.inputs(), 10) > 0 && r.ops().front() == 11)
      throw std::runtime_error("cannot take this as an input");
    return toy::backend{{{{10}}}}(r, in);
  };
  const auto report = culprit::find(g, g.inputs(), toy::backend{}, candidate);
  CHECK(report.verdict == verdict::found);
  CHECK(report.names() == name_lists{{"n10"}});
  CHECK(report.other_failures.at(0).message == "cannot take this as an input");
  CHECK(report.plan.ops_on(culprit::side::reference).size() == 2);
}

TEST_CASE("a backend that cannot run most cuts leaves the failure unexplained") {
  const toy::graph g = toy::chain(30);
  const auto candidate = [](const toy::region& r, operands in) {
    if (r.outputs() != std::vector{30}) throw std::runtime_error("only the graph's own output can be fetched");
    return toy::backend{{{{20}}}}(r, in);
  };
  const auto report = culprit::find(g, g.inputs(), toy::backend{}, candidate);
  CHECK(report.verdict == verdict::unexplained);
  CHECK(report.culprits.empty());
}

TEST_CASE("a wrong node that throws once it is cut out keeps its symptom") {
  const toy::graph g = toy::chain(30);
  const auto candidate = [](const toy::region& r, operands in) {
    if (r.ops().front() == 10) throw std::runtime_error("no producer");
    return toy::backend{{{{10}}}}(r, in);
  };
  const auto report = culprit::find(g, g.inputs(), toy::backend{}, candidate);
  CHECK(report.names() == name_lists{{"n10"}});
  CHECK(report.culprits.at(0).failure == status::mismatch);
  CHECK(report.culprits.at(0).evidence.kind == status::error);
}

TEST_CASE("a random op is not blamed") {
  const toy::graph g = toy::chain(5);
  toy::value draws = 0;
  const auto random = culprit::per_node([&](int n, operands in) { return in[0] + (n == 3 ? ++draws : 1); });
  const auto report = culprit::find(g, g.inputs(), random, random);
  CHECK(report.verdict == verdict::unexplained);
  CHECK(report.culprits.empty());
}

TEST_CASE("a budget stops the search with what it has proved") {
  const toy::graph g = toy::chain(256);
  const std::vector<toy::fault> faults{{.nodes = {100}, .throws = true}, {{30}}};
  const std::size_t needed = find(g, faults).probes;
  std::size_t proved = 0;
  for (std::size_t limit = 0; limit < needed; ++limit) {
    const auto report = find(g, faults, {.limits = {.probes = limit}});
    CHECK(report.verdict == verdict::unexplained);
    CHECK(report.probes == limit);
    CHECK(report.stopped == "the probe budget ran out");
    CHECK(std::ranges::includes(planted(g, faults), named(report)));
    CHECK(report.culprits.size() >= std::exchange(proved, report.culprits.size()));
  }
  CHECK(proved == 2);
  CHECK(find(g, faults, {.limits = {.probes = 5}}).smallest_failing.value_or(culprit::outcome{}).region->ops.size() <
        256);
  CHECK(find(g, faults, {.limits = {.time = std::chrono::seconds(0)}}).stopped == "the time budget ran out");
  int asked = 0;
  CHECK(find(g, faults, {.limits = {.cancelled = [&] { return ++asked > 3; }}}).stopped == "the search was cancelled");
}

TEST_CASE("the passes to turn off are a smallest set, and are counted apart") {
  struct optimizer {
    std::vector<std::vector<std::string>> cures;
    std::vector<std::string> off{};

    std::vector<toy::value> operator()(const toy::region& r, operands in) const {
      const auto is_off = [&](const std::string& pass) { return std::ranges::count(off, pass) > 0; };
      const bool cured =
          std::ranges::any_of(cures, [&](const auto& cure) { return std::ranges::all_of(cure, is_off); });
      return (cured ? toy::backend{} : toy::backend{{{{2}}}})(r, in);
    }
    static std::vector<std::string> passes() { return {"a", "b", "c", "d", "e"}; }
    [[nodiscard]] optimizer without(const std::vector<std::string>& passes) const { return {cures, passes}; }
  };
  const toy::graph g = toy::chain(3);
  const auto cure = [&](const name_lists& cures) {
    const auto report = culprit::find(g, g.inputs(), toy::backend{}, optimizer{cures});
    CHECK(report.probes == 5);
    CHECK(report.pass_runs > 0);
    return report.culprits.at(0).cure;
  };
  using list = std::vector<std::string>;
  CHECK(cure({{"c"}}) == list{"c"});
  CHECK(cure({list{"a", "d"}}) == list{"a", "d"});
  CHECK(cure({list{"a", "b"}, {"e"}}) == list{"e"});
  CHECK(cure({}) == list{});
}
