#pragma once

#include <culprit/search/report.hpp>
#include <string>

// The phrases that every form of report shares.
namespace culprit::detail {

inline std::string abridged(std::string_view text, std::size_t longest) {
  std::size_t end = (std::min)(longest, text.size());
  while (end > 0 && end < text.size() && (static_cast<unsigned char>(text[end]) & 0xc0U) == 0x80)
    --end;  // not within a character
  return printable(text.substr(0, end)) + (end < text.size() ? "..." : "");
}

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

/// " in outer > inner", or nothing.
inline std::string place_text(const report& r, node_id n) {
  std::string out;
  if (!r.inside.contains(n)) return out;
  for (const std::string& holder : r.inside.at(n)) out += (out.empty() ? " in " : " > ") + printable(holder);
  return out;
}

inline std::map<std::string_view, std::size_t> unsupported_by_type(const report& r) {
  std::map<std::string_view, std::size_t> out;
  for (const node_id n : r.unsupported) ++out[r.graph->op(n)];
  return out;
}

inline std::string unsupported_text(const report& r) {
  std::string out;
  for (const auto& [type, count] : unsupported_by_type(r))
    out += (out.empty() ? "" : ", ") +
           (type.empty() ? counted(count, "op") : printable(type) + " (" + counted(count, "op") + ')');
  return out;
}

inline std::string outcome_text(const graph_index& graph, const outcome& result) {
  constexpr std::size_t longest = 400;
  std::string out(to_string(result.kind));
  if (!result.message.empty()) {
    const std::string_view message =
        std::string_view(result.message).substr(0, result.message.find_last_not_of(" \n") + 1);
    return out + ": " + abridged(message, longest);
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
  if (!r.obstacle.empty()) return abridged(r.obstacle, 400);
  if (r.reason == reason::nothing_compared) return "the outputs held nothing to compare";
  if (r.reason == reason::unsupported)
    return r.whole->passed() ? "the graph passes only by the tolerance of its coarse ops, and the candidate does not "
                               "run the others without them"
                             : "the candidate does not support the graph";
  if (r.reason == reason::other_failure) return "the graph fails, but not in the way that was asked for";
  if (r.whole && r.whole->passed())
    return "the graph passes only by the tolerance of its coarse ops, and the others fail without them";
  if (r.healed && r.healed->passed()) return "the plan passes, but a failing region could not be narrowed to its cause";
  return r.culprits.empty() ? "the graph fails, and no node was shown to be the cause"
                            : "the graph still fails with these nodes on the reference";
}

/// The culprits that have an entry of their own: of several alike, the first stands for all.
inline std::vector<std::size_t> entries_of(const report& r) {
  std::vector<std::size_t> out;
  for (std::size_t i = 0; i < r.culprits.size(); ++i) {
    if (r.culprits[i].like.value_or(i) == i) out.push_back(i);
  }
  return out;
}

inline std::vector<std::size_t> look_alikes_of(const report& r, std::size_t number) {
  std::vector<std::size_t> out;
  for (std::size_t i = 0; i < r.culprits.size(); ++i) {
    if (r.culprits[i].like == number) out.push_back(i);
  }
  return out;
}

/// "24 nodes alike", or nothing.
inline std::string alike_text(const report& r, std::size_t number) {
  const std::size_t count = look_alikes_of(r, number).size();
  return count == 0 ? "" : counted(count, r.culprits[number].nodes.size() == 1 ? "node" : "group") + " alike";
}

/// Each other look-alike, by its last node.
inline std::string others_text(const report& r, std::size_t number, std::size_t most) {
  const std::vector<std::size_t> alike = look_alikes_of(r, number);
  std::string out;
  for (std::size_t i = 1; i < (std::min)(alike.size(), most + 1); ++i)
    out += (i == 1 ? "" : ", ") + printable(r.graph->name(r.culprits[alike[i]].nodes.back()));
  return alike.size() > most + 1 ? out + ", and " + std::to_string(alike.size() - most - 1) + " more" : out;
}

/// "alone: 3 failed; control: 2 passed". The runs without each member are added up.
inline std::string runs_text(const finding& found) {
  std::vector<proof_run> runs;
  for (const proof_run& run : found.proof) {
    const bool is_drop = run.role.starts_with("without ");
    if (!is_drop || runs.empty() || !runs.back().role.starts_with("without "))
      runs.push_back({is_drop ? "without one member" : run.role, nullptr});
    runs.back().failures += run.failures;
    runs.back().passes += run.passes;
  }
  std::string out;
  for (const proof_run& run : runs) {
    out += (out.empty() ? "" : "; ") + run.role;
    if (run.failures > 0) out += ": " + std::to_string(run.failures) + " failed";
    if (run.passes > 0) out += (run.failures > 0 ? ", " : ": ") + std::to_string(run.passes) + " passed";
  }
  return out;
}

inline std::string doubt_text(const graph_index& graph, const doubt& suspect) {
  return nodes_text(graph, suspect.nodes, 4) + ", not proved: " + printable(suspect.reason);
}

inline std::string culprit_text(const report& r, std::size_t number) {
  const std::vector<node_id>& nodes = r.culprits[number].nodes;
  if (number >= r.summaries.size() || nodes.size() > 8)
    return nodes_text(*r.graph, nodes) + place_text(r, nodes.front());
  std::string out;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const std::string& attributes = r.summaries[number].attributes[i];
    const std::string_view op = r.graph->op(nodes[i]);
    const std::string facts = printable(op) + (op.empty() || attributes.empty() ? "" : " ") + abridged(attributes, 120);
    out += (i == 0 ? "" : ", ") + printable(r.graph->name(nodes[i])) + (facts.empty() ? "" : " (" + facts + ')');
  }
  return out + place_text(r, nodes.front());
}

inline std::string counterpart_text(const report& r, const finding& found) {
  if (!r.matching) return "";
  return found.counterpart.empty() ? "no op" : nodes_text(*r.matching->second, found.counterpart);
}

inline std::string matching_text(const report& r) {
  if (!r.matching) return "";
  return "the " + counted(r.graph->ops().size(), "op") + " of the first graph and the " +
         std::to_string(r.matching->second->ops().size()) + " of the second form " +
         counted(r.matching->pieces, "pair") + " of pieces; the largest has " +
         counted(r.matching->largest_piece, "op") + " of the first";
}

inline std::string inputs_text(const report& r, std::size_t number) {
  constexpr std::size_t most = 8;
  if (number >= r.summaries.size()) return "";
  std::string out;
  for (const auto& [name, type] : first_few(r.summaries[number].inputs, most))
    out += (out.empty() ? "" : ", ") + printable(name) + (type.empty() ? "" : " " + printable(type));
  return r.summaries[number].inputs.size() > most ? out + ", ..." : out;
}

inline std::string evidence_text(const graph_index& graph, const finding& found) {
  if (!found.evidence.region) return "";
  const std::size_t ran = found.evidence.region->ops.size();
  return (ran > found.nodes.size() ? "in a region of " + counted(ran, "op")
          : ran == 1               ? "alone"
                                   : "together") +
         ": " + outcome_text(graph, found.evidence);
}

inline std::string cure_text(const std::optional<std::vector<std::string>>& cure) {
  std::string out;
  for (const std::string& pass : cure.value_or(std::vector<std::string>()))
    out += (out.empty() ? "" : " ") + printable(pass);
  return out;
}

inline std::string remarks_text(const graph_index& graph, const finding& found) {
  std::string out;
  const auto add = [&](const std::string& remark) { out += (out.empty() ? "" : "; ") + remark; };
  for (const value_id v : found.victims) out += (out.empty() ? "it overwrites " : " or ") + printable(graph.name(v));
  if (!found.victims.empty()) out += ", which is not its own";
  if (found.failure != found.evidence.kind)
    add("in the graph, the failure is a " + std::string(to_string(found.failure)));
  if (!found.untested.empty())
    add("not tested apart, since the rest does not run without them: " + nodes_text(graph, found.untested, 16));
  if (found.nodes.size() > 1 && found.untested.empty())
    add(found.minimal ? "no op or fusion group can be dropped" : "not narrowed further");
  if (found.cure)
    add(found.cure->empty() ? "turning off the candidate's passes does not help"
                            : "cured by turning off: " + cure_text(found.cure));
  return out;
}

inline std::string proof_text(const report& r) {
  const std::size_t healed = r.plan.ops_on(side::reference).size();
  return "the graph passes, split into " + counted(r.plan.parts.size(), "part") + " with " + std::to_string(healed) +
         " of " + counted(healed + r.plan.ops_on(side::candidate).size(), "op") + " on the reference";
}

/// How near a clean graph came to failing, or a drifting one to passing.
inline std::string margin_text(const report& r) {
  if ((!r && r.verdict != verdict::drift) || !r.whole) return "";
  const std::string rule = "by the rule " + printable(r.rule);
  const comparison* figures = r.whole->difference.get();
  if (figures == nullptr || !figures->problem.empty()) return rule + ", the largest error is " + brief(r.whole->score);
  return rule + ", the largest absolute error is " + brief(figures->max_abs_error) + ", with the NMSE " +
         brief(figures->nmse) + " and the cosine " + brief(figures->cosine, 8);
}

inline std::string amplifier_text(const report& r) {
  if (!r.amplifier) return "";
  return node_text(*r.graph, r.amplifier->node) + " turns a relative error of " + brief(r.amplifier->from) + " into " +
         (r.amplifier->to == infinity ? "another result" : brief(r.amplifier->to));
}

inline std::string cost_text(const report& r) {
  return counted(r.probes, "probe") + ", " + counted(r.ops_compiled, "op") + " compiled" +
         (r.pass_runs > 0 ? ", and " + counted(r.pass_runs, "run") + " with passes off" : "");
}

inline std::string advice_text(const report& r) {
  if (!r.next.empty()) return printable(r.next);
  if (const std::string cure = cure_text(r.cure); !cure.empty())
    return "turn off " + cure + (r.culprits.empty() ? "" : ", and save a reproducer for the backend's maintainers");
  switch (r.verdict) {
    case verdict::clean: return "";
    case verdict::found:
      return "run the graph by the fallback plan, and save a reproducer for the backend's maintainers";
    case verdict::drift: return "run the graph by the fallback plan, or loosen the tolerance";
    case verdict::unexplained: break;
  }
  if (!r.stopped.empty()) return "search again with a larger budget; a work folder keeps the probes between searches";
  if (r.reason == reason::nothing_compared) return "search again with other inputs";
  if (!r.obstacle.empty())
    return r.smallest_failing ? "give the candidate more room, or run the graph in smaller parts"
                              : "mend the candidate's setup, and search again; a work folder keeps the probes that ran";
  if (!r.smallest_failing && r.healed && r.healed->passed()) return "run the graph by the fallback plan";
  return r.smallest_failing ? "save a reproducer of the smallest failing region, and read the log of probes"
                            : "read the log of probes";
}

}  // namespace culprit::detail
