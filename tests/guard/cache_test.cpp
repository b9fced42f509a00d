#include <atomic>
#include <latch>
#include <nlohmann/json.hpp>

#include "guard/support.hpp"

namespace guard_test {

std::vector<floats> of_size(std::size_t size) { return {floats(size)}; }

TEST_CASE("a result is reused while its guards hold, and each recompile says why") {
  bench b;
  bool is_training = false;
  int compiles = 0;
  const auto specializing = [&](const calc::graph& g, inputs examples, culprit::compile_context<floats>& context) {
    ++compiles;
    context.require("the mode", [&, was = is_training](auto) { return is_training == was; });
    return compile(g, examples);
  };
  const guard guarded(specializing, calc::reference, b.options);
  std::vector<std::string> failed, made;
  guarded.on_guard_failure([&](const calc::graph&, const std::string& why) { failed.push_back(why); });
  guarded.on_new_guards([&](const calc::graph&, const auto& guards) { made = guards; });

  const auto f = guarded(calc::chain(2), three);
  CHECK(compiles == 1);
  CHECK(made ==
        std::vector<std::string>{"input 'x' has dtype float32, device cpu, shape [3], strides [1]", "the mode"});
  CHECK(f(three)[0] == floats{3, 4, 5});
  CHECK(f(of_size(3))[0] == floats{2, 2, 2});
  CHECK(compiles == 1);
  f(of_size(2));
  is_training = true;
  f(three);
  is_training = false;
  f(three);
  CHECK(compiles == 3);
  CHECK(failed == std::vector<std::string>{"input 'x' has shape [2], and was compiled for shape [3]",
                                           "'the mode' does not hold",
                                           "input 'x' has shape [3], and was compiled for shape [2]"});
  CHECK(guarded.metrics().back().recompile_reasons == std::vector(failed.begin() + 1, failed.end()));
  CHECK_THROWS_AS(f(std::vector<floats>()), culprit::bad_input);
}

TEST_CASE("calls that are left to the reference compile it once for each shape") {
  for (const bool is_skipped : {false, true}) {
    bench b;
    b.options.recompile_limit = 1;
    b.options.skip = [&](const calc::graph&) { return is_skipped; };
    int compiles = 0;
    const auto counting = [&](const calc::graph& g, inputs examples) {
      ++compiles;
      return [g, size = examples[0].size()](inputs given) {
        CHECK(given[0].size() == size);
        return culprit::run(g, given, calc::reference);
      };
    };
    const auto f = guard(compile, counting, b.options)(calc::chain(2), three);
    const int before = compiles;
    for (int round = 0; round < 3; ++round) {
      CHECK(f(of_size(1))[0] == floats{2});
      CHECK(f(of_size(2))[0] == floats{2, 2});
    }
    CHECK(compiles == before + 2);
  }
}

TEST_CASE("the reference keeps its own conditions and shapes, wherever the guard runs it") {
  bench b;
  b.options.dynamic_shapes = true;
  b.options.level = repro_level::accuracy;
  float offset = 0;
  const auto specializing = [&](const calc::graph& g, inputs examples, culprit::compile_context<floats>& context) {
    context.require("the offset", [&, was = offset](auto) { return offset == was; });
    return [g, size = examples[0].size(), was = offset](inputs given) {
      std::vector<floats> out = culprit::run(g, given, calc::reference);
      out[0].resize(size);
      out[0][0] += was;
      return out;
    };
  };
  const auto checked = guard(compile, specializing, b.options)(calc::chain(2), three);
  CHECK(checked(three)[0] == floats{3, 4, 5});
  CHECK(checked(of_size(1))[0] == floats{2});

  const auto declining = [](const calc::graph&, inputs) -> std::function<std::vector<floats>(inputs)> {
    throw culprit::skip_graph("no");
  };
  const auto skipped = guard(declining, specializing, b.options)(calc::chain(2), three);
  CHECK(skipped(three)[0] == floats{3, 4, 5});
  offset = 10;
  CHECK(skipped(three)[0] == floats{13, 4, 5});
}

TEST_CASE("the key tells dtypes, strides and devices apart, at any size") {
  using culprit::tensor_view;
  using culprit::detail::input_key;
  const calc::graph g = calc::chain(1);
  const culprit::indexed_graph indexed(g);
  const auto difference = [&](const tensor_view& was, const tensor_view& is, bool with_extents = true) -> std::string {
    std::vector<tensor_view> before(200, was), now = before;
    now.back() = is;
    const std::array lent{&std::as_const(before), &std::as_const(now)};
    using list = culprit::arguments<const std::vector<tensor_view>>;
    const input_key first(list({lent.data(), 1}), with_extents), second(list({lent.data() + 1, 1}), with_extents);
    return std::ranges::equal(first.words(), second.words())
               ? ""
               : input_key::difference(first.words(), second.words(), indexed.index());
  };
  const tensor_view plain{nullptr, culprit::dtype::float32, {2, 3}};
  CHECK(difference(plain, plain).empty());
  CHECK(difference(plain, {nullptr, culprit::dtype::int8, {2, 3}}) ==
        "input 'x' has dtype int8, and was compiled for dtype float32");
  CHECK(difference(plain, {nullptr, plain.type, {2, 3}, {1, 2}}) ==
        "input 'x' has strides [1, 2], and was compiled for strides [3, 1]");
  CHECK(difference(plain, {nullptr, plain.type, {2, 3}, {3, 1}}).empty());
  CHECK(difference(plain, {nullptr, plain.type, {2, 3}, {}, culprit::device::cuda}).find("device cuda") !=
        std::string::npos);
  CHECK(difference({nullptr, plain.type, {2, 3}, {}, culprit::device::cuda, 0},
                   {nullptr, plain.type, {2, 3}, {}, culprit::device::cuda, 1}) ==
        "input 'x' has device cuda:1, and was compiled for device cuda:0");
  CHECK(difference(plain, {nullptr, plain.type, {5, 3}}, false).empty());
  CHECK(difference(plain, {nullptr, plain.type, {6}}, false) == "input 'x' has rank 1, and was compiled for rank 2");
}

TEST_CASE("at the limit it warns once and runs the reference, or fails") {
  bench b;
  const calc::graph g = calc::chain(1, {{1, "wrong"}});
  const auto f = b.make()(g);
  for (std::size_t size = 1; size <= 11; ++size) CHECK(f(of_size(size))[0][0] == (size <= 8 ? 101 : 1));
  CHECK(f(of_size(8))[0][0] == 101);
  REQUIRE(b.warnings.size() == 1);
  CHECK(b.warnings[0].find("limit of 8 compiles; input 'x' has shape [9], and was compiled for shape [1]") !=
        std::string::npos);

  const std::array<char, 300> objects{};
  for (const char& object : objects) f(three, &object);
  CHECK(f.cache_size() == 256);

  b.options.recompile_limit = 1;
  SUBCASE("by its own setting") { b.options.fail_on_recompile_limit_hit = true; }
  SUBCASE("in whole-graph mode") { b.options.whole_graph = true; }
  const auto strict = b.make()(g, three);
  CHECK_THROWS_AS(strict(of_size(1)), culprit::guard_error);
}

TEST_CASE("many threads compile each key once, and heal it once") {
  bench b;
  b.options.heal = true;
  std::atomic<int> compiles = 0, at_once = 0, overlaps = 0, wrong = 0;
  const auto counting = [&](const calc::graph& g, inputs examples) {
    overlaps += at_once++;
    compiles += g.nodes.size() == 4 ? 1 : 0;
    std::this_thread::yield();
    --at_once;
    return compile(g, examples);
  };
  const guard guarded(counting, calc::reference, b.options);
  const auto sound = guarded(calc::chain(3)), failing = guarded(calc::chain(4, {{2, "throw"}}));
  std::latch ready(8);
  {
    std::vector<std::jthread> threads;
    for (std::size_t t = 0; t < 8; ++t) {
      threads.emplace_back([&, t] {
        ready.arrive_and_wait();
        for (std::size_t call = 0; call < 200; ++call) {
          const std::size_t size = 1 + (call + t) % 6;
          wrong += sound(of_size(size))[0] == floats(size, 3) && failing(three)[0] == floats{5, 6, 7} ? 0 : 1;
        }
      });
    }
  }
  const auto records = guarded.metrics();
  CHECK(std::ranges::count(records, 0U, &culprit::compile_metrics::function) == 6);
  CHECK(std::ranges::count(records, "healed", &culprit::compile_metrics::result) == 1);
  CHECK(sound.cache_size() == 6);
  CHECK(compiles >= 6);
  CHECK(overlaps == 0);
  CHECK(wrong == 0);
}

TEST_CASE("a compiler may restart up to the limit, skip a graph, or not support it") {
  bench b;
  std::size_t wanted = 2;
  const auto hesitant = [&](const calc::graph& g, inputs examples, culprit::compile_context<floats>& context) {
    CHECK(examples[0] == three[0]);
    examples[0].clear();
    if (g.nodes.size() == 3) throw culprit::skip_graph("too small");
    if (context.restarts.size() < wanted) throw culprit::restart_compile("once more");
    return compile(g, examples);
  };
  const calc::graph g = calc::chain(1, {{1, "wrong"}});
  const guard guarded(hesitant, calc::reference, b.options);
  CHECK(guarded(g)(three)[0][0] == 102);
  CHECK(guarded.metrics().back().restart_reasons == std::vector<std::string>(2, "once more"));
  wanted = 100;
  CHECK(guarded(g)(three)[0][0] == 102);
  wanted = 101;
  CHECK(guarded(g)(three)[0][0] == 2);
  CHECK(guarded.metrics().back().failure == "unsupported");
  CHECK(guarded(calc::chain(2, {{1, "wrong"}}))(three)[0][0] == 3);
  CHECK(guarded.metrics().back().failure == "skipped");
  CHECK(b.bundles() == 0);

  b.options.whole_graph = true;
  CHECK_THROWS_AS(guard(hesitant, calc::reference, b.options)(g, three), culprit::unsupported);
}

TEST_CASE("a listed graph is not compiled, nor one that the compiler itself calls") {
  bench b;
  const calc::graph g = calc::chain(1, {{1, "wrong"}});
  std::optional<culprit::guarded_function<calc::graph, floats>> inner;
  const auto nesting = [&](const calc::graph& outer, inputs examples) {
    CHECK((*inner)(three)[0][0] == 2);
    return compile(outer, examples);
  };
  b.options.skip = [](const calc::graph& other) { return other.nodes.size() > 2; };
  const guard guarded(nesting, calc::reference, b.options);
  inner = guarded(g);
  CHECK(guarded(g)(three)[0][0] == 102);
  CHECK(guarded(calc::chain(2, {{1, "wrong"}}))(three)[0][0] == 3);
  CHECK(guarded.metrics().size() == 1);
}

TEST_CASE("hooks run in order, may replace the result, and can be removed") {
  const guard guarded = bench().make();
  const auto then = [&](float factor, float term) {
    return guarded.on_compiled([=](const calc::graph&, culprit::compiled<floats>& code) {
      code.run = [=, inner = code.run](inputs given) {
        return std::vector<floats>{{inner(given)[0][0] * factor + term}};
      };
    });
  };
  const culprit::hook_handle first = then(10, 0);
  then(1, 5);
  CHECK(guarded(calc::chain(1))(three)[0][0] == 25);
  first.remove();
  first.remove();
  CHECK(guarded(calc::chain(1))(three)[0][0] == 7);
}

TEST_CASE("metrics cover failed compiles too, as JSON lines and as a trace") {
  bench b;
  b.options.level = repro_level::off;
  const guard guarded = b.make();
  std::size_t heard = 0;
  guarded.on_metrics([&](const culprit::compile_metrics&) { ++heard; });
  calc::graph g = calc::chain(2, {{2, "lower"}});
  g.nodes[2].name = "\"\xff\n";
  guarded(calc::chain(3), three);
  CHECK_THROWS_AS(guarded(g, three), std::domain_error);
  CHECK(heard == 2);

  std::istringstream lines(to_json_lines(guarded.metrics()));
  std::ifstream stored(CULPRIT_FIXTURES "/metrics-v1.jsonl");
  int count = 0;
  for (std::string line, sample; std::getline(stored, sample) && std::getline(lines, line); ++count) {
    const auto now = nlohmann::json::parse(line), then = nlohmann::json::parse(sample);
    for (const auto& field : then.items())
      CHECK((field.value().is_number_float() ? now.at(field.key()) > 0 : now.at(field.key()) == field.value()));
  }
  CHECK(count == 2);

  const auto events = nlohmann::json::parse(to_trace(guarded.metrics())).at("traceEvents");
  REQUIRE(events.size() == 4);
  const auto end = [](const nlohmann::json& event) { return event.at("ts").get<int>() + event.at("dur").get<int>(); };
  CHECK((events[1].at("ph") == "X" && events[0].at("ts") <= events[1].at("ts") && end(events[1]) <= end(events[0])));
}

}  // namespace guard_test
