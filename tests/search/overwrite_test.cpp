#include <doctest/doctest.h>

#include <culprit/report/json.hpp>
#include <map>

#include "support/random_graph.hpp"

namespace overwrite_test {

/// One op spoils a value that is not its own, once it has made its own result.
struct spoiling_backend {
  int writer;
  int victim;                   // or -1 for the value that was made last, as if it lay next in memory
  bool copies_outputs = false;  // as they are made, so that only readers see the damage

  std::vector<toy::value> operator()(const toy::region& r, culprit::arguments<toy::value> inputs) const {
    std::map<int, toy::value> memory, as_made;
    for (std::size_t i = 0; i < inputs.size(); ++i) memory[r.inputs()[i]] = inputs[i];
    int last = -1;
    for (const auto* nodes : {&r.constants(), &r.ops()}) {
      for (const int n : *nodes) {
        std::vector<toy::value*> operands;
        for (const int input : r.graph()[n].inputs) operands.push_back(&memory.at(input));
        as_made[n] = memory[n] = toy::evaluate(r.graph(), n, culprit::arguments<toy::value>(operands));
        if (const int hit = victim < 0 ? last : victim; n == writer && memory.contains(hit)) memory[hit] += 1000;
        if (nodes == &r.ops()) last = n;
      }
    }
    std::vector<toy::value> out;
    for (const int n : r.outputs()) out.push_back((copies_outputs ? as_made : memory).at(n));
    return out;
  }
};

std::vector<int> readers_after(const toy::graph& g, int value, int after) {
  std::vector<int> out;
  for (int n = after + 1; n < g.size(); ++n) {
    if (std::ranges::count(g[n].inputs, value) > 0) out.push_back(n);
  }
  return out;
}

TEST_CASE("an op that spoils a value which others still read is named alone, with its victim") {
  CHECK(test::holds([](test::dice& random) {
    const toy::graph g = test::random_graph(random, random.between(8, 40), 6);
    const int writer = random.between(3, g.size() - 2), victim = random.between(std::max(2, writer - 5), writer - 1);
    const bool copies_outputs = random.one_in(3);
    RC_PRE(readers_after(g, victim, writer).size() >= (copies_outputs ? 2U : 1U));
    const culprit::report report =
        culprit::find(g, g.inputs(), toy::backend{}, spoiling_backend{writer, victim, copies_outputs});
    RC_LOG() << g[writer].name << " spoils " << g[victim].name << ' ' << copies_outputs << '\n' << report;
    RC_ASSERT(report.verdict == culprit::verdict::found);
    RC_ASSERT(report.names() == test::name_lists{{g[writer].name}});
    RC_ASSERT(std::ranges::count(report.culprits[0].victims, static_cast<culprit::value_id>(victim)) == 1);
  }));
}

TEST_CASE("an op that overruns into whatever was made before it is named, and is no limit of size") {
  CHECK(test::holds([](test::dice& random) {
    const toy::graph g = test::random_graph(random, random.between(16, 40), 4);
    const int writer = random.between(10, g.size() - 1);
    const culprit::report report = culprit::find(g, g.inputs(), toy::backend{}, spoiling_backend{writer, -1});
    RC_PRE(!report);
    RC_LOG() << g[writer].name << '\n' << report;
    RC_ASSERT(report.verdict == culprit::verdict::found);
    RC_ASSERT(report.names() == test::name_lists{{g[writer].name}});
    RC_ASSERT(!report.culprits[0].victims.empty());
  }));
}

TEST_CASE("reports name the victim, and two ops that fail only together stay a pair") {
  using enum culprit::node_kind;
  const toy::graph g{
      {{"x", input}, {"norm", op, {0}}, {"q", op, {1}}, {"k", op, {1}}, {"v", op, {1}}, {"mix", op, {2, 3, 4}}}, {5}};
  const culprit::report report = culprit::find(g, g.inputs(), toy::backend{}, spoiling_backend{2, 1});
  std::ostringstream text;
  text << report;
  CHECK(text.str().find("it overwrites norm, which is not its own") != std::string::npos);
  CHECK(nlohmann::json::parse(culprit::to_json(report))["culprits"][0]["victims"] == nlohmann::json{"norm"});
  CHECK(report.plan.ops_on(culprit::side::reference).size() == 1);

  const culprit::report siblings = culprit::find(g, g.inputs(), toy::backend{}, toy::backend{{{{2, 3}}}});
  CHECK(siblings.names() == test::name_lists{{"q", "k"}});
  CHECK(siblings.culprits.at(0).victims.empty());
}

}  // namespace overwrite_test
