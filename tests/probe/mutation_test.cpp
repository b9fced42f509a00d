#include <doctest/doctest.h>

#include <culprit/culprit.hpp>

#include "support/in_place_traits.hpp"
#include "support/random.hpp"

// A framework whose values share memory, with views and ops that work in place.
namespace mutation_test {

struct cell {
  std::shared_ptr<std::int64_t> memory;
};

enum class action : std::uint8_t { input, constant, add, view, add_in_place };

struct node {
  action does;
  std::vector<int> inputs{};
};

struct graph {
  std::vector<node> nodes;
  std::vector<int> outputs;
  cell weight{std::make_shared<std::int64_t>(5)};
  const node& operator[](int n) const { return nodes[static_cast<std::size_t>(n)]; }
};

}  // namespace mutation_test

template <>
struct culprit::tensor_traits<mutation_test::cell> {
  static tensor_view view(const mutation_test::cell& t) { return view_of(*t.memory); }
  static mutation_test::cell clone(const mutation_test::cell& t) { return {std::make_shared<std::int64_t>(*t.memory)}; }
};

template <>
struct culprit::graph_traits<mutation_test::graph>
    : test::in_place_traits<mutation_test::graph, mutation_test::action> {};

namespace mutation_test {

cell evaluate(const graph& g, int n, culprit::arguments<cell> in, int sabotaged) {
  if (g[n].does == action::constant) return g.weight;
  if (g[n].does == action::view) return in[0];
  const std::int64_t sum = *in[0].memory + *in[1].memory + n + (n == sabotaged ? 1 : 0);
  if (g[n].does == action::add) return {std::make_shared<std::int64_t>(sum)};
  *in[0].memory = sum;
  return in[0];
}

auto backend(int sabotaged = -1) {
  return culprit::per_node(
      [=](const graph& g, int n, culprit::arguments<cell> in) { return evaluate(g, n, in, sabotaged); });
}

/// The oracle: every op in turn, on one shared memory.
std::vector<cell> run_plainly(const graph& g, int sabotaged = -1) {
  std::vector<cell> values{{std::make_shared<std::int64_t>(3)}, {std::make_shared<std::int64_t>(5)}}, outputs;
  for (int n = 2; n < static_cast<int>(g.nodes.size()); ++n) {
    std::vector<cell*> operands;
    for (const int input : g[n].inputs) operands.push_back(&values[static_cast<std::size_t>(input)]);
    cell result = evaluate(g, n, culprit::arguments<cell>(operands), sabotaged);
    values.push_back(std::move(result));
  }
  for (const int output : g.outputs) outputs.push_back(values[static_cast<std::size_t>(output)]);
  return outputs;
}

TEST_CASE("views and writes in place survive any cut, and the wrong op is the one that is blamed") {
  CHECK(test::holds([](test::dice& random) {
    graph g{{{action::input}, {action::constant}}, {}};
    const int size = random.between(4, 24);
    for (int n = 2; n < size; ++n) {
      const action does = random.pick({action::add, action::add, action::add, action::view, action::add_in_place});
      g.nodes.push_back({does, {random.between(std::max(0, n - 4), n - 1)}});
      if (does != action::view) g.nodes.back().inputs.push_back(random.between(std::max(0, n - 4), n - 1));
      if (n == size - 1 || random.one_in(6)) g.outputs.push_back(n);
    }
    const std::vector<cell> inputs{{std::make_shared<std::int64_t>(3)}}, expected = run_plainly(g);
    RC_ASSERT(culprit::compare(expected, culprit::run(g, inputs, backend())).passed);

    const int sabotaged = random.between(2, size - 1);
    const culprit::report report = culprit::find(g, inputs, backend(), backend(sabotaged));
    RC_ASSERT(*inputs[0].memory == 3 && *g.weight.memory == 5);
    if (culprit::compare(expected, run_plainly(g, sabotaged))) {
      RC_ASSERT(report.verdict == culprit::verdict::clean);
      return;
    }
    RC_ASSERT(report.verdict == culprit::verdict::found);
    RC_ASSERT(report.culprits.size() == 1U);
    const std::vector<culprit::node_id>& named = report.culprits[0].nodes;
    RC_ASSERT(std::ranges::count(named, static_cast<culprit::node_id>(sabotaged)) == 1);
    // Memory that is seen only at the end, or that belongs to a constant, cannot tell a group's members apart.
    const auto hides_a_write = [&](int n) {
      const auto writes_to_it = [&](culprit::node_id op) {
        return !report.graph->overwrites(op).empty() && report.graph->storage(report.graph->overwrites(op)[0]) ==
                                                            report.graph->storage(static_cast<culprit::value_id>(n));
      };
      return std::ranges::any_of(named, writes_to_it);
    };
    RC_ASSERT(named.size() == 1 || hides_a_write(1) || std::ranges::any_of(g.outputs, hides_a_write));

    std::map<std::string, culprit::any_backend<graph, cell>> backends;
    for (const auto& part : report.plan.parts)
      backends.emplace(part.tag, backend(part.backend == culprit::side::candidate ? sabotaged : -1));
    RC_ASSERT(
        culprit::compare(expected, culprit::run(culprit::split_by_tags(g, report.plan), inputs, backends)).passed);
  }));
}

TEST_CASE("a backend that overwrites an input that no op writes to is reported for it") {
  const graph g{{{action::input},
                 {action::constant},
                 {action::add, {0, 1}},
                 {action::add, {0, 1}},
                 {action::add_in_place, {2, 3}}},
                {4}};
  const auto reusing = [](const culprit::region<graph>& r, culprit::arguments<cell> in) {
    std::vector<cell> results = backend()(r, in);
    if (std::ranges::count(r.ops(), 3) > 0) *in[0].memory = 0;
    return results;
  };
  const std::vector<cell> inputs{{std::make_shared<std::int64_t>(3)}};
  const culprit::report report = culprit::find(g, inputs, backend(), reusing);
  CHECK(report.names() == std::vector<std::vector<std::string>>{{"#3"}});
  CHECK(report.culprits.at(0).evidence.message == "the backend overwrote its input '#0', which no op here writes to");
}

TEST_CASE("a reader is not blamed for a write that its writer lost") {
  const graph g{{{action::input},
                 {action::constant},
                 {action::add, {0, 1}},
                 {action::add_in_place, {2, 0}},
                 {action::add, {2, 0}}},
                {4}};
  const auto out_of_place = culprit::per_node([](const graph& whole, int n, culprit::arguments<cell> in) {
    return n == 3 ? cell{std::make_shared<std::int64_t>(*in[0].memory + *in[1].memory + n)}
                  : evaluate(whole, n, in, -1);
  });
  const std::vector<cell> inputs{{std::make_shared<std::int64_t>(3)}};
  CHECK(culprit::find(g, inputs, backend(), out_of_place).names() ==
        std::vector<std::vector<std::string>>{{"#3", "#4"}});
}

}  // namespace mutation_test
