// What `clean` rests on: an earned tolerance, something to compare, and a second run.
#include <doctest/doctest.h>

#include <culprit/report/json.hpp>
#include <culprit/report/sending.hpp>
#include <culprit/tensor/convert.hpp>

#include "support/random_graph.hpp"

namespace clean_test {

using culprit::reason;
using culprit::verdict;
using test::name_lists;
using floats = std::vector<float>;
namespace rules = culprit::rules;

floats noise(std::size_t count, std::uint64_t seed, double offset = 0, double spread = 1) {
  test::dice random(seed);
  floats out(count);
  for (float& item : out) item = static_cast<float>(offset + spread * random.signed_unit());
  return out;
}

auto each(const std::function<float(int, float)>& f) {
  return culprit::per_node([f](int n, culprit::arguments<floats> in) {
    for (float& item : in[0]) item = f(n, item);
    return in[0];
  });
}

culprit::comparison compare_as(const culprit::dims& shape, const floats& e, const floats& a, const auto& rule) {
  return culprit::compare(culprit::view_of(e.data(), shape), culprit::view_of(a.data(), shape), rule);
}

constexpr rules::nmse of_int8{.max = 0.05, .of_signal = true};

TEST_CASE("an offset that a row shares is no signal, under any tolerance") {
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    const std::int64_t rows = 1 + static_cast<std::int64_t>(seed * seed);
    const floats e = noise(static_cast<std::size_t>(rows) * 200, seed, -65, 5), small = noise(e.size(), seed + 99);
    floats sound = e;
    for (std::size_t i = 0; i < e.size(); ++i) sound[i] += 0.05F * small[i];
    floats one_row_turned = sound;
    std::reverse(one_row_turned.end() - 200, one_row_turned.end());
    const auto check = [&](const auto& rule) {
      CHECK(compare_as({rows, 200}, e, sound, rule));
      CHECK_FALSE(compare_as({rows, 200}, e, one_row_turned, rule));
    };
    check(rules::scaled{0.05});
    check(rules::scaled{0.15});
    check(of_int8);
    CHECK_FALSE(compare_as({rows, 200}, e, sound, rules::scaled{}));
  }
}

TEST_CASE("a dead channel is wrong on any axis, but not one that is lost within a quantizer's step") {
  const culprit::dims shape{40, 50, 60};
  const culprit::dims steps = culprit::row_major_strides(shape);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    floats e = noise(120'000, axis + 1), dead = e, quantized = e;
    for (std::size_t i = 0; i < e.size(); ++i) {
      const bool is_in_channel = static_cast<std::int64_t>(i) / steps[axis] % shape[axis] == 17;
      e[i] *= is_in_channel ? 0.02F : 1;
      dead[i] = is_in_channel ? 0 : e[i] * 1.001F;
      quantized[i] = std::round(e[i] * 16) / 16;
    }
    CHECK(compare_as(shape, e, dead, of_int8).reason == "channel 17 of axis " + std::to_string(axis) + " is dead");
    CHECK_FALSE(compare_as(shape, e, dead, rules::scaled{0.15}));
    CHECK(compare_as(shape, e, quantized, of_int8));
  }
  floats nearly_flat = noise(800, 1), flat = nearly_flat;
  for (std::size_t i = 0; i < 100; ++i) std::tie(nearly_flat[i], flat[i]) = std::pair(3 + flat[i] / 1000, 3.0F);
  CHECK(compare_as({8, 100}, nearly_flat, flat, rules::scaled{0.05}));
}

TEST_CASE("a rule of the whole tensor prints its figure and its limit") {
  CHECK(to_string(culprit::compare(floats{3, 4}, floats{3, 5}, rules::nmse{0.01}))
            .starts_with("the NMSE is 0.04, over the limit of 0.01"));
  CHECK(to_string(culprit::compare(floats{1, 0}, floats{3, 4}, rules::cosine{}))
            .starts_with("the cosine is 0.6, under the limit of 0.99"));
}

