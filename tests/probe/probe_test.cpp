#include <doctest/doctest.h>

#include <culprit/judge/detail/signature.hpp>
#include <set>

#include "support/random_graph.hpp"

using culprit::status;
using culprit::verdict;
using doctest::Contains;
using test::name_lists;
namespace search = culprit::search;

namespace {

using operands = culprit::arguments<toy::value>;

toy::backend wrong_at(int n) { return {{{{n}}}}; }

}  // namespace

TEST_CASE("the reference runs once with its values exposed and once without, and no region is probed twice") {
  const toy::graph g = toy::chain(16);
  const auto inputs = g.inputs();
  toy::backend reference, evaluate = wrong_at(5);
  std::multiset<std::vector<int>> regions;
  const auto candidate = [&](const toy::region& r, operands in) {
    regions.insert(r.ops());
    return evaluate(r, in);
  };
  culprit::hunt hunt(g, inputs, reference, candidate, {.find_all = true});
  hunt.search(search::binary{});
  hunt.search(search::sequential{});
  hunt.search(search::block{});
  CHECK(reference.runs == 2);
  CHECK(std::set(regions.begin(), regions.end()).size() == regions.size());
  CHECK(hunt.probes() == regions.size());
  CHECK(to_string(hunt.steps().front(), hunt.graph()) ==
        "1 binary: 16 ops from n1 to n16: mismatch in n16: 1 of 1 element off, worst at []: expected 153, got 154; a "
        "fault is among these ops");
}

TEST_CASE("bad input is refused before any probe") {
  const toy::graph g = toy::chain(4);
  const auto find = [&](const std::vector<toy::value>& inputs,
                        const culprit::options<toy::graph, toy::value>& options) {
    return culprit::find(g, inputs, toy::backend{}, toy::backend{}, {}, options);
  };
  CHECK_THROWS_WITH_AS(find({}, {}), Contains("input 'x' is missing"), culprit::bad_input);
  CHECK_THROWS_WITH_AS(find({1, 2}, {}), Contains("got 2 inputs, expected 1"), culprit::bad_input);
  CHECK_THROWS_WITH_AS(find({1}, {.start = "n9"}), Contains("no op is named 'n9'"), culprit::bad_input);
  CHECK_THROWS_WITH_AS(find({1}, {.start = "n3", .end = "n2"}), Contains("comes after"), culprit::bad_input);
  const toy::backend throwing{{{.nodes = {2}, .throws = true}}};
  CHECK_THROWS_WITH_AS(culprit::find(g, g.inputs(), toy::backend(throwing), toy::backend{}),
                       Contains("the reference fails on the whole graph"), culprit::reference_error);
}

TEST_CASE("a graph without ops is clean") {
  const toy::graph g = toy::chain(0);
  CHECK(culprit::find(g, g.inputs(), toy::backend{}, toy::backend{}).verdict == verdict::clean);
}

TEST_CASE("the three kinds of error") {
  const toy::graph g = toy::chain(4);
  const auto inputs = g.inputs();
  culprit::hunt hunt(g, inputs, toy::backend{}, toy::backend{{{{1}}, {.nodes = {4}, .throws = true}}});
  CHECK(hunt.run_nodes("n1", "n2").kind == status::mismatch);
  CHECK(hunt.run_nodes("n2", "n3").kind == status::pass);
  CHECK(hunt.run_nodes("n4").message == "the simulated compiler failed");
  const auto probing = [](const std::vector<culprit::node_id>& ops) {
    return [ops](culprit::prober& p, culprit::findings&) { p.probe(ops); };
  };
  CHECK_THROWS_WITH_AS(hunt.search(probing({})), Contains("empty"), culprit::bad_region);
  hunt.search([](culprit::prober& p, culprit::findings&) {
    const culprit::outcome result = p.probe(std::vector{culprit::node_id{1}, culprit::node_id{3}});
    CHECK((result.kind == culprit::status::invalid && result.message.starts_with("a path leaves and re-enters")));
  });
}

TEST_CASE("return_intermediate makes run_nodes compare every op") {
  toy::graph g = toy::chain(3);
  g[2].ignored = {1};
  const auto inputs = g.inputs();
  CHECK(culprit::hunt(g, inputs, toy::backend{}, wrong_at(1)).run_nodes().passed());
  CHECK(culprit::hunt(g, inputs, toy::backend{}, wrong_at(1), {.all_outputs = true, .return_intermediate = true})
            .run_nodes()
            .wrong.size() == 1);
}

TEST_CASE("the export hook gets each failing region with both sides' inputs") {
  const toy::graph g = toy::chain(2);
  const auto inputs = g.inputs();
  std::vector<std::tuple<std::string, int, toy::value>> calls;
  const auto record = [&](culprit::arguments<const toy::value> in, const toy::region& r, const std::string& label) {
    calls.emplace_back(label, r.ops()[0], in[0]);
  };
  culprit::hunt(g, inputs, toy::backend{}, wrong_at(1),
                {.find_all = true, .accumulate_error = true, .export_region = record})
      .search(search::sequential{});
  CHECK(calls == decltype(calls){{"n1_cpu", 1, 1}, {"n1_acc", 1, 1}, {"n2_cpu", 2, 3}, {"n2_acc", 2, 4}});
}

