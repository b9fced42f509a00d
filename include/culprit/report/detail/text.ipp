#pragma once

#include <culprit/report/detail/phrases.hpp>
#include <culprit/report/text.hpp>

namespace culprit {
namespace detail {

/// Two lines each if there are several, so that three still fit in ten lines.
inline void write_culprit(std::ostream& out, const report& r, std::size_t number) {
  const finding& found = r.culprits[number];
  const bool is_alone = entries_of(r).size() == 1;
  const std::string alike = alike_text(r, number), runs = runs_text(found);
  const std::string inputs = inputs_text(r, number), remarks = remarks_text(*r.graph, found);
  out << "culprit " << number + 1 << ": " << alike << (alike.empty() ? "" : ", the first ") << culprit_text(r, number);
  if (!inputs.empty()) out << (is_alone ? "\n  reads: " : " reads ") << inputs;
  if (r.matching) out << "\n  became: " << counterpart_text(r, found);
  out << "\n  " << evidence_text(*r.graph, found);
  if (!remarks.empty()) out << (is_alone ? "\n  " : "; ") << remarks;
  if (!runs.empty()) out << (is_alone ? "\n  runs: " : " (") << runs << (is_alone ? "" : ")");
  if (!alike.empty()) out << "\n  the others: " << others_text(r, number, 8);
  out << '\n';
  const std::string& log = found.evidence.log;
  if (is_alone && !found.evidence.message.ends_with(log.substr(log.rfind('\n') + 1))) out << log_text(log, 1);
}

inline void write_sources(std::ostream& out, const report& r) {
  constexpr std::size_t most = 5;
  if (!r.drift.empty())
    out << (r.drift.front().added > 0 ? "largest sources of error:\n"
                                      : "no op differs alone: they round differently when fused\n");
  for (const error_source& source : first_few(r.drift, most - 1)) {
    if (source.added == 0) break;
    out << "  " << brief(100 * source.share, 3) << "% " << node_text(*r.graph, source.node)
        << place_text(r, source.node) << ", which adds " << brief(source.added) << '\n';
  }
  if (r.amplifier) out << "amplified: " << amplifier_text(r) << '\n';
  std::vector<node_id> harmless;
  for (const error_source& source : r.harmless) harmless.push_back(source.node);
  if (!harmless.empty()) out << "harmless differences: " << nodes_text(*r.graph, harmless, most) << '\n';
  for (const doubt& suspect : first_few(r.doubts, most)) out << "doubt: " << doubt_text(*r.graph, suspect) << '\n';
  for (const outcome& other : detail::first_few(r.other_failures, most)) {
    out << "also met, in " << nodes_text(*r.graph, other.region->ops, 3) << ": " << outcome_text(*r.graph, other)
        << '\n';
  }
}

}  // namespace detail

std::string to_string(const outcome& result, const graph_index& graph) {
  std::string out = detail::outcome_text(graph, result) + '\n' + detail::log_text(result.log);
  out.pop_back();
  return out;
}

std::string to_string(const step& s, const graph_index& graph) {
  return std::to_string(s.number) + ' ' + printable(s.policy) + ": " +
         detail::nodes_text(graph, s.result.region->ops, 3) + ": " + detail::outcome_text(graph, s.result) + "; " +
         s.conclusion;
}

std::ostream& operator<<(std::ostream& out, const report& r) {
  const graph_index& graph = *r.graph;
  out << to_string(r.verdict) << ": " << detail::headline(r) << '\n';
  const std::vector<std::size_t> entries = detail::entries_of(r);
  if (r.whole && !r.whole->passed() && entries.size() < 3)
    out << "whole graph: " << detail::outcome_text(graph, *r.whole) << '\n';
  if (r.matching) out << "matched: " << detail::matching_text(r) << '\n';
  if (const std::string margin = detail::margin_text(r); !margin.empty()) out << "margin: " << margin << '\n';
  if (r && !r.covered.empty()) out << "covered: " << printable(r.covered) << '\n';
  if (const std::string cure = detail::cure_text(r.cure); !cure.empty())
    out << "cure: the whole graph passes with this turned off: " << cure << '\n';
  if (!r.unsupported.empty()) out << "unsupported: " << detail::unsupported_text(r) << '\n';
  for (const std::string& warning : r.warnings) out << "warning: " << warning << '\n';
  if (r.intermittent) out << "the candidate is intermittent: two runs of one region disagreed\n";
  for (const std::size_t number : detail::first_few(entries, detail::most_summaries))
    detail::write_culprit(out, r, number);
  if (entries.size() > detail::most_summaries) out << "and " << entries.size() - detail::most_summaries << " more\n";
  detail::write_sources(out, r);
  if (r.smallest_failing)
    out << "smallest failing region: " << detail::nodes_text(graph, r.smallest_failing->region->ops) << '\n';
  if (r.healed)
    out << (r.healed->passed() ? "proof: " + detail::proof_text(r)
                               : "healed graph: " + detail::outcome_text(graph, *r.healed))
        << '\n';
  for (const std::string& body : detail::first_few(r.bodies, 5)) out << "  " << printable(body) << '\n';
  out << "cost: " << detail::cost_text(r) << '\n';
  return r ? out : out << "next: " << detail::advice_text(r) << '\n';
}

}  // namespace culprit
