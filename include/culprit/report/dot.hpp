#pragma once

#include <culprit/report/detail/neighbourhood.hpp>
#include <culprit/report/detail/phrases.hpp>
#include <culprit/report/text.hpp>
#include <culprit/tensor/detail/file.hpp>
#include <string>

namespace culprit {

namespace detail {

/// Graphviz reads entities and backslash codes within quotes.
inline std::string dot_text(std::string_view text) {
  std::string out;
  for (const char c : abridged(text, 200))
    out += c == '&' ? "&amp;" : c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
  return out;
}

}  // namespace detail

/// For Graphviz: the whole graph, or the `most_nodes` that are nearest to the culprits.
inline std::string to_dot(const report& r, std::size_t most_nodes = 300) {
  const graph_index& graph = *r.graph;
  std::vector<node_id> centre;
  std::string label = detail::dot_text(detail::headline(r));
  for (const std::size_t number : detail::entries_of(r)) {
    detail::append(centre, r.culprits[number].nodes);
    if (r.culprits[number].like)
      label +=
          "\\n" + detail::dot_text(detail::alike_text(r, number) + ", the first " + detail::culprit_text(r, number));
  }
  detail::append(centre, detail::suspects_of(r));
  if (centre.empty() || graph.node_count() <= most_nodes) {
    for (std::size_t n = 0; n < graph.node_count(); ++n) centre.push_back(static_cast<node_id>(n));
  }
  const std::vector<node_id> shown = detail::neighbourhood(graph, centre, most_nodes, most_nodes);
  const detail::node_set is_shown(shown);
  const std::vector<detail::role> roles = detail::roles_in(r);
  constexpr std::array<const char*, 5> fills{"white", "gray92", "lightyellow", "lightblue", "salmon"};

  std::string out = "digraph culprit {\n  label=\"" + std::string(to_string(r.verdict)) + ": " + label +
                    "\"\n  node [shape=box style=\"rounded,filled\" fontname=sans]\n";
  for (const node_id n : shown) {
    const std::string id = 'n' + std::to_string(to_index(n));
    out += "  " + id + " [label=\"" + detail::dot_text(graph.name(n)) +
           (graph.op(n).empty() ? "" : "\\n" + detail::dot_text(graph.op(n))) +
           "\" fillcolor=" + fills[static_cast<std::size_t>(roles[to_index(n)])] + "]\n";
    for (const value_id v : graph.inputs(n)) {
      if (is_shown.contains(graph.producer(v)))
        out += "  n" + std::to_string(to_index(graph.producer(v))) + " -> " + id + '\n';
    }
  }
  return out + "}\n";
}

inline void save_dot(const std::filesystem::path& file, const report& r) { detail::write_file(file, to_dot(r)); }

}  // namespace culprit
