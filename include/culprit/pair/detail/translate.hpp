#pragma once

#include <culprit/pair/pairing.hpp>
#include <culprit/search/report.hpp>

namespace culprit::detail {

/// Rewrites a report on pieces in the terms of the first graph.
class report_translator {
 public:
  using attribute_source = std::function<std::string(node_id)>;

  report_translator(const indexed_graph<pairing>& whole, attribute_source attributes)
      : whole_(whole), pair_(whole.graph()), attributes_(std::move(attributes)) {}

  report operator()(report r) {
    const std::vector<node_id> cleared = ops_of_sound_pieces(r);
    for (std::size_t i = 0; i < r.culprits.size(); ++i) {
      finding& found = r.culprits[i];
      found.counterpart = pair_.ops_of(whole_.handles(found.nodes), side::candidate);
      translate(found.nodes);
      const auto is_cleared = [&](node_id n) { return ranges::binary_search(cleared, n); };
      if (!ranges::all_of(found.nodes, is_cleared)) std::erase_if(found.nodes, is_cleared);
      translate(found.evidence);
      translate(found.victims);
      translate(found.untested);
      for (proof_run& run : found.proof) translate(run.region);
      if (i >= r.summaries.size()) continue;
      r.summaries[i].attributes.clear();
      for (const node_id n : found.nodes) r.summaries[i].attributes.push_back(attributes_ ? attributes_(n) : "");
    }
    for (doubt& suspect : r.doubts) {
      translate(suspect.nodes);
      translate(suspect.evidence);
    }
    for (auto* sources : {&r.harmless, &r.drift}) {
      for (error_source& source : *sources) source.node = pair_.head_of(whole_.handle(source.node));
    }
    if (r.amplifier) r.amplifier->node = pair_.head_of(whole_.handle(r.amplifier->node));
    for (traced_error& point : r.error_path) point.node = pair_.head_of(whole_.handle(point.node));
    std::erase_if(r.error_path,
                  [&](const traced_error& point) { return pair_.graph.first->kind(point.node) != node_kind::op; });
    sort_by(r.error_path, [](const traced_error& point) { return to_index(point.node); });
    for (outcome& other : r.other_failures) translate(other);
    for (auto* result : {&r.whole, &r.healed, &r.smallest_failing}) {
      if (*result) translate(**result);
    }
    for (step& s : r.steps) translate(s.result);
    translate(r.plan);
    translate(r.unsupported);
    r.graph = pair_.graph.first;
    r.matching = summary();
    return r;
  }

 private:
  /// An op without a match, such as one of a mask that the second graph has folded, lies in every piece that needs it.
  /// It is no culprit if one of those is right.
  [[nodiscard]] std::vector<node_id> ops_of_sound_pieces(const report& r) const {
    if (r.verdict != verdict::found) return {};
    std::vector<node_id> differing = r.plan.ops_on(side::reference), sound;
    for (const error_source& source : r.harmless) differing.push_back(source.node);
    sort_unique(differing);
    std::ranges::set_difference(whole_.index().ops(), differing, std::back_inserter(sound));
    return pair_.ops_of(whole_.handles(sound), side::reference);
  }

  void translate(std::vector<node_id>& pieces) const {
    const std::vector<std::uint32_t> numbers = whole_.handles(pieces);
    pieces = pair_.ops_of(numbers, side::reference);
    // The first graph only returns an input or a constant.
    if (pieces.empty() && !numbers.empty()) pieces = {pair_.head_of(numbers.front())};
  }

  void translate(std::vector<value_id>& matches) const {
    for (value_id& v : matches) v = pair_.matches[whole_.handle(v)].value.first;
  }

  void translate(std::shared_ptr<const region_ids>& region) {
    if (!region) return;
    auto& known = regions_[region];
    if (!known) {
      region_ids ids = *region;
      translate(ids.ops);
      translate(ids.outputs);
      known = std::make_shared<const region_ids>(cut(*pair_.graph.first, std::move(ids.ops), std::move(ids.outputs)));
    }
    region = known;
  }

  void translate(outcome& result) {
    translate(result.region);
    translate(result.wrong);
  }

  /// An op that several pieces need goes with the first.
  void translate(fallback_plan& plan) const {
    std::unordered_set<node_id> placed;
    for (auto& part : plan.parts) {
      part.ops = pair_.ops_of(whole_.handles(part.ops), side::reference);
      std::erase_if(part.ops, [&](node_id n) { return !placed.insert(n).second; });
    }
  }

  [[nodiscard]] graph_matching summary() const {
    graph_matching out{.second = pair_.graph.second, .runs = pair_.runs};
    for (const pairing::piece& piece : pair_.pieces) {
      out.pieces += piece.kind == node_kind::op ? 1U : 0U;
      out.largest_piece = (std::max)(out.largest_piece, piece.ops.first.size());
    }
    return out;
  }

  const indexed_graph<pairing>& whole_;
  const pairing& pair_;
  attribute_source attributes_;
  std::map<std::shared_ptr<const region_ids>, std::shared_ptr<const region_ids>> regions_;
};

}  // namespace culprit::detail
