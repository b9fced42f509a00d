#include "two_models.hpp"

#include <culprit/backend/run.hpp>

#include "hunting.hpp"
#include "repair/float_views.hpp"
#include "repair/harm.hpp"

namespace tool {
namespace {

using culprit::side;

/// With two models, an op that has no kernel is the converter's fault.
batch_backend blaming_missing_kernels(const batch_backend& runtime) {
  return [runtime](const culprit::region<model>& r, culprit::arguments<batch> inputs) {
    try {
      return runtime.run(r, inputs);
    } catch (const culprit::unsupported& refusal) {
      if (std::string_view(refusal.what()).find("Could not find an implementation") == std::string_view::npos) throw;
      throw culprit::backend_error(refusal.what());
    }
  };
}

/// Both models run on the reference for this, since the candidate may be slow or wrong. So these runs are no probes.
void match(model_pair& pair, const subject& hunted, double rounding) {
  for (std::size_t i = 0; i < hunted.inputs.values.size(); ++i) {
    culprit::value_match& input = pair.pieces.matches[i];
    if (input.value.second == culprit::no_value) continue;
    for (const value& sample : hunted.inputs.values[i].each)
      input.type.second =
          culprit::onnx::input_type(pair.second.graph(), pair.second.handle(input.value.second), sample);
  }
  culprit::budget limits = hunted.request.budget();
  limits.probes.reset();
  pair.match(hunted.inputs.values, hunted.reference, hunted.reference,
             {.limits = limits, .rounding = rounding, .conversions = {"QuantizeLinear", "DequantizeLinear", "Cast"}});
}

/// Narrow weights count only where the two sides may have rounded them differently. A piece whose ends were matched
/// within the second model's rounding can be no more exact than that.
std::vector<precision> precisions_of_pieces(const model_pair& pair, const culprit::indexed_graph<pairing>& whole,
                                            const value_rules& rules) {
  const std::vector<precision> own = rules.own_precisions(pair.first);
  const culprit::by_side<std::vector<precision>> at{narrowest_at(pair.first), narrowest_at(pair.second)};
  const precision coarsest = own.empty() ? precision::full : std::ranges::max(own);
  std::vector<precision> out(whole.index().node_count());
  for (const culprit::node_id n : whole.index().ops()) {
    const auto lowest_in = [&](const std::vector<precision>& by_node, side s) {
      precision lowest = precision::full;
      for (const culprit::node_id op : pair.pieces.pieces[whole.handle(n)].ops[s])
        lowest = std::max(lowest, by_node[to_index(op)]);
      return lowest;
    };
    const precision before = lowest_in(at.first, side::reference), after = lowest_in(at.second, side::candidate);
    out[to_index(n)] = before != after || after <= coarsest ? std::max(before, after) : lowest_in(own, side::reference);
    const pairing::piece& piece = pair.pieces.pieces[whole.handle(n)];
    const auto is_sure = [&](std::uint32_t match) { return pair.pieces.matches[match].is_sure; };
    if (!std::ranges::all_of(piece.inputs, is_sure) || !std::ranges::all_of(piece.outputs, is_sure))
      out[to_index(n)] = std::max(out[to_index(n)], rules.of_second());
  }
  return out;
}

std::vector<culprit::node_id> random_pieces(const model_pair& pair, const culprit::indexed_graph<pairing>& whole) {
  const culprit::by_side<std::vector<culprit::node_id>> random{random_nodes(pair.first), random_nodes(pair.second)};
  std::vector<culprit::node_id> out;
  for (const culprit::node_id n : whole.index().ops()) {
    const auto draws_on = [&](side s) {
      return std::ranges::any_of(pair.pieces.pieces[whole.handle(n)].ops[s],
                                 [&](culprit::node_id op) { return std::ranges::binary_search(random[s], op); });
    };
    if (std::ranges::all_of(culprit::both_sides, draws_on)) out.push_back(n);
  }
  return out;
}

}  // namespace

batch as_in_second(batch all, const culprit::value_match& match) {
  for (value& sample : all.each) {
    auto* dense = std::get_if<culprit::buffer>(&sample);
    if (dense != nullptr && match.type.second && dense->type() != match.type.second)
      *dense = culprit::convert(*dense, *match.type.second);
  }
  return all;
}

std::map<std::string, precision> narrowed_outputs(const model_pair& pair) {
  const std::vector<precision> before = narrowest_behind(pair.first), after = narrowest_behind(pair.second);
  std::map<std::string, precision> out;
  for (const auto& output : std::span(pair.pieces.matches).last(pair.pieces.output_count)) {
    const precision now = after[to_index(output.value.second)];
    if (now > before[to_index(output.value.first)]) out[pair.first.handle(output.value.first)] = now;
  }
  return out;
}

void hunt_between(inquiry& asked, const subject& hunted) {
  const find_request& request = asked.request;
  const value_rules& rules = asked.rules;
  model_pair& pair = *asked.pair;
  const double rounding = rules.rounding_at(rules.is_quantized_pair() ? precision::byte : rules.of_outputs());
  match(pair, hunted, rounding);
  const auto& whole = asked.pieces.emplace(pair.pieces);
  const batch_backend candidate =
      request.candidate == request.reference ? blaming_missing_kernels(hunted.candidate) : hunted.candidate;
  asked.precisions = precisions_of_pieces(pair, whole, rules);
  asked.own = hunt_in(quarry<pairing>{whole, pair.reference(hunted.reference), pair.candidate(candidate),
                                      asked.precisions, random_pieces(pair, whole)},
                      hunted);
  estimate_harm(asked);
  if (rounding > 0 && !asked.own && asked.own.stopped.empty() && !request.only_checks) measure_harm(asked, hunted);

  asked.told = pair.in_first_graph(asked.own);
  for (culprit::finding& found : asked.told.culprits)
    std::erase_if(found.counterpart, [&](culprit::node_id n) { return is_float_view(pair.second.index().name(n)); });
}

std::vector<batch> run_as_second(const model_pair& pair, const model& changed, const std::vector<batch>& given,
                                 const batch_backend& runtime) {
  const auto ends = std::span(pair.pieces.matches);
  std::map<std::string, batch> by_name;
  for (std::size_t i = 0; i < pair.pieces.input_count; ++i) {
    const bool is_dropped = ends[i].value.second == culprit::no_value;
    by_name[is_dropped ? pair.first.handle(ends[i].value.first) : pair.second.handle(ends[i].value.second)] =
        as_in_second(given[i], ends[i]);
  }
  std::vector<batch> inputs, out;
  for (const auto* input : changed.inputs()) inputs.push_back(by_name.at(input->name()));
  const std::vector<batch> results = culprit::run(changed, inputs, runtime);
  const auto returned = pair.second.index().outputs();
  for (const auto& output : ends.subspan(pair.pieces.input_count, pair.pieces.output_count))
    out.push_back(
        results.at(static_cast<std::size_t>(std::ranges::find(returned, output.value.second) - returned.begin())));
  return out;
}

}  // namespace tool
