#include <doctest/doctest.h>

#include <culprit/judge/same_failure.hpp>
#include <culprit/resume/work_folder.hpp>
#include <culprit/system/detail/process_tree.hpp>

#include "support/scratch.hpp"
#include "support/workers.hpp"

namespace isolation_test {

using culprit::status;
using name_lists = std::vector<std::vector<std::string>>;

const std::vector<calc::floats> inputs{{1, 2, 3}};

culprit::report hunt(const calc::graph& g, const culprit::isolation& limits = {},
                     const culprit::options<calc::graph, calc::floats>& options = {}) {
  return culprit::find(g, inputs, calc::reference, test::workers->backend("candidate", limits), {}, options);
}

TEST_CASE("a crash says whether compiling or running died, and has a stack without folders") {
  for (const auto& [op, stage] :
       {std::pair("segfault", "it died while compiling, in "), {"abort", "it died while running, in "}}) {
    const auto report =
        culprit::find(calc::chain(3, {{2, op}}), inputs, calc::reference, test::workers->backend("compiler"));
    const std::string log = report.culprits.at(0).evidence.log;
    CHECK(log.substr(log.rfind('\n') + 1).starts_with(stage));
    CHECK((log.find("  at ") != std::string::npos && log.find('/') == std::string::npos));
  }
}

TEST_CASE("each way of dying becomes an outcome, and leaves nothing behind") {
  struct death {
    std::string op;
    status kind;
    std::string message;
  };
  for (const auto& [op, kind, message] :
       std::vector<death>{{"segfault", status::crash, "killed by SIGSEGV"},
                          {"abort", status::crash, "killed by SIGABRT: last words"},
                          {"exit", status::crash, "exited with status 0: last words"},
                          {"chatter", status::crash, "killed by SIGABRT: last words"},
                          {"hoard", status::crash, "used more than 400 MiB of memory"},
                          {"hang", status::timeout, "no answer within 1 s"},
                          {"throw", status::error, "cannot lower n2"},
                          {"wrong", status::mismatch, ""}}) {
    const test::scratch folder;
    const culprit::report report =
        hunt(calc::chain(3, {{2, op}}), {std::chrono::seconds(op == "hang" ? 1 : 100), 400U << 20U, folder.path});
    REQUIRE(report.names() == name_lists{{"n2"}});
    CHECK(report.verdict == culprit::verdict::found);
    CHECK(report.culprits[0].failure == kind);
    CHECK(report.culprits[0].evidence.message.ends_with(message));
    CHECK(culprit::detail::failure_text(report.culprits[0].evidence).size() <=
          65537 + report.culprits[0].evidence.message.size());
    CHECK(std::filesystem::is_empty(folder.path));
    CHECK(culprit::detail::process_tree_of(getpid()).size() == 1);
  }
}

TEST_CASE("a worker is reused until it fails") {
  const auto isolated = test::workers->backend("candidate");
  const auto worker = [&] { return culprit::run(calc::chain(1, {{1, "pid"}}), inputs, isolated)[0][0]; };
  const float first = worker();
  CHECK(first != static_cast<float>(getpid()));
  CHECK(worker() == first);
  CHECK_THROWS_AS(culprit::run(calc::chain(1, {{1, "segfault"}}), inputs, isolated), culprit::backend_crash);
  CHECK(worker() != first);
}

TEST_CASE("a region is not blamed for what an earlier one did to the worker") {
  const auto isolated = test::workers->backend("candidate");
  culprit::run(calc::chain(1, {{1, "poison"}}), inputs, isolated);
  CHECK(culprit::run(calc::chain(1), inputs, isolated)[0] == calc::floats{2, 3, 4});
}

TEST_CASE("a failure of the harness is no node's") {
  const calc::graph g = calc::chain(3);
  CHECK_THROWS_WITH_AS(culprit::find(g, inputs, calc::reference, test::workers->backend("typo")),
                       "there is no backend typo", culprit::harness_error);
  CHECK_THROWS_AS(hunt(g, {.scratch = "/proc/none"}), culprit::harness_error);
  CHECK_THROWS_WITH_AS(hunt(g, {.memory_cap = 1 << 20}), doctest::Contains("before it runs the backend"),
                       culprit::harness_error);
  CHECK(hunt(calc::chain(3, {{2, "unsupported"}})).whole->kind == status::invalid);
}

TEST_CASE("the journal of one worker's backend does not answer for another") {
  const test::scratch folder;
  const calc::graph g = calc::chain(3, {{2, "wrong"}});
  const auto verdict = [&](const char* name) {
    return culprit::find(g, inputs, calc::reference, test::workers->backend(name), {},
                         {.storage = culprit::work_folder{.path = folder.path}})
        .verdict;
  };
  CHECK(verdict("candidate") == culprit::verdict::found);
  CHECK(verdict("reference") == culprit::verdict::clean);
  CHECK_FALSE(std::filesystem::exists(folder / "smallest.json"));
}

TEST_CASE("cancelling does not wait for a run that hangs") {
  int asked = 0;
  const culprit::report report = hunt(calc::chain(3, {{2, "hang"}}), {.cancelled = [&] { return ++asked > 5; }});
  CHECK(report.stopped == "the search was cancelled");
  CHECK(report.culprits.empty());
}

TEST_CASE("several workers give the same culprits") {
  const calc::graph g = calc::chain(30, {{4, "wrong"}, {11, "segfault"}, {19, "throw"}, {26, "wrong"}});
  CHECK(hunt(g, {}, {.jobs = 3}).names() == name_lists{{"n4"}, {"n11"}, {"n19"}, {"n26"}});
}

TEST_CASE("a filter says which failures are blamed, and the others are listed") {
  const calc::graph g = calc::chain(12, {{3, "throw"}, {8, "refuse"}, {10, "throw"}});
  const auto blamed = [&](const culprit::failure_filter& filter, const auto& policy) {
    return culprit::find(g, inputs, calc::reference, calc::candidate, policy,
                         {.find_all = true, .same_failure = filter});
  };
  namespace same = culprit::same_failure;
  const culprit::search::adaptive usual;
  const culprit::report report = blamed(same::contains("registers"), usual);
  CHECK(report.names() == name_lists{{"n8"}});
  CHECK(report.verdict == culprit::verdict::found);
  CHECK(report.other_failures.size() == 2);
  CHECK(blamed(same::contains("registers"), culprit::search::sequential{}).names() == name_lists{{"n8"}});
  CHECK(blamed(same::matches("lower n1\\d$"), usual).names() == name_lists{{"n10"}});
  CHECK(blamed(same::similar(), usual).names() == name_lists{{"n3"}, {"n10"}});
  CHECK(blamed(same::contains("absent"), usual).verdict == culprit::verdict::unexplained);
  CHECK_THROWS_AS(same::matches("("), culprit::bad_input);
}

TEST_CASE("a corrupted heap is one failure, however it shows") {
  const calc::graph g = calc::chain(20);
  const auto corrupting = [](const calc::region& r, culprit::arguments<calc::floats> in) {
    constexpr std::array endings{"killed by SIGSEGV", "killed by SIGABRT: double free or corruption (out)",
                                 "killed by SIGABRT: free(): invalid next size (fast)"};
    if (std::ranges::count(r.ops(), 13) > 0) throw culprit::backend_crash(endings.at(r.ops().size() % 3));
    return calc::reference(r, in);
  };
  const culprit::report report = culprit::find(g, inputs, calc::reference, corrupting);
  CHECK(report.names() == name_lists{{"n13"}});
  CHECK(report.probes <= 14);
}

TEST_CASE("similarity matches the longest common blocks") {
  CHECK(culprit::detail::similarity("abcd", "bcde") == 0.75);
  CHECK(culprit::detail::similarity("tide", "diet") == 0.25);
  CHECK(culprit::detail::similarity("qabxcd", "abycdf") == doctest::Approx(2.0 / 3));
  CHECK(culprit::detail::similarity("", "a") == 0);
}

TEST_CASE("a message that lists every bad op does not make them a group") {
  const calc::graph g = calc::chain(9, {{2, "Foo"}, {7, "Bar"}});
  const auto listing = [](const calc::region& r, culprit::arguments<calc::floats> in) {
    std::string bad;
    for (const std::size_t n : r.ops()) bad += r.graph().nodes[n].op == "add" ? "" : ' ' + r.graph().nodes[n].op;
    if (!bad.empty()) throw std::runtime_error("no rule for:" + bad);
    return calc::reference(r, in);
  };
  CHECK(culprit::find(g, inputs, calc::reference, listing).names() == name_lists{{"n2"}, {"n7"}});
}

}  // namespace isolation_test