TEST_CASE("a candidate gains no tolerance by giving a narrower type") {
  const toy::graph g = toy::chain(1);
  const std::vector inputs{culprit::buffer(culprit::view_of(noise(64, 1)))};
  const auto same = culprit::per_node([](int, culprit::arguments<culprit::buffer> in) { return in[0]; });
  const auto narrow = culprit::per_node(
      [](int, culprit::arguments<culprit::buffer> in) { return convert(in[0], culprit::dtype::float8_e4m3); });
  for (const culprit::comparator<culprit::buffer>& rule :
       std::vector<culprit::comparator<culprit::buffer>>{{}, rules::allclose{}, rules::ulp{}})
    CHECK(culprit::find(g, inputs, same, narrow, {}, {.compare = rule}).names() == name_lists{{"n1"}});
}

TEST_CASE("coarse ops excuse the rounding that they tip, and no fault before or behind them") {
  const toy::graph g = toy::chain(9);
  const auto sound = [](int n, float x) { return n % 3 == 0 && n < 9 ? std::round(x * 32) / 32 : x * 1.1F + 0.01F; };
  const culprit::options<toy::graph, floats> options{.coarse = {{{3, 6}, of_int8, 0x1p-8}}};
  const std::vector<floats> inputs{noise(4096, 1)};
  const auto tipping = culprit::find(
      g, inputs, each(sound), each([&](int n, float x) { return sound(n, x) * (n == 1 ? 1.0001F : 1); }), {}, options);
  CHECK(tipping.verdict == verdict::clean);
  CHECK(tipping.probes == 3);
  for (const int wrong : {1, 5, 8}) {
    const auto report =
        culprit::find(g, inputs, each(sound),
                      each([&](int n, float x) { return sound(n, x) * (n == wrong ? 1.02F : 1); }), {}, options);
    CHECK(report.verdict == verdict::found);
    CHECK(report.names() == name_lists{{'n' + std::to_string(wrong)}});
  }
}

TEST_CASE("a small fault in every third node is found, and truncation in all of them is drift") {
  const toy::graph g = toy::chain(30);
  const auto step = [](int n, float x) { return n % 2 == 0 ? x * 1.1F : x / 1.1F; };
  const std::vector<floats> inputs{noise(512, 1)};
  CHECK(
      culprit::find(g, inputs, each(step), each([&](int n, float x) { return step(n, x) * (n % 3 == 0 ? 1.01F : 1); }))
          .culprits.size() == 10);
  const auto truncated = [&](int n, float x) {
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(step(n, x)) & 0xffff0000U);
  };
  CHECK(culprit::find(g, inputs, each(step), each(truncated)).verdict == verdict::drift);
}

TEST_CASE("a second run must agree") {
  const toy::graph g = toy::chain(10);
  int runs = 0;
  const auto later = [&](const toy::region& r, culprit::arguments<toy::value> in) {
    return (runs++ == 0 ? toy::backend{} : toy::backend{{{{4}}}})(r, in);
  };
  CHECK(culprit::find(g, g.inputs(), toy::backend{}, later).names() == name_lists{{"n4"}});
  CHECK(culprit::find(g, g.inputs(), toy::backend{}, toy::backend{}, {}, {.limits = {.probes = 1}}).reason ==
        reason::budget);
}

TEST_CASE("outputs that hold nothing to compare are named, and alone they are not clean") {
  toy::graph g = toy::chain(2);
  const auto poisoned = each([](int n, float x) { return n == 2 ? NAN : x; });
  const culprit::report blank = culprit::find(g, std::vector<floats>{noise(8, 1)}, poisoned, poisoned);
  CHECK(nlohmann::json::parse(to_json(blank))["reason"] == "nothing_compared");
  CHECK(culprit::find(g, std::vector<floats>(1), poisoned, poisoned).reason == reason::nothing_compared);
  g.outputs = {1, 2};
  const culprit::report partly = culprit::find(g, std::vector<floats>{noise(8, 1)}, poisoned, poisoned);
  CHECK(partly.verdict == verdict::clean);
  CHECK(partly.warnings.at(0).starts_with("the output 'n2' is empty or holds no finite number"));
}

