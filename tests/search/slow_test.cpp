// The hunt for a slow op, on clocks that the tests make up.
#include <doctest/doctest.h>

#include <culprit/find_slow.hpp>

#include "support/random_graph.hpp"

namespace slow_test {

/// `excess` is how many times the reference's time the candidate takes in each op.
culprit::report judged(test::dice& random, const std::vector<double>& excess, double overhead) {
  const toy::graph g = toy::chain(static_cast<int>(excess.size()));
  culprit::report out = culprit::find(g, g.inputs(), toy::backend{}, toy::backend{});
  std::vector<culprit::region_ids> regions;
  for (const auto& part : culprit::split_by_ops(g).parts) regions.push_back(part.body.ids());
  regions.push_back(culprit::region(culprit::indexed_graph(g)).ids());
  const auto noisy = [&](double seconds) {
    return [&random, seconds] { return seconds * (1.1 + 0.1 * random.signed_unit()) + (random.one_in(5) ? 100 : 0); };
  };
  const auto compile = [&](std::size_t i) {
    const bool is_whole = i == excess.size();
    return culprit::detail::racers{
        noisy(is_whole ? static_cast<double>(i) : 1),
        noisy(overhead + (is_whole ? std::accumulate(excess.begin(), excess.end(), 0.0) : excess[i]))};
  };
  culprit::detail::judge_speed(out, regions, compile, 3, {});
  return out;
}

TEST_CASE("a slow op is named through noise and the cost of a call, and no other") {
  CHECK(test::holds([](test::dice& random) {
    std::vector<double> excess(static_cast<std::size_t>(random.between(8, 20)));
    for (double& one : excess) one = 1.4 + 0.4 * random.signed_unit();
    const double overhead = random.pick({0.0, 4.0});
    RC_ASSERT(judged(random, excess, overhead).verdict == culprit::verdict::clean);
    const int n = random.between(1, static_cast<int>(excess.size()));
    excess[static_cast<std::size_t>(n - 1)] = 5;
    const culprit::report report = judged(random, excess, overhead);
    RC_ASSERT(report.verdict == culprit::verdict::found &&
              report.names() == test::name_lists{{'n' + std::to_string(n)}});
    // No op stands out, and yet the graph is not quick enough.
    RC_ASSERT(judged(random, std::vector(excess.size(), 5.0), 0).verdict != culprit::verdict::clean);
  }));
}

TEST_CASE("wrong values come before speed, and a budget ends the timing") {
  const toy::graph g = toy::chain(5);
  const culprit::search::slow policy{3};
  CHECK(culprit::find(g, g.inputs(), toy::backend{}, toy::backend{{{{2}}}}, policy).culprits.at(0).failure ==
        culprit::status::mismatch);
  toy::backend counted;
  const auto report = culprit::find(g, g.inputs(), toy::backend{}, counted, policy,
                                    {.limits = {.cancelled = [&] { return counted.runs > 10; }}});
  CHECK((report.reason == culprit::reason::budget && report.policy == "slow"));
}

TEST_CASE("a timed region is compiled once, and each run gets the same inputs") {
  const toy::graph g = toy::chain(2);
  std::vector<toy::value> seen;
  int compiles = 0;
  const culprit::timed_region timed(culprit::region{culprit::indexed_graph(g)}, g.inputs(), [&](const toy::region&) {
    ++compiles;
    return [&](culprit::arguments<toy::value> in) { return seen.push_back(in[0]++), std::vector{in[0]}; };
  });
  CHECK(timed.seconds() + timed.seconds() >= 0);
  CHECK((compiles == 1 && seen == std::vector<toy::value>{1, 1, 1}));
}

}  // namespace slow_test
