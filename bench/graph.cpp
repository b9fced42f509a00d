// bench-graph: how the library's own time grows from 100,000 nodes to 1,000,000.
#include <cstdio>
#include <culprit/culprit.hpp>
#include <map>

#include "support/toy.hpp"
#include "timing.hpp"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace {

/// A chain with a skip connection every 8 ops, and a fusion group every 50.
toy::graph network(int size) {
  toy::graph g = toy::chain(size);
  for (int n = 8; n <= size; n += 8) g[n].inputs.push_back(n - 8);
  for (int n = 25; n < size; n += 50) g[n].is_tensor = false;
  return g;
}

std::map<std::string, double> measure(const toy::graph& g) {
  const std::vector<std::string> tags{"a", "b", "c", "d"};
  const auto tag_of = [&](int n) { return tags[static_cast<std::size_t>(n - 1) * tags.size() / g.nodes.size()]; };
  const int wrong = g.size() / 2 + 3;
  const auto search = [&] {
    const culprit::report report = culprit::find(g, g.inputs(), toy::backend{}, toy::backend{{{{wrong}}}});
    if (report.names() != std::vector<std::vector<std::string>>{{g[wrong].name}})
      throw culprit::error("the search went wrong");
  };
  return {
      {"indexing", bench::seconds([&] { bench::keep(culprit::indexed_graph(g)); })},
      {"fusion groups", bench::seconds([&] { bench::keep(culprit::fusion_groups(g)); })},
      {"splitting", bench::seconds([&] { bench::keep(culprit::split_by_tags(g, tags, tag_of)); })},
      {"partition", bench::seconds([&] { bench::keep(culprit::partition(g, [](int n) { return n % 100 < 90; }, 4)); })},
      {"search", bench::seconds(search)}};
}

}  // namespace

int main() try {
#ifdef __GLIBC__
  // By default only the larger graph's arrays would be fetched afresh from the kernel in each round.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, INT32_MAX);
#endif
  const toy::graph small = network(100'000);
  const toy::graph large = network(1'000'000);
  std::map<std::string, std::vector<double>> small_times, large_times;
  for (int round = 0; round < 5; ++round) {
    for (const auto& [task, seconds] : measure(small)) small_times[task].push_back(seconds);
    for (const auto& [task, seconds] : measure(large)) large_times[task].push_back(seconds);
  }
  std::printf("%-14s %12s %12s %6s\n", "", "100,000", "1,000,000", "ratio");
  for (const auto& [task, times] : small_times) {
    const double before = bench::median(times);
    const double after = bench::median(large_times[task]);
    std::printf("%-14s %9.1f ms %9.1f ms %6.1f\n", task.c_str(), 1e3 * before, 1e3 * after, after / before);
  }
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "bench-graph: %s\n", failure.what());
  return 2;
}
