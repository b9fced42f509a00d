#include <doctest/doctest.h>

#include <culprit/report/json.hpp>
#include <sstream>

#include "support/toy_json.hpp"

namespace {

culprit::report sample(const std::string& name) {
  toy::graph g = toy::chain(4);
  g[2].name = name;
  return culprit::find(g, g.inputs(), toy::backend{}, toy::backend{{{{2}}}});
}

std::string text_of(const culprit::report& report) {
  std::ostringstream out;
  out << report;
  return out.str();
}

}  // namespace

TEST_CASE("the text report gives the verdict, the evidence, the proof and the cost") {
  CHECK(text_of(sample("n2")) ==
        "found: 1 culprit among 4 ops\n"
        "whole graph: mismatch in n4: 1 of 1 element off, worst at []: expected 15, got 16\n"
        "culprit 1: n2\n"
        "  alone: mismatch in n2: 1 of 1 element off, worst at []: expected 6, got 7\n"
        "proof: the graph passes, split into 3 parts with 1 of 4 ops on the reference\n"
        "cost: 5 probes, 12 ops compiled\n");
}

TEST_CASE("a JSON report still has every field of the stored version 1") {
  const toy::json stored = toy::read_json(CULPRIT_FIXTURES "/report-v1.json").flatten();
  const toy::json fresh = toy::json::parse(culprit::to_json(sample("n2"))).flatten();
  REQUIRE(stored.at("/version") == 1);
  for (const auto& [path, value] : stored.items()) {
    INFO(path);
    CHECK(fresh.at(path) == value);
  }
}

TEST_CASE("names stay text") {
  const culprit::report report = sample("a\"b\n\x1b[2J\xff");
  CHECK(text_of(report).find("culprit 1: a\"b\\n\\x1b[2J") != std::string::npos);
  CHECK(toy::json::parse(culprit::to_json(report))["culprits"][0]["nodes"][0]["name"] == "a\"b\n\x1b[2J\xEF\xBF\xBD");
}
