// Only a proof makes a culprit, whatever the policy and whatever was run before.
#include <doctest/doctest.h>

#include <culprit/probe/detail/odds.hpp>
#include <culprit/report/dot.hpp>
#include <culprit/report/html.hpp>
#include <culprit/report/json.hpp>
#include <sstream>

#include "support/random_graph.hpp"

namespace proof_test {

using culprit::node_id;
using culprit::verdict;
using test::name_lists;
using operands = culprit::arguments<toy::value>;

culprit::proof_run runs_as(const culprit::finding& found, const std::string& role) {
  const auto run = std::ranges::find(found.proof, role, &culprit::proof_run::role);
  return run == found.proof.end() ? culprit::proof_run{} : *run;
}

TEST_CASE("a proof lists no run that was not made") {
  CHECK(test::holds([](test::dice& random) {
    const toy::graph g = toy::chain(random.between(8, 60));
    const int n = random.between(2, g.size() - 2);
    const toy::fault fault = random.one_in(2) ? toy::fault{{n}, random.one_in(2)}
                                              : toy::fault{{n - 1, n}, random.one_in(2), random.one_in(2)};
    std::vector<culprit::region_ids> made;
    const auto report = culprit::find(g, g.inputs(), toy::backend{}, [&](const toy::region& r, operands in) {
      made.push_back(r.ids());
      return toy::backend{{fault}}(r, in);
    });
    const culprit::finding& found = report.culprits.at(0);
    for (const culprit::proof_run& run : found.proof) {
      const auto count = static_cast<std::size_t>(std::ranges::count(made, *run.region));
      RC_ASSERT(count >= (run.role == "control" ? 1 : run.failures + run.passes));
    }
    const bool is_group = fault.nodes.size() > 1;
    const std::size_t failures = runs_as(found, is_group ? "together" : "alone").failures;
    RC_ASSERT(failures >= (is_group ? 7U : runs_as(found, "in a trace").failures > 0 ? 1U : 3U));
    RC_ASSERT(runs_as(found, "control").passes > 0U);
    for (const int member : is_group ? fault.nodes : std::vector<int>())
      RC_ASSERT(runs_as(found, "without " + g[member].name).passes > 0U);
  }));
}

TEST_CASE("a graph of one op is said to have had no control") {
  const toy::graph g = toy::chain(1);
  const auto report = culprit::find(g, g.inputs(), toy::backend{}, toy::backend{{{{1}}}});
  CHECK(report.culprits.at(0).proof.back().role.starts_with("no control"));
}

TEST_CASE("a policy of the user's own cannot convict an innocent node") {
  const toy::graph g = toy::chain(9);
  const auto blames = [](const std::vector<node_id>& nodes) {
    return [nodes](culprit::prober& p, culprit::findings& out) { out.culprits.push_back({nodes, p.probe(p.range())}); };
  };
  for (const auto& nodes : {std::vector{node_id{2}}, {node_id{4}, node_id{5}, node_id{6}}})
    CHECK(culprit::find(g, g.inputs(), toy::backend{}, toy::backend{{{{5}}}}, blames(nodes)).names() ==
          name_lists{{"n5"}});

  const auto tampers = [](culprit::prober& p, culprit::findings& out) {
    culprit::search::adaptive{}(p, out);
    out.culprits.at(0).nodes = {node_id{4}, node_id{5}};
    out.culprits.at(0).evidence = p.probe(out.culprits.at(0).nodes);
  };
  CHECK(culprit::find(g, g.inputs(), toy::backend{}, toy::backend{{{{5}}}}, tampers).names() == name_lists{{"n5"}});
}

TEST_CASE("a suspect that only inherited its error is a doubt") {
  const toy::graph g = toy::chain(3);
  const auto report = culprit::find(g, g.inputs(), toy::backend{}, toy::backend{{{{2}}}}, culprit::search::sequential{},
                                    {.find_all = true, .accumulate_error = true});
  CHECK(report.names() == name_lists{{"n2"}});
  CHECK(report.doubts.at(0).nodes == std::vector{node_id{3}});
  CHECK(nlohmann::json::parse(to_json(report))["doubts"][0]["nodes"][0]["name"] == "n3");
}

TEST_CASE("what was run before changes no verdict") {
  const toy::graph g = toy::chain(40);
  const auto inputs = g.inputs();
  const toy::backend fusing{{{.nodes = {11, 12, 13, 14, 15, 16, 17, 18, 19, 20}, .fused = true}}};
  culprit::hunt same(g, inputs, toy::backend(fusing), toy::backend(fusing));
  same.run_nodes();
  CHECK(same.find().culprits.at(0).nodes.size() == 10);

  culprit::hunt after_block(g, inputs, toy::backend{}, toy::backend(fusing));
  after_block.search(culprit::search::block{});
  const culprit::report report = after_block.find();
  CHECK(report.culprits.at(0).nodes.size() == 10);
  CHECK(report.harmless.empty());

  bool is_first = true;
  culprit::hunt after_outage(g, inputs, toy::backend{}, [&](const toy::region& r, operands in) {
    if (std::exchange(is_first, false)) throw std::runtime_error("busy");
    return toy::backend{}(r, in);
  });
  CHECK(after_outage.run_nodes().failed());
  CHECK(after_outage.find().verdict == verdict::clean);
}

TEST_CASE("a budget that ends in the search for passes takes nothing from the verdict") {
  struct optimizer {
    bool* has_tried;
    bool is_off = false;

    std::vector<toy::value> operator()(const toy::region& r, operands in) const {
      *has_tried = *has_tried || (is_off && r.ops().size() == 1);
      return (is_off && r.ops().size() > 1 ? toy::backend{} : toy::backend{{{{2}}}})(r, in);
    }
    static std::vector<std::string> passes() { return {"a", "b", "c"}; }
    [[nodiscard]] optimizer without(const std::vector<std::string>&) const { return {has_tried, true}; }
  };
  const toy::graph g = toy::chain(3);
  bool has_tried = false;
  const auto report = culprit::find(g, g.inputs(), toy::backend{}, optimizer{&has_tried}, {},
                                    {.limits = {.cancelled = [&] { return has_tried; }}});
  CHECK(report.verdict == verdict::found);
  CHECK(report.warnings.at(0).ends_with("the search was cancelled"));
  CHECK(report.names() == name_lists{{"n2"}});
  CHECK(report.cure == std::vector<std::string>{"a"});
}

TEST_CASE("a failing part of the healed graph is exported") {
  const toy::graph g = toy::chain(9);
  std::vector<std::vector<int>> exported;
  const auto keep = [&](culprit::arguments<const toy::value>, const toy::region& r, const std::string&) {
    exported.push_back(r.ops());
  };
  for (const bool throws : {false, true}) {
    exported.clear();
    culprit::find(g, g.inputs(), toy::backend{}, toy::backend{{{{2}, throws}, {{7}, throws}}},
                  culprit::search::sequential{}, {.export_region = keep});
    CHECK(exported.back() == std::vector{3, 4, 5, 6, 7, 8, 9});
  }
}

TEST_CASE("a fault in every layer is proved once, and is one entry of every report") {
  constexpr int layers = 24, depth = 10;
  toy::graph g = toy::chain(layers * depth);
  for (int n = 1; n < g.size(); ++n) g[n].op = "op" + std::to_string(n % depth);
  for (const bool fused : {false, true}) {
    std::vector<toy::fault> faults;
    for (int n = 4; n < g.size(); n += depth)
      faults.push_back(fused ? toy::fault{{n - 1, n}, false, true} : toy::fault{{n}});
    const auto report = culprit::find(g, g.inputs(), toy::backend{}, toy::backend{faults});
    CHECK(report.culprits.size() == layers);
    CHECK(report.probes <= 30 + 2 * layers);
    std::ostringstream text;
    text << report;
    CHECK(std::ranges::count(text.str(), '\n') <= 12);
    for (const std::string& form : {text.str(), to_html(report), to_dot(report), to_json(report)})
      CHECK(form.find(fused ? "24 groups alike" : "24 nodes alike") != std::string::npos);
  }
}

TEST_CASE("the luck of a contrast is what dealing the failures out in every way gives") {
  for (std::size_t runs = 1; runs <= 6; ++runs) {
    for (std::size_t failures = 0; failures <= runs; ++failures) {
      for (std::size_t passes = 0; passes <= 6; ++passes) {
        double ways = 0, lucky = 0;
        for (unsigned deal = 0; deal < 1U << (runs + passes); ++deal) {
          if (static_cast<std::size_t>(std::popcount(deal)) != failures) continue;
          ++ways;
          lucky += deal >> runs == 0 ? 1 : 0;
        }
        CHECK(culprit::detail::luck_of({failures, runs - failures}, passes) == doctest::Approx(lucky / ways));
      }
    }
  }
  CHECK(culprit::detail::passes_to_rule_out({1, 9}) == 44);
}

}  // namespace proof_test
