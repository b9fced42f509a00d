#include "judge.hpp"

namespace gguf_tool {
namespace {

culprit::comparison within(double most, const value& expected, const value& actual) {
  return culprit::compare(culprit::view_of(expected), culprit::view_of(actual), culprit::rules::nmse{most, true});
}

/// The results of these tensors, by their numbers in the file.
std::vector<value> results_of(const saved_graph& saved, const std::vector<std::size_t>& numbers) {
  const culprit::indexed_graph whole(saved.graph());
  std::unordered_map<node, culprit::value_id> ids;
  for (const culprit::node_id n : whole.index().ops()) ids[whole.handle(n)] = whole.index().outputs(n).front();
  culprit::region_ids region = culprit::detail::whole_region(whole.index());
  region.outputs.clear();
  for (const std::size_t number : numbers) region.outputs.push_back(ids.at(saved.tensors[number]));
  return cpu().run(culprit::region(whole, region), {});
}

/// The CPU's NMSE against the float run. Of tensors that share a name, the largest counts.
std::unordered_map<std::string, double> rounding_in(const saved_graph& saved) {
  std::vector<std::size_t> numbers;
  for (std::size_t i = 0; i < saved.tensors.size(); ++i) {
    if (saved.tensors[i]->op != GGML_OP_NONE) numbers.push_back(i);
  }
  const std::vector<value> plain = results_of(saved, numbers),
                           exact = results_of(saved_graph(saved.folder, true), numbers);
  std::unordered_map<std::string, double> out;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    double& known = out[saved.tensors[numbers[i]]->name];
    // More than this is no rounding, and must excuse nothing.
    known = std::max(known, std::min(within(0, exact[i], plain[i]).nmse, 0.01));
  }
  return out;
}

}  // namespace

culprit::comparator<value> fair_judge(const saved_graph& saved, double threshold) {
  const auto rounding = std::make_shared<std::optional<std::unordered_map<std::string, double>>>();
  return [&saved, threshold, rounding](const value& expected, const value& actual, const std::string& name) {
    culprit::comparison figures = within(threshold, expected, actual);
    if (figures.passed || figures.nmse > threshold + 9 * 0.01 || figures.nonfinite_mismatches > 0) return figures;
    if (!*rounding) *rounding = rounding_in(saved);
    return within(threshold + 9 * (**rounding)[name], expected, actual);
  };
}

}  // namespace gguf_tool
