#pragma once

#include <culprit/pair/pairing.hpp>

namespace culprit::detail {

/// For each of `wanted`, its place among `offered`: by name, and for the rest by order if as many are left of both.
inline std::vector<std::size_t> places_among(const graph_index& own, std::span<const value_id> wanted,
                                             const graph_index& other, std::span<const value_id> offered,
                                             const std::string& refusal) {
  std::vector<std::size_t> out, unnamed, left(offered.size());
  std::iota(left.begin(), left.end(), 0U);
  for (const value_id v : wanted) {
    const std::string name = own.name(v);
    const auto same = std::ranges::find_if(
        left, [&](std::size_t i) { return !name.starts_with('#') && other.name(offered[i]) == name; });
    if (same == left.end()) unnamed.push_back(out.size());
    out.push_back(same == left.end() ? 0 : *same);
    if (same != left.end()) left.erase(same);
  }
  if (!unnamed.empty() && unnamed.size() != left.size())
    throw bad_input(refusal + quote(own.name(wanted[unnamed.front()])) +
                    "; expected a graph and what a tool made of it");
  for (std::size_t i = 0; i < unnamed.size(); ++i) out[unnamed[i]] = left[i];
  return out;
}

/// Matches the inputs and the outputs. The second graph may drop inputs, and add outputs.
inline pairing pair_ends(const by_side<std::shared_ptr<const graph_index>>& graphs) {
  const graph_index &first = *graphs.first, &second = *graphs.second;
  pairing out{graphs, {}, first.inputs().size(), first.outputs().size()};
  for (const value_id v : first.inputs()) out.matches.push_back({{v, no_value}});
  const auto inputs =
      places_among(second, second.inputs(), first, first.inputs(), "the first graph has nothing for the input ");
  for (std::size_t i = 0; i < inputs.size(); ++i) out.matches[inputs[i]].value.second = second.inputs()[i];
  const auto outputs =
      places_among(first, first.outputs(), second, second.outputs(), "the second graph has nothing for the output ");
  for (std::size_t i = 0; i < outputs.size(); ++i)
    out.matches.push_back({{first.outputs()[i], second.outputs()[outputs[i]]}});
  return out;
}

}  // namespace culprit::detail
