#include <random>

#include "guard/support.hpp"

namespace guard_test {

TEST_CASE("state is put back after every compile and probe, even one that throws") {
  bench b;
  std::mt19937 engine;
  int mode = 1, threads = 1;
  b.options.heal = true;
  b.options.state = {culprit::preserve(engine),
                     culprit::preserve([&] { return mode; }, [&](int before) { mode = before; }),
                     culprit::forbid_change("the thread count", [&] { return threads; })};
  const auto meddling = [&](const calc::graph& g, inputs examples) {
    CHECK((engine == std::mt19937() && mode == 1 && std::fegetround() == FE_TONEAREST));
    engine.discard(1);
    mode = 2;
    std::fesetround(FE_UPWARD);
    threads += g.nodes.back().op == "spawn" ? 1 : 0;
    return compile(g, examples);
  };
  guard(meddling, calc::reference, b.options)(calc::chain(6, {{4, "lower"}}), three);
  CHECK(b.warnings.at(0).find("culprit: n4") != std::string::npos);
  CHECK((engine == std::mt19937() && mode == 1 && std::fegetround() == FE_TONEAREST));

  b.options.heal = false;
  CHECK_THROWS_WITH(guard(meddling, calc::reference, b.options)(calc::chain(1, {{1, "spawn"}}), three),
                    doctest::Contains("changed 'the thread count'"));
}

TEST_CASE("dropout is not blamed, and a check does not disturb its numbers") {
  bench b;
  std::mt19937 engine;
  b.options.level = repro_level::accuracy;
  b.options.state = {culprit::preserve(engine)};
  const auto dropping = [&](auto evaluate) {
    return culprit::per_node([&, evaluate](const calc::graph& g, std::size_t n, inputs in) {
      floats out = evaluate(g, n, in);
      for (float& x : out) x = g.nodes[n].op == "dropout" && engine() % 2 == 0 ? 0 : x;
      return out;
    });
  };
  const guard guarded(dropping(calc::evaluate_badly), dropping(calc::evaluate), b.options);
  const std::vector<floats> ones{floats(64, 1)};
  calc::graph g = calc::chain(9, {{2, "dropout"}, {5, "dropout"}, {8, "dropout"}});

  const auto f = guarded(g);
  const std::vector checked{f(ones), f(ones)};
  engine = std::mt19937();
  CHECK(checked[0] == culprit::run(g, ones, dropping(calc::evaluate)));
  CHECK(checked[1] == culprit::run(g, ones, dropping(calc::evaluate)));
  CHECK(checked[0] != checked[1]);

  // Stale code is at fault, though a search compiles afresh and finds nothing.
  float scale = 1;
  const auto scaled = [&](const calc::region& r, inputs given, float by) {
    std::vector<floats> out = dropping(calc::evaluate)(r, given);
    for (float& x : out.back()) x *= r.ops().back() == 9 ? by : 1;
    return out;
  };
  const auto baking = [&](const calc::region& r, inputs) {
    return [&scaled, r, by = scale](inputs given) { return scaled(r, given, by); };
  };
  const auto stale =
      guard(baking, [&](const calc::region& r, inputs given) { return scaled(r, given, scale); }, b.options)(g, ones);
  scale = 2;
  CHECK_THROWS_AS(stale(ones), culprit::accuracy_error);

  g.nodes[9].op = "wrong";
  CHECK(thrown<culprit::accuracy_error>([&] { guarded(g)(ones); }).report->names() == name_lists{{"n9"}});
}

/// Runs a region of a chain, and hands the weights back through it.
struct differentiable {
  calc::region part;
  bool is_candidate;

  std::vector<floats> operator()(inputs given) const {
    return is_candidate ? calc::candidate(part, given) : calc::reference(part, given);
  }

  [[nodiscard]] std::vector<floats> gradients(inputs given, culprit::arguments<const floats> weights) const {
    if (!is_candidate && part.graph().nodes.back().op == "flat") throw std::runtime_error("no derivative");
    std::map<std::size_t, floats> owed;
    const auto add = [&](std::size_t n, const floats& more) {
      owed[n].resize(given[0].size());
      std::ranges::transform(owed[n], more, owed[n].begin(), std::plus<>());
    };
    for (std::size_t i = 0; i < weights.size(); ++i) add(part.outputs()[i], weights[i]);
    for (const std::size_t n : part.ops() | std::views::reverse) {
      floats passed = owed[n];
      // Right for a plain sum, whose weights are all alike.
      if (is_candidate && part.graph().nodes[n].op == "backwards") std::ranges::reverse(passed);
      add(part.graph().nodes[n].inputs[0], passed);
    }
    std::vector<floats> out;
    for (const std::size_t n : part.inputs()) out.push_back(owed[n]);
    return out;
  }
};

TEST_CASE("a node that is wrong only in its gradient is found") {
  bench b;
  b.options.level = repro_level::accuracy;
  const auto compiling = [](bool is_candidate) {
    return [=](const calc::region& r, inputs) { return differentiable{r, is_candidate}; };
  };
  const auto call = [&](const calc::graph& g) { return guard(compiling(true), compiling(false), b.options)(g)(three); };
  CHECK(call(calc::chain(9))[0] == floats{10, 11, 12});

  const auto failure = thrown<culprit::accuracy_error>([&] { call(calc::chain(9, {{6, "backwards"}})); });
  CHECK(failure.report->names() == name_lists{{"n6"}});
  CHECK(failure.report->culprits[0].evidence.log.starts_with("gradient 0: 2 of 3 elements off"));
  CHECK(thrown<culprit::accuracy_error>([&] {
          call(calc::chain(9, {{2, "wrong"}, {6, "backwards"}}));
        }).report->names() == name_lists{{"n2"}, {"n6"}});

  b.warnings.clear();
  CHECK(call(calc::chain(9, {{9, "flat"}}))[0] == floats{10, 11, 12});
  CHECK(b.warnings == std::vector<std::string>{"cannot check gradients, because the reference fails: no derivative"});

  b.options.only_forward = true;
  CHECK(call(calc::chain(9, {{6, "backwards"}}))[0] == floats{10, 11, 12});
}

}  // namespace guard_test
