#pragma once

#include <culprit/report/report.hpp>
#include <ostream>
#include <string>

namespace culprit {
namespace detail {

inline std::string node_text(const graph_index& graph, node_id n) {
  const std::string_view op = graph.op(n);
  return printable(graph.name(n)) + (op.empty() ? "" : " (" + printable(op) + ')');
}

inline std::string nodes_text(const graph_index& graph, std::span<const node_id> nodes, std::size_t most = 8) {
  if (nodes.size() > most) {
    return counted(nodes.size(), "op") + " from " + node_text(graph, nodes.front()) + " to " +
           node_text(graph, nodes.back());
  }
  std::string out;
  for (const node_id n : nodes) out.append(out.empty() ? "" : ", ").append(node_text(graph, n));
  return out;
}

inline std::string outcome_text(const graph_index& graph, const outcome& result) {
  constexpr std::size_t longest = 400;
  std::string out(to_string(result.kind));
  if (!result.message.empty()) {
    const std::string_view message =
        std::string_view(result.message).substr(0, result.message.find_last_not_of(" \n") + 1);
    return out + ": " + printable(message.substr(0, longest)) + (message.size() > longest ? "..." : "");
  }
  if (result.passed()) return out + ", largest error " + brief(result.score);
  if (!result.wrong.empty()) out += " in " + printable(graph.name(result.wrong.front()));
  return out + (result.difference ? ": " + to_string(*result.difference) : ", score " + brief(result.score));
}

/// The last lines of a log, indented.
inline std::string log_text(std::string_view log, std::size_t most_lines = 20) {
  constexpr std::size_t longest = 200;
  std::string out;
  for (; !log.empty() && most_lines > 0; --most_lines) {
    const std::size_t start = log.rfind('\n') + 1;
    out.insert(0, "  | " + printable(log.substr(start, longest)) + '\n');
    log = log.substr(0, start == 0 ? 0 : start - 1);
  }
  return out;
}

inline std::string headline(const report& r) {
  switch (r.verdict) {
    case verdict::clean: return "the candidate agrees with the reference";
    case verdict::found:
      return counted(r.culprits.size(), "culprit") + " among " + counted(r.graph->ops().size(), "op");
    case verdict::drift: return "no node is wrong, but small errors add up";
    case verdict::unexplained: break;
  }
  if (!r.stopped.empty()) return r.stopped;
  if (r.whole && r.whole->kind == status::invalid) return "the candidate does not support the graph";
  if (r.whole && r.whole->unwanted && r.culprits.empty())
    return "the graph fails, but not in the way that was asked for";
  if (r.healed && r.healed->passed()) return "the plan passes, but a failing region could not be narrowed to its cause";
  return r.culprits.empty() ? "the graph fails, and no node was shown to be the cause"
                            : "the graph still fails with these nodes on the reference";
}

inline void write_culprit(std::ostream& out, const graph_index& graph, const finding& found, std::size_t number) {
  out << "culprit " << number << ": " << nodes_text(graph, found.nodes) << '\n';
  if (!found.evidence.region) return;
  const std::size_t ran = found.evidence.region->ops.size();
  out << "  "
      << (ran > found.nodes.size() ? "in a region of " + counted(ran, "op")
          : ran == 1               ? "alone"
                                   : "together")
      << ": " << outcome_text(graph, found.evidence) << '\n';
  if (!found.evidence.log.empty() && !found.evidence.message.ends_with(found.evidence.log))
    out << log_text(found.evidence.log, 3);
  if (found.failure != found.evidence.kind)
    out << "  in the graph, the failure is a " << to_string(found.failure) << '\n';
  if (found.nodes.size() > 1)
    out << (found.minimal ? "  no op or fusion group can be dropped\n" : "  not narrowed further\n");
  if (!found.cure) return;
  out << (found.cure->empty() ? "  turning off the candidate's passes does not help" : "  cured by turning off:");
  for (const std::string& pass : *found.cure) out << ' ' << printable(pass);
  out << '\n';
}

inline void write_sources(std::ostream& out, const report& r) {
  constexpr std::size_t most = 5;
  if (!r.drift.empty())
    out << (r.drift.front().added > 0 ? "largest sources of error:\n"
                                      : "no op differs alone: they round differently when fused\n");
  for (const error_source& source : detail::first_few(r.drift, most)) {
    if (source.added == 0) break;
    out << "  " << brief(100 * source.share, 3) << "% " << node_text(*r.graph, source.node) << ", which adds "
        << brief(source.added) << '\n';
  }
  std::vector<node_id> harmless;
  for (const error_source& source : r.harmless) harmless.push_back(source.node);
  if (!harmless.empty()) out << "harmless differences: " << nodes_text(*r.graph, harmless, most) << '\n';
  for (const outcome& other : detail::first_few(r.other_failures, most)) {
    out << "also met, in " << nodes_text(*r.graph, other.region->ops, 3) << ": " << outcome_text(*r.graph, other)
        << '\n';
  }
}

}  // namespace detail

/// How a probe went, and on further lines the end of its log.
inline std::string to_string(const outcome& result, const graph_index& graph) {
  std::string out = detail::outcome_text(graph, result) + '\n' + detail::log_text(result.log);
  out.pop_back();
  return out;
}

/// One line of the log.
inline std::string to_string(const step& s, const graph_index& graph) {
  return std::to_string(s.number) + ' ' + detail::printable(s.policy) + ": " +
         detail::nodes_text(graph, s.result.region->ops, 3) + ": " + detail::outcome_text(graph, s.result) + "; " +
         s.conclusion;
}

inline std::ostream& operator<<(std::ostream& out, const report& r) {
  const graph_index& graph = *r.graph;
  out << to_string(r.verdict) << ": " << detail::headline(r) << '\n';
  if (r.whole && !r.whole->passed()) out << "whole graph: " << detail::outcome_text(graph, *r.whole) << '\n';
  if (r.intermittent) out << "the candidate is intermittent: two runs of one region disagreed\n";
  constexpr std::size_t most = 20;
  std::size_t number = 0;
  for (const finding& found : detail::first_few(r.culprits, most)) detail::write_culprit(out, graph, found, ++number);
  if (r.culprits.size() > most) out << "and " << r.culprits.size() - most << " more\n";
  detail::write_sources(out, r);
  if (r.smallest_failing)
    out << "smallest failing region: " << detail::nodes_text(graph, r.smallest_failing->region->ops) << '\n';
  if (r.healed && r.healed->passed()) {
    out << "proof: the graph passes, split into " << detail::counted(r.plan.parts.size(), "part") << " with "
        << r.plan.ops_on(side::reference).size() << " of " << detail::counted(graph.ops().size(), "op")
        << " on the reference\n";
  } else if (r.healed) {
    out << "healed graph: " << detail::outcome_text(graph, *r.healed) << '\n';
  }
  out << "cost: " << detail::counted(r.probes, "probe") << ", " << detail::counted(r.ops_compiled, "op") << " compiled";
  if (r.pass_runs > 0) out << ", and " << detail::counted(r.pass_runs, "run") << " with passes off";
  return out << '\n';
}

}  // namespace culprit
