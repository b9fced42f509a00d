#include <doctest/doctest.h>
#ifdef __linux__
#include <pty.h>
#endif

#include <culprit/report/dot.hpp>
#include <culprit/report/html.hpp>
#include <culprit/report/json.hpp>
#include <culprit/report/terminal.hpp>
#include <sstream>

#include "support/calc.hpp"
#include "support/random.hpp"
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
        "  reads: n1 int64[]\n"
        "  alone: mismatch in n2: 1 of 1 element off, worst at []: expected 6, got 7\n"
        "  runs: alone: 1 failed; in a trace: 1 failed; control: 2 passed\n"
        "proof: the graph passes, split into 3 parts with 1 of 4 ops on the reference\n"
        "cost: 5 probes, 12 ops compiled\n"
        "next: run the graph by the fallback plan, and save a reproducer for the backend's maintainers\n");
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

TEST_CASE("names stay text in every report") {
  const culprit::report report = sample("</script>\"\\\n\x1b[2J&\xf0\x9f\x90\x9b\xff\xc2\x9b");
  CHECK(text_of(report).find("culprit 1: </script>\"\\\\n\\x1b[2J&\xf0\x9f\x90\x9b\\xff\\xc2\\x9b\n") !=
        std::string::npos);
  CHECK(toy::json::parse(culprit::to_json(report))["culprits"][0]["nodes"][0]["name"] ==
        "</script>\"\\\n\x1b[2J&\xf0\x9f\x90\x9b\xEF\xBF\xBD\xc2\x9b");
  CHECK(culprit::to_dot(report).find("[label=\"</script>\\\"\\\\\\\\n\\\\x1b[2J&amp;\xf0\x9f\x90\x9b\\\\xff") !=
        std::string::npos);
  const std::string page = culprit::to_html(report);
  CHECK(page.find("Culprit 1: &lt;/script&gt;&quot;\\\\n\\x1b[2J&amp;\xf0\x9f\x90\x9b\\xff") != std::string::npos);
  CHECK(page.find("</script") == std::string::npos);
  CHECK_NOTHROW(static_cast<void>(toy::json(page).dump()));
}

TEST_CASE("any bytes become valid UTF-8, wherever they are cut") {
  CHECK(test::holds([](test::dice& random) {
    std::string text;
    for (int i = random.below(12); i > 0; --i)
      text += static_cast<char>(
          random.pick({0x41, 0x0a, 0x80, 0x9f, 0xa0, 0xbf, 0xc1, 0xc2, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xf5}));
    RC_ASSERT(!toy::json(culprit::detail::abridged(text, random.bits() % 12)).dump().empty());
  }));
}

TEST_CASE("three culprits fit in ten lines") {
  const toy::graph g = toy::chain(9);
  CHECK(std::ranges::count(
            text_of(culprit::find(g, g.inputs(), toy::backend{}, toy::backend{{{{2}}, {{4}}, {{6, 7}, false, true}}})),
            '\n') == 10);
}

TEST_CASE("the report knows what each node inherited and added, and where a tensor is wrong") {
  const calc::graph g = calc::chain(4, {{2, "wrong"}});
  const std::vector<calc::floats> inputs{calc::floats(640, 1)};
  const culprit::report report = culprit::find(g, inputs, calc::reference, calc::candidate);
  REQUIRE(report.error_path.size() == 3);
  CHECK((report.error_path[0].inherited == 0 && report.error_path[0].added > 1));
  CHECK((report.error_path[1].inherited > 1 && report.error_path[1].added == 0));
  std::vector<double> blocks(64);
  blocks[0] = 100;
  CHECK(report.summaries.at(0).errors.blocks == blocks);
}

TEST_CASE("a page does not grow with the graph") {
  const toy::graph g = toy::chain(50'000);
  const culprit::report report = culprit::find(g, g.inputs(), toy::backend{}, toy::backend{{{{20'000}}}});
  CHECK(culprit::to_html(report).size() < 150'000);
  CHECK(std::ranges::count(culprit::to_dot(report), '\n') < 700);
  CHECK(culprit::to_dot(report).find("n20000\" fillcolor=salmon") != std::string::npos);
}

#ifdef __linux__
TEST_CASE("a terminal gets a bar and colour, unless NO_COLOR is set, and a file gets lines") {
  const auto shown = [](bool on_terminal) {
    std::array<int, 2> ends{};
    REQUIRE((on_terminal ? openpty(ends.data(), &ends[1], nullptr, nullptr, nullptr) : pipe(ends.data())) == 0);
    std::FILE* stream = fdopen(ends[1], "w");
    const toy::graph g = toy::chain(4);
    const culprit::report report = culprit::find(g, g.inputs(), toy::backend{}, toy::backend{{{{2}}}}, {},
                                                 {.on_progress = culprit::progress_display(stream, {})});
    culprit::print(report, stream);
    std::fclose(stream);
    std::string text;
    for (char c = 0; read(ends[0], &c, 1) == 1;) text += c;
    close(ends[0]);
    return text;
  };
  setenv("TERM", "xterm", 1);
  unsetenv("NO_COLOR");
  CHECK(shown(false).starts_with("running the whole graph: 0 probes, 4 of 4 ops suspected\ntracing: 1 probe"));
  CHECK(shown(false).find('\x1b') == std::string::npos);
  CHECK(shown(true).find("\r\x1b[K\x1b[1;31mfound\x1b[0m: 1 culprit") != std::string::npos);
  setenv("NO_COLOR", "1", 1);
  CHECK(shown(true).find("\r[################] confirming: 2 probes, 1 of 4 ops suspected") != std::string::npos);
  CHECK(shown(true).find("\x1b[0m") == std::string::npos);
  unsetenv("NO_COLOR");
}
#endif

TEST_CASE("one line of doctest checks tensors or backends, and would print why") {
  const toy::graph g = toy::chain(4);
  CHECK(culprit::find(g, g.inputs(), toy::backend{}, toy::backend{}));
  CHECK_FALSE(sample("n2"));
  CHECK(std::string(doctest::toString(sample("n2")).c_str()).find("culprit 1: n2") != std::string::npos);
  CHECK(doctest::toString(culprit::compare(1.0, 2.0)) == "1 of 1 element off, worst at []: expected 1, got 2");
}
