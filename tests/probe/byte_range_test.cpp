#include <doctest/doctest.h>

#include <culprit/culprit.hpp>

#include "support/in_place_traits.hpp"
#include "support/random.hpp"

// A framework whose views are stretches of a longer row.
namespace byte_range_test {

struct stretch {
  std::shared_ptr<std::vector<std::int64_t>> memory;
  std::span<std::int64_t> cells = *memory;
};

stretch row_of(std::vector<std::int64_t> cells) {
  return {std::make_shared<std::vector<std::int64_t>>(std::move(cells))};
}

enum class action : std::uint8_t { input, constant, sum, view, add_in_place };

struct node {
  action does;
  std::vector<int> inputs{};
  std::size_t begin = 0, end = 4;  // in the row that it lies in
};

struct graph {
  std::vector<node> nodes{{action::input}, {action::constant}};
  std::vector<int> outputs;

  const node& operator[](int n) const { return nodes[static_cast<std::size_t>(n)]; }
  int add(node made) {
    nodes.push_back(std::move(made));
    return static_cast<int>(nodes.size()) - 1;
  }
};

}  // namespace byte_range_test

template <>
struct culprit::tensor_traits<byte_range_test::stretch> {
  using stretch = byte_range_test::stretch;
  static tensor_view view(const stretch& t) { return view_of(t.cells); }
  static stretch clone(const stretch& t) { return byte_range_test::row_of({t.cells.begin(), t.cells.end()}); }
};

template <>
struct culprit::graph_traits<byte_range_test::graph>
    : test::in_place_traits<byte_range_test::graph, byte_range_test::action> {
  static auto byte_range(const byte_range_test::graph& g, int n) { return std::pair(8 * g[n].begin, 8 * g[n].end); }
};

namespace byte_range_test {

stretch evaluate(const graph& g, int n, culprit::arguments<stretch> in, int sabotaged) {
  if (g[n].does == action::constant) return row_of({5, 6, 7, 8});
  if (g[n].does == action::view)
    return {in[0].memory, in[0].cells.subspan(g[n].begin - g[g[n].inputs[0]].begin, g[n].end - g[n].begin)};
  const std::int64_t sum =
      std::accumulate(in[1].cells.begin(), in[1].cells.end(), std::int64_t{n == sabotaged ? 1 : 0});
  if (g[n].does == action::sum) return row_of({sum + in[0].cells.front(), sum + in[0].cells.back(), sum, n});
  for (std::int64_t& cell : in[0].cells) cell += sum;
  return in[0];
}

auto backend(int sabotaged = -1) {
  return culprit::per_node(
      [=](const graph& g, int n, culprit::arguments<stretch> in) { return evaluate(g, n, in, sabotaged); });
}

/// The oracle: every op in turn, on one shared memory.
std::vector<stretch> run_plainly(const graph& g, int sabotaged = -1) {
  std::vector<stretch> values{row_of({1, 2, 3, 4})}, outputs;
  for (int n = 1; n < static_cast<int>(g.nodes.size()); ++n) {
    std::vector<stretch*> operands;
    for (const int input : g[n].inputs) operands.push_back(&values[static_cast<std::size_t>(input)]);
    stretch result = evaluate(g, n, culprit::arguments<stretch>(operands), sabotaged);
    values.push_back(std::move(result));
  }
  for (const int output : g.outputs) outputs.push_back(values[static_cast<std::size_t>(output)]);
  return outputs;
}

graph random_slices(test::dice& random) {
  graph g;
  for (int n = 2, size = random.between(4, 20); n < size; ++n) {
    const int first = random.one_in(2) ? random.below(std::min(n, 3)) : random.between(std::max(0, n - 3), n - 1);
    node made{random.pick({action::sum, action::view, action::view, action::add_in_place}), {first}};
    if (made.does != action::sum) std::tie(made.begin, made.end) = std::pair(g[first].begin, g[first].end);
    if (made.does == action::view) {
      made.begin += random.bits() % (made.end - made.begin);
      made.end = made.begin + 1 + random.bits() % (made.end - made.begin);
    } else {
      made.inputs.push_back(random.between(std::max(0, n - 3), n - 1));
    }
    g.add(made);
    if (n == size - 1 || random.one_in(6)) g.outputs.push_back(n);
  }
  return g;
}

TEST_CASE("writes to stretches of one row survive the finest cut, and the wrong op is named") {
  CHECK(test::holds([](test::dice& random) {
    const graph g = random_slices(random);
    const std::vector<stretch> inputs{row_of({1, 2, 3, 4})}, expected = run_plainly(g);
    const culprit::indexed_graph indexed(g);
    const culprit::detail::unit_graph units(indexed.index());
    std::vector<std::string> tags;
    std::map<std::string, culprit::any_backend<graph, stretch>> backends;
    for (std::size_t u = 0; u < units.size(); ++u) backends.emplace(tags.emplace_back(std::to_string(u)), backend());
    const auto apart =
        culprit::split_by_tags(g, tags, [&](int n) { return tags[units.of(static_cast<culprit::node_id>(n))]; });
    RC_ASSERT(culprit::compare(expected, culprit::run(apart, inputs, backends)).passed);

    const int sabotaged = random.between(2, static_cast<int>(g.nodes.size()) - 1);
    const culprit::report report = culprit::find(g, inputs, backend(), backend(sabotaged));
    RC_ASSERT(static_cast<bool>(report) == culprit::compare(expected, run_plainly(g, sabotaged)).passed);
    if (report) return;
    RC_ASSERT(report.verdict == culprit::verdict::found && report.culprits.size() == 1U);
    RC_ASSERT(std::ranges::count(report.culprits[0].nodes, static_cast<culprit::node_id>(sabotaged)) == 1);
  }));
}

TEST_CASE("layers that each have a stretch of one cache stay apart") {
  graph g;
  std::vector<int> writers;
  int hidden = 0;
  for (std::size_t layer = 0; layer < 4; ++layer) {
    const node slot{action::view, {1}, layer, layer + 1};
    writers.push_back(g.add({action::add_in_place, {g.add(slot), hidden}, layer, layer + 1}));
    hidden = g.add({action::sum, {hidden, g.add(slot)}});
  }
  g.outputs = {hidden};
  const culprit::report report = culprit::find(g, std::vector{row_of({1, 2, 3, 4})}, backend(), backend(writers[2]));
  CHECK(report.names() == std::vector<std::vector<std::string>>{{'#' + std::to_string(writers[2])}});
  CHECK(report.plan.ops_on(culprit::side::reference).size() == 3);  // the write, and its layer's two views
}

}  // namespace byte_range_test