TEST_CASE("a custom comparison gets names, and its score is kept") {
  const toy::graph g = toy::chain(3);
  const auto lenient = [](toy::value e, toy::value a, const std::string& name) {
    return culprit::scored{name != "n2" || e == a, 42};
  };
  const auto inputs = g.inputs();
  culprit::hunt hunt(g, inputs, toy::backend{}, toy::backend{{{{1}}, {{2}}}}, {.compare = lenient});
  const auto found = hunt.search(search::sequential{}).culprits;
  REQUIRE(found.size() == 1);
  CHECK(hunt.graph().name(found[0].nodes[0]) == "n2");
  CHECK(found[0].evidence.score == 42);
  const auto throwing = [](toy::value, toy::value) -> bool { throw std::logic_error("mine"); };
  CHECK_THROWS_AS(culprit::find(g, inputs, toy::backend{}, toy::backend{}, {}, {.compare = throwing}),
                  std::logic_error);
}

TEST_CASE("a region that the reference refuses too, or that is unsupported, is not blamed") {
  const toy::graph g = toy::chain(4);
  const auto picky = [](toy::backend inner, const auto& refusal) {
    return [inner, refusal](const toy::region& r, operands in) mutable {
      if (r.ops() == std::vector{2}) throw refusal;  // NOLINT(misc-throw-by-value-catch-by-reference)
      return inner(r, in);
    };
  };
  const std::runtime_error bad_cut("bad cut");
  CHECK(culprit::find(g, g.inputs(), picky({}, bad_cut), picky(wrong_at(3), bad_cut), search::sequential{}).names() ==
        name_lists{{"n3"}});
  CHECK(
      culprit::find(g, g.inputs(), toy::backend{}, picky(wrong_at(3), culprit::unsupported("no")), search::sequential{})
          .names() == name_lists{{"n3"}});
}

TEST_CASE("a backend that returns too few values fails, and does not crash the search") {
  const toy::graph g = toy::chain(1);
  const auto report = culprit::find(g, g.inputs(), toy::backend{},
                                    [](const toy::region&, operands) { return std::vector<toy::value>(); });
  CHECK(report.culprits.at(0).evidence.message == "the backend returned 0 values; expected 1");
}

TEST_CASE("signatures ignore addresses, numbers, shapes and node names") {
  toy::graph g = toy::chain(2);
  g[1].name = "/left/conv";
  g[2].name = "right";
  const culprit::indexed_graph indexed(g);
  const auto signature = [&](const char* message) {
    return culprit::detail::signature_of(status::error, message, indexed.index(), toy::region(indexed).ids());
  };
  CHECK(signature("/left/conv: bad shape [1, 2, 3] at 0x7ffe12") == signature("right: bad shape [44] at 0xdeadbeef"));
  CHECK(signature("right: bad shape") != signature("right: bad dtype"));
  CHECK(signature("upright") != signature("right"));
}

TEST_CASE("a rewrite that both sides make is found, since exposing values keeps the reference from it") {
  const toy::graph g = toy::chain(3);
  const toy::backend fusing{{{.nodes = {1, 2}, .fused = true}}};
  const auto report = culprit::find(g, g.inputs(), toy::backend(fusing), toy::backend(fusing));
  CHECK(report.verdict == verdict::found);
  CHECK(report.names() == std::vector<std::vector<std::string>>{{"n1", "n2"}});
  CHECK(report.reference_exposed);
}

TEST_CASE("ops that the candidate refuses are set aside, and the rest is searched") {
  const toy::graph g = toy::chain(40);
  const auto refusing = [](const std::set<int>& ops, toy::backend inner) {
    return [=](const toy::region& r, operands in) mutable {
      if (std::ranges::any_of(r.ops(), [&](int n) { return ops.empty() || ops.contains(n); }))
        throw culprit::unsupported("no kernel");
      return inner(r, in);
    };
  };
  const auto found = culprit::find(g, g.inputs(), toy::backend{}, refusing({3, 4, 30}, wrong_at(17)));
  CHECK(found.verdict == verdict::found);
  CHECK(found.names() == name_lists{{"n17"}});
  CHECK(found.other_failures.size() == 3);
  CHECK(found.plan.ops_on(culprit::side::reference).size() == 4);

  const auto sound = culprit::find(g, g.inputs(), toy::backend{}, refusing({3}, {}));
  CHECK((sound.verdict == verdict::unexplained && sound.culprits.empty() && sound.healed->passed()));
  const auto useless = culprit::find(g, g.inputs(), toy::backend{}, refusing({}, {}));
  CHECK((useless.verdict == verdict::unexplained && useless.culprits.empty() && useless.probes < 25));
}

TEST_CASE("a report warns of a candidate that runs nothing, and of outputs that show nothing") {
  const toy::graph g = toy::chain(3);
  const auto broken = [](const toy::region&, operands) -> std::vector<toy::value> {
    throw std::runtime_error("no licence");
  };
  CHECK(culprit::find(g, g.inputs(), toy::backend{}, broken)
            .warnings.at(0)
            .starts_with("the candidate fails on every op"));
  CHECK(culprit::find(g, g.inputs(), toy::backend{}, wrong_at(2)).warnings.empty());

  const auto copy = culprit::per_node([](int, culprit::arguments<std::vector<float>> in) { return in[0]; });
  const auto warnings = [&](const std::vector<float>& x) {
    return culprit::find(g, std::vector(1, x), copy, copy).warnings.size();
  };
  CHECK((warnings({NAN, NAN}) == 1 && warnings({}) == 1 && warnings({NAN, 1}) == 0));
}
