#include "step_check.hpp"

#include <culprit/judge/trial.hpp>

namespace gguf_tool {

step_check::step_check(const device_launcher& devices, const request& asked, const saved_graph& saved,
                       rounding_book& rounding, effort& spent)
    : devices_(devices), asked_(asked), rounding_(rounding), spent_(spent) {
  screened = screen(devices, asked, saved, *scratch_, spent);
  result = screened.first_failure;
  result.wrong.clear();  // they are of the other graph
  result.region = nullptr;
  if (result.failed() || screened.checked == 0) return;
  const saved_graph& graph = *screened.isolated;
  const graph_region whole(graph.indexed());
  std::vector<value> expected;
  for (const node t : whole.outputs())
    expected.push_back(
        screened.results.at(static_cast<std::size_t>(std::ranges::find(graph.ops, t) - graph.ops.begin())));
  screened.results.clear();
  spent.count_probe(graph.ops.size());
  result = culprit::try_region(whole, {}, expected, devices.start(asked, graph, run_style::whole), judge()).result;
  spent.check_time();
}

culprit::comparator<value> step_check::judge() const {
  std::unordered_map<node, double> limits;
  for (const auto& [position, limit] : screened.limits) limits[screened.isolated->ops[position]] = limit;
  return [limits, this](const value& expected, const value& actual, const std::string& name) {
    return limits.contains(expected.origin())
               ? within_own(limits.at(expected.origin()), asked_.threshold, expected, actual)
               : rounding_.judge(*screened.isolated, expected, actual, name);
  };
}

culprit::report step_check::search() const {
  double least = asked_.threshold;
  for (const auto& [position, limit] : screened.limits) least = std::min(least, limit);
  // The search blames from 16 times the rounding, which must not be beyond what the rule allows.
  const double rounding = std::min(0x1p-9, std::sqrt(least) / 16);
  const run_style style = screened.needs_guards ? run_style::guarded : run_style::whole;
  return spent_.search(screened.isolated->graph(), cpu(), devices_.start(asked_, *screened.isolated, style), judge(),
                       rounding);
}

}  // namespace gguf_tool