TEST_CASE("a comparison of only the largest element's place leads to the wrong node") {
  const toy::graph g = toy::chain(40);
  const auto top = [](const floats& x) { return std::ranges::max_element(x) - x.begin(); };
  const auto sound = [](int n, float x) { return n == 30 ? std::sin(9 * x) : x; };
  const auto faulty = each([&](int n, float x) { return sound(n, x) * (n == 5 ? 1.3F : 1); });
  const std::vector<culprit::comparator<floats>> forms{
      [&](const floats& e, const floats& a) { return top(e) == top(a); },
      [&](const floats& e, const floats& a) { return culprit::compare(top(e), top(a)); }};
  for (const auto& form : forms)
    CHECK(culprit::find(g, std::vector<floats>{noise(64, 1)}, each(sound), faulty, {}, {.compare = form}).names() ==
          name_lists{{"n5"}});
}

TEST_CASE("a drift names the op that amplifies it, however large it has grown") {
  const toy::graph g = toy::chain(20);
  const auto wave = [](int n, float x) { return n == 12 ? std::sin(3e6F * x) : x * 1.01F; };
  const auto report =
      culprit::find(g, std::vector<floats>{noise(256, 1)}, each(wave),
                    each([&](int n, float x) { return n == 3 ? std::nextafter(wave(n, x), 9.0F) : wave(n, x); }));
  CHECK(report.verdict == verdict::drift);
  CHECK(report.amplifier.value_or(culprit::amplification{}).node == culprit::node_id{12});
}

TEST_CASE("a long fused chain is no limit of size") {
  const toy::graph g = toy::chain(60);
  std::vector<int> members(20);
  std::iota(members.begin(), members.end(), 11);
  const auto report = culprit::find(g, g.inputs(), toy::backend{}, toy::backend{{{.nodes = members, .throws = true}}});
  CHECK(report.reason == reason::unproved);
  CHECK(report.obstacle.empty());
}

TEST_CASE("a cure is found one pass at a time if all together fail, and keeps to the budget") {
  struct optimizer {
    std::vector<std::string> off{};

    std::vector<toy::value> operator()(const toy::region& r, culprit::arguments<toy::value> in) const {
      if (std::ranges::count(off, "vital") > 0) throw std::runtime_error("it needs that one");
      return (std::ranges::count(off, "folding") > 0 ? toy::backend{} : toy::backend{{{{2}}}})(r, in);
    }
    static std::vector<std::string> passes() { return {"a", "vital", "folding", "b"}; }
    [[nodiscard]] static optimizer without(const std::vector<std::string>& names) { return {names}; }
  };
  const toy::graph g = toy::chain(3);
  CHECK(culprit::find(g, g.inputs(), toy::backend{}, optimizer{}).cure == std::vector<std::string>{"folding"});
  const auto cut_short = culprit::find(g, g.inputs(), toy::backend{}, optimizer{}, {}, {.limits = {.probes = 6}});
  CHECK(cut_short.verdict == verdict::found);
  CHECK(cut_short.probes + cut_short.pass_runs == 6);
}

TEST_CASE("passes that change only the rounding of a fault are not tried one by one") {
  struct rounding {
    float nudge = 1;

    std::vector<floats> operator()(const toy::region& r, culprit::arguments<floats> in) const {
      return each([this](int n, float x) { return n == 2 ? 2 * nudge * x : x; })(r, in);
    }
    static std::vector<std::string> passes() { return {"a", "b", "c", "d"}; }
    [[nodiscard]] static rounding without(const std::vector<std::string>&) { return {1.000001F}; }
  };
  const auto sound = each([](int, float x) { return x; });
  const toy::graph g = toy::chain(3);
  const auto report = culprit::find(g, std::vector<floats>{noise(64, 1)}, sound, rounding{});
  CHECK(report.cure == std::vector<std::string>{});
  CHECK(report.pass_runs < rounding::passes().size());
}

TEST_CASE("a text for sending has no stack trace and no folder, and keeps node names") {
  const std::string folder = std::filesystem::temp_directory_path().string();
  CHECK(culprit::for_sending("Traceback (most recent call last):\n  File \"" + folder +
                             "/me/run.py\", line 3\n    secret()\n"
                             "Error: /encoder/Add failed in " +
                             folder + "/me/lib.so\n#1 0x7f in f()") == "Error: /encoder/Add failed in .../lib.so");
}

}  // namespace clean_test
