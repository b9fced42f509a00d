#include "judge.hpp"

namespace gguf_tool {
namespace {

culprit::comparison within(double most, const value& expected, const value& actual) {
  return culprit::compare(culprit::view_of(expected), culprit::view_of(actual), culprit::rules::nmse{most, true, true});
}

/// Against what varies in the value, where an offset makes that the larger figure.
double noise_of(const value& expected, const value& actual) {
  const double plain = within(0, expected, actual).nmse;
  const double of_signal = within(plain * 1.01, expected, actual).signal_error;
  return std::max(plain, of_signal * of_signal);
}

/// The results of the file's ops, by their numbers in it.
std::unordered_map<std::size_t, value> results_of(const saved_graph& saved, const backend& reference) {
  std::unordered_map<node, std::size_t> numbers;
  for (std::size_t i = 0; i < saved.tensors.size(); ++i) numbers[saved.tensors[i]] = i;
  const culprit::indexed_graph whole(saved.graph());
  const culprit::graph_index& index = whole.index();
  std::vector<culprit::value_id> exposed;
  for (const culprit::node_id n : index.ops())
    std::ranges::copy_if(index.outputs(n), std::back_inserter(exposed),
                         [&](auto v) { return numbers.contains(whole.handle(v)); });
  const culprit::region traced(whole, {index.ops().begin(), index.ops().end()}, exposed);
  const std::vector<value> results = reference.run(traced, {});
  std::unordered_map<std::size_t, value> out;
  for (std::size_t i = 0; i < results.size(); ++i) out.emplace(numbers[traced.outputs()[i]], results[i]);
  return out;
}

/// The CPU's NMSE against the float run. Of tensors that share a name, the largest counts.
std::unordered_map<std::string, double> rounding_in(const saved_graph& saved, const backend& reference) {
  const auto exact = results_of(saved_graph(saved.folder, true), cpu());
  std::unordered_map<std::string, double> out;
  for (const auto& [number, plain] : results_of(saved, reference)) {
    double& known = out[saved.tensors[number]->name];
    // A larger error would excuse garbage.
    known = std::max(known, std::min(noise_of(exact.at(number), plain), 0.01));
  }
  return out;
}

}  // namespace

culprit::comparator<value> fair_judge(const saved_graph& saved, const backend& reference, double threshold,
                                      double* most_excused) {
  const auto rounding = std::make_shared<std::optional<std::unordered_map<std::string, double>>>();
  return [=, &saved](const value& expected, const value& actual, const std::string& name) {
    culprit::comparison figures = within(threshold, expected, actual);
    if (figures.passed || figures.nmse > threshold + 9 * 0.01 || figures.nonfinite_mismatches > 0) return figures;
    if (!*rounding) *rounding = rounding_in(saved, reference);
    figures = within(threshold + 9 * (**rounding)[name], expected, actual);
    if (figures.passed && most_excused != nullptr) *most_excused = std::max(*most_excused, figures.nmse);
    return figures;
  };
}

}  // namespace gguf_tool
