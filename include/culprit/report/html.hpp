#pragma once

#include <culprit/report/detail/html_figures.hpp>
#include <culprit/tensor/detail/file.hpp>
#include <sstream>
#include <string>

namespace culprit {

namespace detail {

inline std::string html_fact(const std::string& term, const std::string& text) {
  return text.empty() ? "" : tag("dt", "", term) + tag("dd", "", html_text(text));
}
inline std::string html_figure(const std::string& drawing, const std::string& caption) {
  return tag("figure", "", drawing + tag("figcaption", "", caption));
}

inline std::string html_summary(const report& r) {
  const graph_index& graph = *r.graph;
  std::string facts;
  for (const auto& [term, text] : r.subject) facts += html_fact(html_text(term), printable(text));
  facts += html_fact("Whole graph", r.whole ? outcome_text(graph, *r.whole) : "") +
           html_fact("Matched", matching_text(r)) + html_fact("Margin", margin_text(r)) +
           html_fact("Covered", r.covered) + html_fact("Amplified", amplifier_text(r)) +
           html_fact("Passes without", cure_text(r.cure)) + html_fact("Unsupported", unsupported_text(r));
  for (const std::string& warning : r.warnings) facts += html_fact("Warning", warning);
  if (r.intermittent) facts += html_fact("Intermittent", "two runs of one region disagreed");
  if (r.healed)
    facts += r.healed->passed() ? html_fact("Proof", proof_text(r))
                                : html_fact("Healed graph", outcome_text(graph, *r.healed));
  for (const std::string& body : r.bodies) facts += html_fact("Inside", printable(body));
  if (r.smallest_failing) facts += html_fact("Smallest failing", nodes_text(graph, r.smallest_failing->region->ops));
  for (const error_source& source : first_few(r.drift, 10))
    facts += html_fact("Source of error", node_text(graph, source.node) + place_text(r, source.node) + " adds " +
                                              brief(source.added) + ", " + brief(100 * source.share) +
                                              "% of the outputs' error");
  for (const error_source& source : first_few(r.harmless, 5))
    facts += html_fact("Harmless", node_text(graph, source.node));
  for (const doubt& suspect : first_few(r.doubts, 5)) facts += html_fact("Doubt", doubt_text(graph, suspect));
  for (const outcome& other : first_few(r.other_failures, 5))
    facts += html_fact("Also met", nodes_text(graph, other.region->ops, 3) + ": " + outcome_text(graph, other));
  const std::string verdict(to_string(r.verdict));
  return tag("h1", "", tag("span", attribute("class", verdict), verdict) + ": " + html_text(headline(r))) +
         tag("dl", "", facts + html_fact("Cost", cost_text(r)) + html_fact("Next", advice_text(r)));
}

inline std::string html_culprit(const report& r, const std::vector<role>& roles, std::size_t number) {
  const finding& found = r.culprits[number];
  const std::string alike = alike_text(r, number);
  std::string figures = html_figure(draw_neighbourhood(*r.graph, roles, found.nodes),
                                    "Red: to blame. Blue: kept on the reference too. Yellow: harmless."),
              log;
  if (!found.counterpart.empty()) {
    const graph_index& second = *r.matching->second;
    std::vector<role> their_roles = plain_roles(second);
    for (const node_id n : found.counterpart) their_roles[to_index(n)] = role::blamed;
    figures += html_figure(draw_neighbourhood(second, their_roles, found.counterpart),
                           "Red: what it became in the second graph.");
  }
  if (number < r.summaries.size() && !r.summaries[number].errors.blocks.empty())
    figures += html_figure(draw_error_map(r.summaries[number].errors),
                           "Where " + html_text(abridged(r.graph->name(found.evidence.wrong.front()), 40)) +
                               " is wrong.<br>The last axis runs across, and the others down.");
  std::istringstream lines(log_text(found.evidence.log));
  for (std::string line; std::getline(lines, line);) log += html_text(line) + '\n';
  return tag("section", "",
             tag("h2", "",
                 "Culprit " + std::to_string(number + 1) + ": " + (alike.empty() ? "" : alike + ", the first ") +
                     html_text(culprit_text(r, number))) +
                 tag("dl", "",
                     html_fact("Became", counterpart_text(r, found)) + html_fact("Reads", inputs_text(r, number)) +
                         html_fact("Fails", evidence_text(*r.graph, found)) +
                         html_fact("Notes", remarks_text(*r.graph, found)) + html_fact("Runs", runs_text(found)) +
                         html_fact("The others", others_text(r, number, 200))) +
                 (log.empty() ? "" : tag("pre", "", log)) + tag("div", attribute("class", "pair"), figures));
}

/// Of a long log, the first and the last.
inline std::string html_steps(const report& r) {
  constexpr std::size_t each_end = 250;
  std::string rows = "<tr><th>Step<th>Ops<th>Where<th>Outcome<th>Conclusion</tr>\n";
  for (std::size_t i = 0; i < r.steps.size(); ++i) {
    if (i == each_end && r.steps.size() > 2 * each_end) {
      i = r.steps.size() - each_end;
      rows += "<tr><td colspan=5>The JSON report has the " + counted(i - each_end, "step") + " between.</tr>\n";
    }
    const step& s = r.steps[i];
    const std::vector<node_id>& ops = s.result.region->ops;
    rows += tag("tr", "",
                tag("td", "", std::to_string(s.number)) + tag("td", "", std::to_string(ops.size())) +
                    tag("td", attribute("title", html_text(nodes_text(*r.graph, ops, 3))),
                        ops.empty() ? "" : draw_span(*r.graph, ops)) +
                    tag("td", attribute("class", std::string(to_string(s.result.kind))),
                        html_text(outcome_text(*r.graph, s.result))) +
                    tag("td", "", html_text(s.conclusion))) +
            '\n';
  }
  return "<h2>Probes</h2>" + tag("table", "", rows);
}

}  // namespace detail

/// One page, with no script and nothing to fetch.
inline std::string to_html(const report& r) {
  using detail::tag;
  const std::vector<detail::role> roles = detail::roles_in(r);
  std::string body = detail::html_summary(r);
  const std::vector<std::size_t> entries = detail::entries_of(r);
  for (const std::size_t number : detail::first_few(entries, detail::most_summaries))
    body += detail::html_culprit(r, roles, number);
  if (entries.size() > detail::most_summaries)
    body += tag("p", "", "The JSON report has " + std::to_string(entries.size() - detail::most_summaries) + " more.");
  if (const std::vector<node_id> suspects = detail::suspects_of(r); !suspects.empty())
    body += tag("h2", "", "Where to look") +
            detail::html_figure(detail::draw_neighbourhood(*r.graph, roles, suspects), "Blue: kept on the reference.");
  if (!r.error_path.empty()) {
    body += tag("h2", "", "Error along the graph") +
            detail::html_figure(detail::draw_error_path(r, roles),
                                "Relative error of each op, in a run that exposes every value. Blue: inherited from "
                                "its inputs. Red: added by the op itself.");
  } else if (r.whole && r.whole->kind == status::mismatch && r.policy == "adaptive" && r.stopped.empty()) {
    body += tag("h2", "", "Error along the graph") +
            tag("p", "", "No op was seen to differ while every value was exposed, which turns fusion off.");
  }
  return "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\"><meta name=\"viewport\" "
         "content=\"width=device-width\">" +
         tag("title", "", "culprit: " + std::string(to_string(r.verdict))) +
         tag("style", "", std::string(detail::page_style)) + "</head>\n" +
         tag("body", "", body + detail::html_steps(r)) + "</html>\n";
}

inline void save_html(const std::filesystem::path& file, const report& r) { detail::write_file(file, to_html(r)); }

}  // namespace culprit
