#include "guard/support.hpp"
#include "support/workers.hpp"

namespace guard_test {

/// Runs one of the skipped cases below in a process of its own.
test::ended in_child(const std::string& name, const fs::path& folder, const char* level) {
  setenv("CULPRIT_REPRO_DIR", folder.c_str(), 1);
  setenv("CULPRIT_REPRO_LEVEL", level, 1);
  test::ended done = test::run_again({"--no-skip", "--test-case=" + name});
  unsetenv("CULPRIT_REPRO_DIR");
  unsetenv("CULPRIT_REPRO_LEVEL");
  return done;
}

TEST_CASE("levels 0 to 2 save more and more, with the inputs as they were") {
  for (const repro_level level : {repro_level::off, repro_level::save, repro_level::program}) {
    for (const std::string op : {"lower", "throw"}) {
      bench b;
      b.options.level = level;
      const auto f = b.make()(calc::chain(3, {{1, "scribble"}, {2, op}}));
      std::vector<floats> given = three;
      CHECK_THROWS_WITH(f(three), doctest::Contains("cannot lower n2"));
      if (level == repro_level::off) {
        CHECK(b.bundles() == 0);
        continue;
      }
      const auto failure = thrown<culprit::guard_error>([&] { f(given); });
      CHECK(std::string(failure.what()).find(failure.folder.string()) != std::string::npos);
      CHECK_THROWS_WITH(std::rethrow_exception(failure.cause), "cannot lower n2");
      CHECK(b.bundles() == 1);
      CHECK(fs::exists(failure.folder / "repro.cpp") == (level == repro_level::program));
      const auto saved = culprit::load_bundle(failure.folder, calc::framework());
      CHECK(saved.graph.body().ops().size() == 3);
      CHECK(saved.label.message == "cannot lower n2");
    }
  }
  bench b;
  std::vector<floats> given = three;
  const auto failure =
      thrown<culprit::guard_error>([&] { b.make()(calc::chain(3, {{1, "scribble"}, {2, "throw"}}))(given); });
  CHECK(given[0][0] == 99);
  CHECK(culprit::load_bundle(failure.folder, calc::framework()).inputs == three);
  CHECK(test::run_again({"reproducer", "--bundle", failure.folder}).log.find("1 op left") != std::string::npos);
}

TEST_CASE("child: a run that segfaults" * doctest::skip()) {
  const auto f =
      guard(compile, calc::reference, {.framework = calc::framework()})(calc::chain(3, {{2, "segfault"}}), three);
  CHECK(f(std::vector<floats>{{7, 8, 9}}).empty());
}

TEST_CASE("child: a compile that aborts" * doctest::skip()) {
  const auto aborting = [](const calc::graph& g, inputs examples) {
    calc::misbehave(g.nodes[2]);
    return compile(g, examples);
  };
  CHECK(guard(aborting, calc::reference, {.framework = calc::framework()})(calc::chain(3, {{2, "abort"}}), three)
            .cache_size() == 0);
}

TEST_CASE("at level 3, a process that dies leaves a bundle that dies too") {
  const bench b;
  CHECK(in_child("child: a run that segfaults", b.folder.path, "2").status != 0);
  CHECK(b.bundles() == 0);
  CHECK(in_child("child: a compile that aborts", b.folder.path, "3").status == std::nullopt);
  CHECK(test::run_again({"reproducer", "minifier-query", "--bundle", b.folder / "1"}).status == 1);
  CHECK(in_child("child: a run that segfaults", b.folder.path, "3").status != 0);
  CHECK(culprit::load_bundle(b.folder / "3", calc::framework()).inputs[0] == floats{7, 8, 9});
  CHECK(test::run_again({"reproducer", "run", "--bundle", b.folder / "3"}).log.find("SIGSEGV") != std::string::npos);
}

TEST_CASE("at level 3, the bundle from before a failure stays if no other can be written") {
  bench b;
  b.options.level = repro_level::always;
  int saves = 0;
  b.options.framework.save = [&, save = b.options.framework.save](const culprit::region<calc::graph>& r,
                                                                  culprit::arguments<const floats> given,
                                                                  const fs::path& folder) {
    if (++saves > 1) throw std::runtime_error("no space left on device");
    save(r, given, folder);
  };
  calc::graph g = calc::chain(2);
  g.nodes.back().op = "lower";
  const auto failure = thrown<culprit::guard_error>([&] { b.make()(g, three); });
  CHECK(fs::exists(failure.folder / "bundle.json"));
  CHECK(b.bundles() == 1);
}

TEST_CASE("level 4 checks every call, names the culprits and saves each") {
  bench b;
  b.options.level = repro_level::accuracy;
  CHECK(b.make()(calc::chain(9))(three)[0] == floats{10, 11, 12});
  const auto failure =
      thrown<culprit::accuracy_error>([&] { b.make()(calc::chain(9, {{3, "wrong"}, {7, "wrong"}}))(three); });
  CHECK(failure.report->names() == name_lists{{"n3"}, {"n7"}});
  CHECK(std::string(failure.what()).find("culprit: n7 (wrong)") != std::string::npos);
  CHECK(culprit::load_bundle(failure.folder, calc::framework()).actual[0][0] == 210);
  CHECK(fs::exists(failure.folder / "repro.cpp"));
  CHECK(test::run_again({"reproducer", "--bundle", failure.folder / "culprits/2"}).status == 1);
}

TEST_CASE("the bundle of a flaky culprit is tried many times, and an unexplained failure gets one too") {
  bench b;
  b.options.level = repro_level::accuracy;
  int runs = 0;
  const auto passes_every_third_run = [&](const calc::graph& g, inputs) {
    return [g, &runs](inputs given) {
      return ++runs % 3 != 0 ? culprit::run(g, given, calc::candidate) : culprit::run(g, given, calc::reference);
    };
  };
  const calc::graph g = calc::chain(9, {{3, "wrong"}});
  const auto flaky =
      thrown<culprit::accuracy_error>([&] { guard(passes_every_third_run, calc::reference, b.options)(g)(three); });
  REQUIRE(flaky.report->intermittent);
  CHECK(culprit::load_bundle(flaky.folder / "culprits/1", calc::framework()).label.attempts > 1);

  b.options.limits.probes = 2;
  const auto stopped = thrown<culprit::accuracy_error>([&] { b.make()(g)(three); });
  CHECK(stopped.report->verdict == culprit::verdict::unexplained);
  CHECK(test::run_again({"reproducer", "--bundle", stopped.folder / "culprits/unexplained"}).status == 1);
}

TEST_CASE("a bad level, an unknown exception and a folder that cannot be written are each named") {
  bench b;
  setenv("CULPRIT_REPRO_LEVEL", "high", 1);
  CHECK_THROWS_WITH(static_cast<void>(b.make()), doctest::Contains("CULPRIT_REPRO_LEVEL is 'high'"));
  unsetenv("CULPRIT_REPRO_LEVEL");
  b.options.folder = "/proc/none";
  CHECK_THROWS_AS(b.make()(calc::chain(1, {{1, "lower"}}), three), std::domain_error);
  CHECK(b.warnings.at(0).starts_with("cannot save a bundle"));
  const auto odd = [](const calc::graph& g, inputs examples) {
    if (!examples.empty()) throw 7;
    return compile(g, examples);
  };
  CHECK_THROWS_WITH_AS(guard(odd, calc::reference)(calc::chain(1), three), doctest::Contains("internal"),
                       culprit::guard_error);
}

TEST_CASE("a suppressed error is logged once, and the reference runs") {
  for (const std::string op : {"lower", "throw", "wrong"}) {
    bench b;
    b.options.suppress_errors = true;
    b.options.level = op == "wrong" ? repro_level::accuracy : repro_level::off;
    const auto f = b.make()(calc::chain(3, {{2, op}, {3, op == "wrong" ? "add" : "scribble"}}));
    for (int call = 0; call < 2; ++call) CHECK(f(three)[0] == floats{4, 5, 6});
    REQUIRE(b.warnings.size() == 1);
    CHECK(b.warnings[0].ends_with("running the reference"));
  }
}

TEST_CASE("healing keeps only the culprits on the reference") {
  for (const std::string op : {"lower", "throw", "wrong"}) {
    bench b;
    b.options.heal = true;
    b.options.level = op == "wrong" ? repro_level::accuracy : repro_level::off;
    std::set<std::size_t> on_reference;
    int compiles = 0;
    const auto counting = [&](const calc::graph& g, inputs examples) { return ++compiles, compile(g, examples); };
    const auto watched = culprit::per_node([&](const calc::graph& g, std::size_t n, inputs in) {
      return on_reference.insert(n), calc::evaluate(g, n, in);
    });
    const auto f = guard(counting, watched, b.options)(calc::chain(9, {{3, op}, {7, op}}));
    CHECK(f(three)[0] == floats{10, 11, 12});
    CHECK(b.warnings.at(0).ends_with("running 2 ops on the reference"));

    on_reference.clear();
    compiles = 0;
    std::vector<floats> other{{0, 0, 0}};
    const auto lent = std::array{other.data()};
    CHECK(f.compile(other).run(inputs(lent))[0] == floats{9, 9, 9});
    CHECK(on_reference == std::set<std::size_t>{3, 7});
    CHECK(compiles == 0);
  }
}

culprit::guard_options<calc::graph, floats> with_setting(std::string& mode) {
  culprit::guard_options<calc::graph, floats> options{.framework = calc::framework()};
  options.framework.settings = [&] { return culprit::text_map{{"mode", mode}}; };
  options.framework.configure = [&](const culprit::text_map& stored) { mode = stored.at("mode"); };
  return options;
}

auto failing_when_fast(const std::string& mode) {
  return [&](const calc::graph& g, inputs examples) {
    if (mode == "fast") throw std::runtime_error("fast mode fails on " + std::to_string(examples[0][2]));
    return compile(g, examples);
  };
}

TEST_CASE("child: a compile that fails under a setting" * doctest::skip()) {
  std::string mode = "fast";
  CHECK_THROWS_AS(guard(failing_when_fast(mode), calc::reference, with_setting(mode))(calc::chain(2), three),
                  culprit::guard_error);
}

TEST_CASE("a failed compile replays in another process, with its inputs and settings") {
  const bench b;
  REQUIRE(in_child("child: a compile that fails under a setting", b.folder.path, "1").status == 0);
  std::string mode = "safe";
  auto options = with_setting(mode);
  options.folder = b.folder.path;
  const guard guarded(failing_when_fast(mode), calc::reference, options);
  CHECK_THROWS_WITH(guarded.replay(b.folder / "1"), "fast mode fails on 3.000000");
  CHECK(guarded.replay(b.folder / "1", culprit::side::reference)[0] == floats{3, 4, 5});
  CHECK(mode == "safe");
  CHECK(b.bundles() == 1);
}

TEST_CASE("an ahead-of-time compiler is guarded, and what it cannot export is invalid") {
  // It exports a region only with the input "x", and its packages cannot hold the op "lower".
  const auto aot = culprit::ahead_of_time(
      [](const calc::region& r, inputs) {
        for (const std::size_t n : r.ops()) {
          if (r.graph().nodes[n].op == "opaque" || (n == r.ops().front() && r.graph().nodes[n].op == "dependent"))
            throw std::runtime_error("cannot trace");
        }
        return r;
      },
      calc::save, [](const fs::path& folder) { return compile(calc::load(folder), {}); });
  bench b;
  b.options.level = repro_level::accuracy;
  CHECK(guard(aot, calc::reference, b.options)(calc::chain(3))(three)[0] == floats{4, 5, 6});

  const auto failure_on = [&](const calc::graph& g) {
    return thrown<culprit::guard_error>([&] { guard(aot, calc::reference, b.options)(g)(three); });
  };
  const auto exported = failure_on(calc::chain(6, {{4, "opaque"}}));
  CHECK(exported.report->names() == name_lists{{"n4"}});
  CHECK_FALSE(culprit::load_bundle(exported.folder, calc::framework()).label.skip_export_error);

  const calc::graph g = calc::chain(6, {{2, "lower"}, {3, "dependent"}});
  const auto met_export_error = [](const culprit::report& r, culprit::status as) {
    return std::ranges::any_of(
        r.steps, [&](const culprit::step& s) { return s.result.kind == as && s.result.message == "cannot trace"; });
  };
  const auto skipping = failure_on(g);
  CHECK(skipping.report->names() == name_lists{{"n2"}});
  CHECK(met_export_error(*skipping.report, culprit::status::invalid));
  b.options.skip_export_error = false;
  CHECK(met_export_error(*failure_on(g).report, culprit::status::error));
}

}  // namespace guard_test
