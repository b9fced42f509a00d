// The adaptive search on floats: NaN, overflow, rounding and drift.
#include <doctest/doctest.h>

#include <bit>
#include <culprit/search/detail/stretches.hpp>
#include <culprit/tensor/convert.hpp>

#include "support/random_graph.hpp"

using culprit::verdict;
using test::name_lists;

namespace {

using floats = std::vector<float>;
using step = std::function<float(int, float)>;

floats to_half(const floats& x) {
  const culprit::buffer rounded = convert(culprit::convert(x, culprit::dtype::float16), culprit::dtype::float32);
  return {rounded.as<float>().begin(), rounded.as<float>().end()};
}

auto elementwise(const step& f, bool in_half = false) {
  return culprit::per_node([f, in_half](int n, culprit::arguments<floats> in) {
    floats x = in_half ? to_half(in[0]) : in[0];
    for (float& item : x) item = f(n, item);
    return in_half ? to_half(x) : x;
  });
}

std::vector<floats> inputs() {
  test::dice random(1);
  floats x(256);
  for (float& item : x) item = static_cast<float>(1.5 + random.signed_unit() / 2);
  return {x};
}

float mild(int n, float x) { return n % 2 == 0 ? x * 1.01F + 0.013F : x / 1.02F; }

}  // namespace

TEST_CASE("a NaN or an infinity is blamed where it appears, and hides no later fault") {
  const toy::graph g = toy::chain(20);
  for (const float poison : {NAN, INFINITY}) {
    const step faulty = [&](int n, float x) {
      return n == 5 ? poison : mild(n, x) + (n == 6 || n == 15 ? 1.0F : 0.0F);
    };
    const auto report = culprit::find(g, inputs(), elementwise(mild), elementwise(faulty));
    CHECK(report.names() == name_lists{{"n5"}, {"n6"}, {"n15"}});
    CHECK(report.verdict == verdict::found);
  }
}

TEST_CASE("an overflow is blamed once, and the plan stays wide until the value is scaled down") {
  const toy::graph g = toy::chain(20);
  const step big = [](int n, float x) { return n == 5 ? x * 60'000 : n == 8 ? x / 60'000 : mild(n, x); };
  const auto report = culprit::find(g, inputs(), elementwise(big), elementwise(big, true), {},
                                    {.compare = culprit::rules::scaled{0.02}});
  CHECK(report.verdict == verdict::found);
  CHECK(report.names() == name_lists{{"n5"}});
  CHECK(culprit::indexed_graph(g).handles(report.plan.ops_on(culprit::side::reference)) == std::vector{5, 6, 7, 8});
}

TEST_CASE("a backend that only rounds differently is clean, and at worst drifts") {
  const toy::graph g = toy::chain(60);
  const step reordered = [](int n, float x) { return n % 2 == 0 ? (x + 0.013F / 1.01F) * 1.01F : x * (1 / 1.02F); };
  CHECK(culprit::find(g, inputs(), elementwise(mild), elementwise(reordered)).verdict == verdict::clean);
  for (const bool in_half : {false, true}) {
    const auto report = culprit::find(g, inputs(), elementwise(mild), elementwise(reordered, in_half), {},
                                      {.compare = culprit::rules::exact{}});
    CHECK(report.verdict == verdict::drift);
    CHECK(report.culprits.empty());
  }
}

TEST_CASE("drift ranks first the rounding that is later laid bare, and heals little") {
  const toy::graph g = toy::chain(60);
  const step offset = [](int n, float x) { return n == 20 ? x + 128 : n == 21 ? x - 128 : mild(n, x); };
  const auto report = culprit::find(g, inputs(), elementwise(offset), elementwise(offset, true), {},
                                    {.compare = culprit::rules::allclose{0.02, 0}});
  CHECK(report.verdict == verdict::drift);
  CHECK(report.graph->name(report.drift.at(0).node) == "n20");
  CHECK(report.drift.at(0).share > 0.9);
  CHECK(culprit::indexed_graph(g).handles(report.plan.ops_on(culprit::side::reference)) == std::vector{20, 21});
}

TEST_CASE("drift from all over a graph is planned in tens of probes") {
  const toy::graph g = toy::chain(600);
  const step uneven = [](int n, float x) { return x * (1 + 1e-6F * static_cast<float>(1 + n * 7 % 5)); };
  const auto report = culprit::find(g, inputs(), elementwise([](int, float x) { return x; }), elementwise(uneven), {},
                                    {.compare = culprit::rules::allclose{9e-4, 0}});
  CHECK(report.verdict == verdict::drift);
  CHECK(report.probes < 60);
  CHECK(report.plan.ops_on(culprit::side::reference).size() < 400);
}

