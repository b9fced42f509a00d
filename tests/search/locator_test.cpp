// Each locator alone, on the kind of fault that it is for.
#include <doctest/doctest.h>

#include <culprit/pair/find_between.hpp>
#include <culprit/search/detail/locators.hpp>
#include <culprit/search/detail/search_context.hpp>

#include "support/random_graph.hpp"

namespace locator_test {

namespace detail = culprit::detail;
using detail::clue;

/// The numbers of the nodes in a locator's guess, which must be one that failed.
std::vector<int> guess_of(const auto& locator, clue kind, const toy::graph& g, const toy::fault& fault,
                          const std::string& message = {}) {
  const auto inputs = g.inputs();
  detail::prober_state state(culprit::make_problem(g, inputs, toy::backend{}, toy::backend{{fault}}));
  culprit::findings found;
  const detail::unit_list scope = state.runs.units().touched_by(state.runs.graph().ops());
  const detail::search_context context(state, scope, {}, found);
  const detail::symptom followed = context.mismatch.following(state.runs.probe_whole().main().symptom);
  const detail::unit suspect = state.runs.units().of(
      static_cast<culprit::node_id>(kind == clue::quiet_in_trace ? fault.nodes.front() : fault.nodes.back()));
  const auto guess = locator(detail::lead{kind, followed, context.replay, scope, suspect, message});
  RC_ASSERT(found.culprits.empty() && context.standings.suspects() == scope);
  if (!guess) return {};
  RC_ASSERT(guess->result().failed());
  std::vector<int> out;
  for (const culprit::node_id n : state.runs.units().ops(guess->units)) out.push_back(static_cast<int>(n));
  return out;
}

TEST_CASE("each locator's guess holds the fault that it is for") {
  CHECK(test::holds([](test::dice& random) {
    const toy::graph g = toy::chain(random.between(20, 120));
    const int n = random.between(2, g.size() - 1), far = random.between(1, n - 1);
    const auto by_cones = [](const detail::lead& given) { return locate_by_cones(given.followed, given.scope); };
    const toy::fault error{{n}, true}, fused{{n - 1, n}, false, true}, distant{{far, n}};
    RC_ASSERT(guess_of(detail::locate_by_message, clue::error, g, error, "in " + g[n].name) == error.nodes);
    RC_ASSERT(guess_of(detail::locate_by_message, clue::error, g, error, "in " + g[far].name).empty());
    RC_ASSERT(guess_of(detail::locate_error, clue::error, g, error) == error.nodes);
    RC_ASSERT(guess_of(by_cones, clue::error, g, error) == error.nodes);
    RC_ASSERT(std::ranges::includes(guess_of(detail::locate_hidden, clue::hidden, g, fused), fused.nodes));
    RC_ASSERT(
        std::ranges::includes(guess_of(detail::locate_partners, clue::wrong_in_trace, g, distant), distant.nodes));
    RC_ASSERT(
        std::ranges::includes(guess_of(detail::locate_amplified, clue::quiet_in_trace, g, distant), distant.nodes));
  }));
}

TEST_CASE("a lead that breaks the contract is refused") {
  const toy::graph g = toy::chain(9);
  CHECK_THROWS_AS(guess_of(detail::locate, clue::hidden, g, {{3}, true}), std::logic_error);
}

TEST_CASE("a problem's runners can be wrapped, and random ops stay on the reference") {
  const toy::graph g = toy::chain(9);
  const auto inputs = g.inputs();
  culprit::problem posed =
      culprit::make_problem(g, inputs, toy::backend{}, toy::backend{{{{3}}, {{6}}}}, {.random_ops = {6}});
  std::size_t runs = 0;
  posed.candidate = [&, inner = posed.candidate](const culprit::region_ids& ids, auto values) {
    return ++runs, inner(ids, values);
  };
  const culprit::report report = culprit::find(posed);
  CHECK(report.names() == test::name_lists{{"n3"}});
  CHECK(report.probes == runs);
  CHECK(report.warnings.at(0).ends_with("not checked: n6"));
  const toy::graph one = toy::chain(1);
  CHECK(culprit::find(one, inputs, toy::backend{}, toy::backend{}, {}, {.random_ops = {1}}).reason ==
        culprit::reason::nothing_compared);
}

/// A wrong node that turning off "b" cures. With a pass off, the first run of each choice meets an outage.
struct shaky_compiler {
  std::vector<std::string> off{};
  std::shared_ptr<std::set<std::vector<std::string>>> tried = std::make_shared<std::set<std::vector<std::string>>>();

  std::vector<toy::value> operator()(const toy::region& r, culprit::arguments<toy::value> in) const {
    if (!off.empty() && tried->insert(off).second) throw std::runtime_error("the device is busy");
    return (std::ranges::count(off, "b") > 0 ? toy::backend{} : toy::backend{{{{3}}}})(r, in);
  }
  static std::vector<std::string> passes() { return {"a", "b", "c"}; }
  [[nodiscard]] shaky_compiler without(const std::vector<std::string>& names) const { return {names, tried}; }
};

TEST_CASE("an outage hides neither a cure nor a match") {
  const toy::graph g = toy::chain(9);
  CHECK(culprit::find(g, g.inputs(), toy::backend{}, shaky_compiler{}).culprits.at(0).cure ==
        std::vector<std::string>{"b"});
  const auto matching = [&](std::size_t outage, std::optional<std::size_t> probes) {
    std::size_t runs = 0;
    const auto candidate = [&](const toy::region& r, culprit::arguments<toy::value> in) {
      if (++runs == outage) throw std::runtime_error("the device is busy");
      return toy::backend{{{{3}}}}(r, in);
    };
    const auto report =
        culprit::find_between(g, g, g.inputs(), toy::backend{}, candidate, {.limits = {.probes = probes}});
    CHECK(runs <= probes.value_or(SIZE_MAX));
    return report.matching.value();
  };
  CHECK(matching(1, {}).runs == matching(0, {}).runs + 1);
  CHECK(matching(0, 3).runs > 0);
}

}  // namespace locator_test
