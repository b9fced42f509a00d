#include <doctest/doctest.h>

#include <culprit/repro/reproducers.hpp>

#include "support/scratch.hpp"
#include "support/workers.hpp"

namespace bundle_test {

namespace fs = std::filesystem;
using culprit::detail::read_file;
using culprit::detail::write_file;

const std::vector<calc::floats> inputs{{1, 2, 3}};

void save_whole(const fs::path& folder, const calc::graph& g, const culprit::bundle_label& label = {}) {
  const std::array lent{inputs.data()};
  culprit::save_bundle(folder, calc::framework(), calc::region(culprit::indexed_graph(g)),
                       culprit::arguments<const calc::floats>(lent), label);
}

test::ended repro(const fs::path& folder, std::vector<std::string> words) {
  words.insert(words.begin(), "reproducer");
  words.insert(words.end(), {"--bundle", folder});
  return test::run_again(words);
}

TEST_CASE("each culprit gets a bundle that was seen to fail, with its real values") {
  const test::scratch folder;
  calc::graph g = calc::chain(9, {{3, "wrong"}, {7, "abort"}});
  g.nodes[2].name = "../x";
  g.nodes[3].name = "a\"b\n*/";
  setenv("OMP_NUM_THREADS", "3", 1);
  setenv("OMP_SECRET", "hunter2", 1);
  const culprit::comparator<calc::floats> rule = culprit::rules::allclose{0.5, 0.25};
  const auto report =
      culprit::find(g, inputs, calc::reference, test::workers->backend("candidate"), {}, {.compare = rule});
  const auto written = culprit::save_reproducers(folder / "bug", *test::workers, g, inputs, report, {.compare = rule});
  REQUIRE(written.size() == 2);
  CHECK((written[0].reproduces && written[1].reproduces));
  CHECK_THROWS_AS(culprit::save_reproducers(folder / "bug", *test::workers, g, inputs, report), culprit::bad_input);

  fs::rename(folder / "bug", folder / "moved");
  const auto wrong = culprit::load_bundle(folder / "moved/1", calc::framework());
  CHECK(wrong.inputs[0] == calc::floats{3, 4, 5});
  CHECK(wrong.expected[0] == calc::floats{4, 5, 6});
  CHECK(wrong.actual[0] == calc::floats{104, 5, 6});
  CHECK(std::get<culprit::rules::allclose>(wrong.label.rule).atol == 0.25);
  CHECK(wrong.label.environment.at("OMP_NUM_THREADS") == "3");
  CHECK(wrong.label.machine.contains("cuda devices"));
  CHECK(read_file(folder / "moved/1/bundle.json").find("hunter2") == std::string::npos);
  CHECK(culprit::load_bundle(folder / "moved/2", calc::framework()).label.log.find("last words\n") !=
        std::string::npos);
  for (const char* number : {"moved/1", "moved/2"}) {
    CHECK(repro(folder / number, {}).status == 1);
    CHECK(repro(folder / number, {"run", "--candidate", "reference"}).status == 0);
  }
  unsetenv("OMP_NUM_THREADS");
}

TEST_CASE("a bundle that passes in a fresh process is not said to reproduce") {
  const test::scratch folder;
  const calc::graph g = calc::chain(3, {{2, "wrong"}});
  const auto report = culprit::find(g, inputs, calc::reference, calc::candidate);
  CHECK_FALSE(culprit::save_reproducers(folder.path, *test::workers, g, inputs, report,
                                        {.label = {.candidate = "reference"}})[0]
                  .reproduces);
  CHECK(culprit::load_bundle(folder / "1", calc::framework()).label.reproduces == false);
}

TEST_CASE("minify follows one failure, and keeps a checkpoint for each size") {
  const test::scratch folder;
  save_whole(folder.path, calc::chain(12, {{3, "wrong"}, {6, "segfault"}, {9, "throw"}}));
  const test::ended done = repro(folder.path, {"minify", "--offload-to-disk", "--max-granularity", "4", "--new-flag"});
  CHECK(done.status == 0);
  CHECK(done.log.find("ignoring the unknown option '--new-flag'") != std::string::npos);
  CHECK(fs::exists(folder / "checkpoints/13-nodes/repro.cpp"));
  CHECK(read_file(folder / "checkpoints/2-nodes/listing.txt") ==
        "input n5: float32[3]\nn6 = segfault(n5)\nreturn n6\n");
  CHECK(repro(folder / "checkpoints/2-nodes", {"minifier-query"}).status == 1);
  CHECK(repro(folder.path, {"minify", "--skip-sanity", "--check-str", "lower"})
            .log.find("n9 = throw(n8)\nreturn n9\n1 op") != std::string::npos);
  CHECK(repro(folder.path, {"minify", "--skip-sanity", "--accuracy"}).log.find("n3 = wrong(n2)\nreturn n3\n1 op") !=
        std::string::npos);
  CHECK(repro(folder.path, {"minify", "--candidate", "reference"}).status == 2);
}

TEST_CASE("the other subcommands") {
  const test::scratch folder;
  save_whole(folder / "crash", calc::chain(2, {{2, "abort"}}));
  CHECK(repro(folder / "crash", {"get_args"}).log == "x: float32[3]");
  CHECK(repro(folder / "crash", {"minifier-query", "--no-isolate", "--check-regex", "last w.rds"}).status == 1);
  CHECK(repro(folder / "crash", {"minifier-query", "--check-str", "other"}).status == 0);
  CHECK(repro(folder / "crash", {"run", "--no-isolate"}).status == std::nullopt);
  CHECK(repro(folder / "crash", {"rnu"}).status == 2);
  save_whole(folder / "export", calc::chain(2, {{2, "export"}}));
  CHECK(repro(folder / "export", {"minifier-query"}).status == 0);
  CHECK(repro(folder / "export", {"minifier-query", "--skip-export-error", "False"}).status == 1);
  save_whole(folder / "command", calc::chain(1), {.candidate = "cmd:anything"});
  CHECK(repro(folder / "command", {"run"}).log.ends_with("expected --candidate to name it again"));
}

TEST_CASE("a damaged bundle is refused, and one without its data warns") {
  const test::scratch folder;
  save_whole(folder.path, calc::chain(2, {{2, "throw"}}));
  for (const char* name : {"bundle.json", "graph/graph.txt", "values/inputs.json"}) {
    const std::string whole = read_file(folder / name);
    std::string altered = whole;
    ++altered[whole.find_last_of("12")];
    for (const std::string& damaged : {altered, whole.substr(0, whole.size() / 2)}) {
      write_file(folder / name, damaged);
      CHECK_THROWS_AS(culprit::load_bundle(folder.path, calc::framework()), culprit::bad_input);
    }
    write_file(folder / name, whole);
  }
  fs::remove_all(folder / "values/data");
  const test::ended done = repro(folder.path, {"run"});
  CHECK(done.status == 1);
  CHECK(done.log.find("random data stands in") != std::string::npos);
}

TEST_CASE("stable output is the same on any machine, and a failed save leaves nothing") {
  const test::scratch folder;
  save_whole(folder / "stable", calc::chain(2, {{2, "wrong"}}), {.stable_output = true});
  CHECK(culprit::load_bundle(folder / "stable", calc::framework()).label.machine.empty());
  const calc::graph g = calc::chain(1);
  const std::array lent{inputs.data()};
  CHECK_THROWS_AS(
      culprit::save_bundle(folder / "none", culprit::framework<calc::graph, calc::floats>{},
                           calc::region(culprit::indexed_graph(g)), culprit::arguments<const calc::floats>(lent)),
      culprit::harness_error);
  CHECK_FALSE(fs::exists(folder / "none"));
}

TEST_CASE("the stored version 1 of a bundle opens, and fails as it did") {
  const auto stored = culprit::load_bundle(CULPRIT_FIXTURES "/bundle-v1", calc::framework());
  CHECK(stored.label.failure == culprit::status::mismatch);
  CHECK(stored.actual[0] == calc::floats{103, 4, 5});
  CHECK(repro(CULPRIT_FIXTURES "/bundle-v1", {"run"}).status == 1);
}

// Run by tests/repro/build-generated, which builds what it writes.
TEST_CASE("write a bundle to BUNDLE_FOLDER" * doctest::skip()) {
  const char* folder = std::getenv("BUNDLE_FOLDER");
  REQUIRE(folder != nullptr);
  save_whole(folder, calc::chain(8, {{5, "segfault"}}));
}

}  // namespace bundle_test