TEST_CASE("the richest stretches are those that trying every choice gives") {
  test::dice random(1);
  for (int round = 0; round < 50; ++round) {
    std::vector<double> weights(11);
    for (double& weight : weights) weight = random.signed_unit();
    double best = 0, found = 0;
    for (unsigned chosen = 0; chosen < 1U << weights.size(); ++chosen) {
      double sum = 0;
      for (std::size_t at = 0; at < weights.size(); ++at) sum += (chosen >> at & 1U) * (weights[at] - 0.1);
      if (std::popcount(chosen & ~(chosen << 1U)) <= 3) best = std::max(best, sum);
    }
    for (const std::size_t at : culprit::detail::richest_stretches(weights, 0.1)) found += weights[at] - 0.1;
    CHECK(found == doctest::Approx(best));
  }
}

TEST_CASE("a trace in windows names the same node") {
  const toy::graph g = toy::chain(50);
  const step faulty = [](int n, float x) { return mild(n, x) + (n == 33 ? 1.0F : 0.0F); };
  const auto report =
      culprit::find(g, inputs(), elementwise(mild), elementwise(faulty), {}, {.window = 8, .overlaps = true});
  CHECK(report.names() == name_lists{{"n33"}});
  CHECK(report.probes == 4 + 7);
}

TEST_CASE("a real fault stands out from float16's rounding") {
  const toy::graph g = toy::chain(60);
  const step faulty = [](int n, float x) { return mild(n, x) * (n == 33 ? 1.04F : 1); };
  const auto report = culprit::find(g, inputs(), elementwise(mild), elementwise(faulty, true), {},
                                    {.compare = culprit::rules::scaled{0.001}});
  CHECK(report.verdict == verdict::found);
  CHECK(report.names() == name_lists{{"n33"}});
}

TEST_CASE("an error below the tolerance that a later node scales up is found with that node") {
  const toy::graph g = toy::chain(12);
  const step tiny = [](int n, float x) { return n == 4 ? x * 1e-7F : n == 5 ? x * 1e7F : mild(n, x); };
  const step flushed = [&](int n, float x) { return n == 4 ? 0 : tiny(n, x); };
  CHECK(culprit::find(g, inputs(), elementwise(tiny), elementwise(flushed), {},
                      {.compare = culprit::rules::allclose{1e-3, 1e-6}})
            .names() == name_lists{{"n4", "n5"}});
  // The default rule has no such floor.
  CHECK(culprit::find(g, inputs(), elementwise(tiny), elementwise(flushed)).names() == name_lists{{"n4"}});
}

TEST_CASE("a quantized value that tips into the next step is rounding, and one that is far off is not") {
  using bytes = std::vector<std::int8_t>;
  const toy::graph g = toy::chain(3);
  const auto off_by = [](std::int8_t steps) {
    return culprit::per_node([steps](int n, culprit::arguments<bytes> in) {
      if (n == 2) in[0][7] = steps;
      return in[0];
    });
  };
  const std::vector<bytes> zeros{bytes(64)};
  CHECK(culprit::find(g, zeros, off_by(0), off_by(1)).verdict == verdict::drift);
  CHECK(culprit::find(g, zeros, off_by(0), off_by(9)).names() == name_lists{{"n2"}});
}

TEST_CASE("a fusion that only rounds differently is not blamed for what a later node makes of it") {
  const toy::graph g = toy::chain(40);
  const step stairs = [](int n, float x) { return n == 22 ? std::floor(x) : x; };
  const auto candidate = [&](const toy::region& r, culprit::arguments<floats> in) {
    const bool fused = std::ranges::count(r.ops(), 20) > 0 && std::ranges::count(r.outputs(), 20) == 0;
    return elementwise([&](int n, float x) { return fused && n == 21 ? std::nextafter(x, 0.0F) : stairs(n, x); })(r,
                                                                                                                  in);
  };
  const auto report = culprit::find(g, std::vector<floats>{{1, 2, 3}}, elementwise(stairs), candidate);
  CHECK(report.culprits.empty());
  CHECK(report.verdict == verdict::drift);
}

TEST_CASE("a long way from such a fusion to that node is not proved op by op") {
  const toy::graph g = toy::chain(120);
  const step stairs = [](int n, float x) { return n == 110 ? std::floor(x) : x; };
  const auto candidate = [&](const toy::region& r, culprit::arguments<floats> in) {
    const bool fused = std::ranges::count(r.ops(), 20) > 0 && std::ranges::count(r.outputs(), 20) == 0;
    const step rounded = [&](int n, float x) { return fused && n == 21 ? std::nextafter(x, 0.0F) : stairs(n, x); };
    return elementwise(rounded)(r, in);
  };
  const auto report = culprit::find(g, std::vector<floats>{{1, 2, 3}}, elementwise(stairs), candidate);
  CHECK(report.verdict == verdict::drift);
  CHECK(report.probes < 90);
}
