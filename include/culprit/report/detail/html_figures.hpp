#pragma once

#include <culprit/report/detail/html_markup.hpp>
#include <culprit/report/detail/neighbourhood.hpp>
#include <map>

// The drawings of the HTML report. None grows with the graph.
namespace culprit::detail {

/// Each node lies in the row just above its first reader, or else below its sources.
inline std::map<node_id, std::size_t> rows_of(const graph_index& graph, const std::vector<node_id>& shown) {
  std::map<node_id, std::size_t> row;
  for (const node_id n : shown) {
    row[n] = 0;
    for (const value_id v : graph.inputs(n)) {
      if (row.contains(graph.producer(v))) row[n] = (std::max)(row[n], row[graph.producer(v)] + 1);
    }
  }
  for (const node_id n : shown | std::views::reverse) {
    std::size_t first_reader = SIZE_MAX;
    for_each_reader(graph, n, [&](node_id reader) {
      first_reader = (std::min)(first_reader, row.contains(reader) ? row[reader] : SIZE_MAX);
    });
    if (first_reader != SIZE_MAX) row[n] = first_reader - 1;
  }
  return row;
}

inline std::string draw_neighbourhood(const graph_index& graph, const std::vector<role>& roles,
                                      std::span<const node_id> centre) {
  constexpr double box_width = 124, box_height = 34, across = 136, down = 52, margin = 24;
  const std::vector<node_id> shown = neighbourhood(graph, centre, 2, std::min<std::size_t>(centre.size() + 14, 40));
  const std::map<node_id, std::size_t> row = rows_of(graph, shown);
  std::map<std::size_t, std::vector<node_id>> rows;
  for (const node_id n : shown) rows[row.at(n)].push_back(n);
  double width = 0;
  for (const auto& each : rows)
    width = (std::max)(width, across * static_cast<double>(each.second.size()) + 2 * margin);

  std::map<node_id, std::array<double, 2>> place;  // the middle of the top edge
  std::string edges, boxes;
  for (auto& [number, members] : rows) {
    sort_by(members, [&](node_id n) {
      const auto source = graph.inputs(n).empty() ? place.end() : place.find(graph.producer(graph.inputs(n).front()));
      return source == place.end() ? width : source->second[0];
    });
    double x = (width - across * static_cast<double>(members.size() + 1)) / 2;
    const double y = 2 + down * static_cast<double>(number);
    for (const node_id n : members) {
      place[n] = {x += across, y};
      for (const value_id v : graph.inputs(n)) {
        if (!place.contains(graph.producer(v))) continue;
        const auto [from_x, from_top] = place[graph.producer(v)];
        // An edge that skips a row goes round it.
        const double from_y = from_top + box_height, bend = y - from_y > down ? -0.8 * across : 0,
                     middle = (from_y + y) / 2;
        const auto point = [](double a, double b) { return ' ' + brief(a, 5) + ',' + brief(b, 5); };
        edges += tag("path", attribute("class", "edge") +
                                 attribute("d", 'M' + point(from_x, from_y) + 'C' +
                                                    point(from_x + bend, bend == 0 ? middle : from_y) +
                                                    point(x + bend, bend == 0 ? middle : y) + point(x, y)));
      }
      constexpr std::array<const char*, 5> kinds{"bystander", "source", "harmless", "healed", "blamed"};
      const std::string name = graph.name(n), kind = kinds[static_cast<std::size_t>(roles[to_index(n)])];
      // The end of a name is what tells it from its neighbours.
      std::size_t start = name.size() > 18 ? name.size() - 16 : 0;
      while (start < name.size() && start > 0 && (static_cast<unsigned char>(name[start]) & 0xc0U) == 0x80) ++start;
      const std::string_view op = graph.kind(n) == node_kind::op      ? graph.op(n)
                                  : graph.kind(n) == node_kind::input ? "input"
                                                                      : "constant";
      boxes += svg_box(kind, x - box_width / 2, y, box_width, box_height, node_text(graph, n), attribute("rx", 6)) +
               svg_label("middle", x, y + (op.empty() ? 21 : 15), (start > 0 ? "..." : "") + name.substr(start)) +
               svg_label("middle soft", x, y + 28, abridged(op, 18));
    }
  }
  return svg(width, down * static_cast<double>(rows.empty() ? 0 : rows.rbegin()->first) + box_height + 4,
             "The graph around these nodes", edges + boxes);
}

inline std::string draw_error_map(const error_map& map) {
  constexpr double left = 44, top = 16;
  const auto columns = static_cast<double>(map.width), rows = static_cast<double>(map.height);
  const double across = (std::min)(24.0, std::floor(384 / columns)), down = (std::min)(24.0, std::floor(240 / rows));
  double largest = 0;
  for (const double block : map.blocks) largest = std::isfinite(block) ? (std::max)(largest, block) : largest;
  std::string out = svg_box("field", left, top, across * columns, down * rows);
  for (std::size_t i = 0; i < map.blocks.size(); ++i) {
    const double strength = std::isfinite(map.blocks[i]) ? std::sqrt(map.blocks[i] / largest) : 1;
    const std::size_t row = i / map.width, column = i % map.width;
    if (strength > 0.02)
      out += svg_box("heat", left + across * static_cast<double>(column), top + down * static_cast<double>(row), across,
                     down, "", attribute("opacity", brief(strength, 2)));
  }
  out += svg_label("soft", left, top - 4, "0") + svg_label("soft end", left - 4, top + 9, "0");
  if (map.columns > 1) out += svg_label("soft end", left + across * columns, top - 4, std::to_string(map.columns - 1));
  if (map.rows > 1) out += svg_label("soft end", left - 4, top + down * rows, std::to_string(map.rows - 1));
  return svg(left + across * columns + 2, top + down * rows + 2, "Where in the tensor the errors lie", out);
}

/// On a logarithmic axis. A column stands for several ops if there are many.
inline std::string draw_error_path(const report& r, const std::vector<role>& roles) {
  constexpr double left = 44, top = 8, width = 950, height = 170, lowest = -9, highest = 2;
  const graph_index& graph = *r.graph;
  const auto ops = graph.ops();
  struct column {
    double inherited = 0, added = 0;
    std::optional<node_id> node;  // that added most
    bool is_blamed = false;
  };
  std::vector<column> columns(std::min<std::size_t>(ops.size(), 475));
  const auto column_of = [&](node_id n) -> column& {
    return columns[static_cast<std::size_t>(std::ranges::lower_bound(ops, n) - ops.begin()) * columns.size() /
                   ops.size()];
  };
  for (const traced_error& point : r.error_path) {
    column& c = column_of(point.node);
    c.inherited = (std::max)(c.inherited, point.inherited);
    if (!c.node || point.added > c.added) std::tie(c.added, c.node) = std::tie(point.added, point.node);
  }
  for (const node_id n : ops) column_of(n).is_blamed |= roles[to_index(n)] == role::blamed;

  const auto rise = [&](double error) {
    return error > 0 ? std::clamp((std::log10(error) - lowest) / (highest - lowest), 0.01, 1.0) * height : 0;
  };
  std::string out;
  for (const int power : {-8, -6, -4, -2, 0}) {
    const double y = top + height - rise(std::pow(10, power));
    out += svg_box("rule", left, y, width, 0.5) + svg_label("soft end", left - 4, y + 4, brief(std::pow(10, power)));
  }
  const double step = width / static_cast<double>(columns.size()), stem = std::clamp(step / 2, 2.0, 8.0);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const column& c = columns[i];
    const double x = left + step * static_cast<double>(i);
    const std::string hint =
        c.node ? node_text(graph, *c.node) + ": inherited " + brief(c.inherited) + ", added " + brief(c.added) : "";
    if (c.is_blamed) out += svg_box("mark", x - 1, top, step + 2, height);
    if (c.inherited > 0)
      out += svg_box("inherited", x, top + height - rise(c.inherited), step, rise(c.inherited), hint,
                     attribute("shape-rendering", "crispEdges"));
    if (c.added > 0)
      out += svg_box("added", x + (step - stem) / 2, top + height - rise(c.added), stem, rise(c.added), hint);
  }
  out += svg_box("rule", left, top + height, width, 1) +
         svg_label("soft", left, top + height + 14, abridged(graph.name(ops.front()), 60)) +
         svg_label("soft end", left + width, top + height + 14, abridged(graph.name(ops.back()), 60));
  return svg(left + width + 2, top + height + 20, "The error along the graph", out);
}

/// Which part of the graph a probe ran.
inline std::string draw_span(const graph_index& graph, const std::vector<node_id>& ops) {
  constexpr double width = 160;
  const auto all = graph.ops();
  const double each = width / static_cast<double>(all.size());
  const auto x = [&](node_id n) { return each * static_cast<double>(std::ranges::lower_bound(all, n) - all.begin()); };
  const double length = (std::max)(2.0, x(ops.back()) - x(ops.front()) + each);
  return svg(width, 8, "Its place in the graph",
             svg_box("track", 0, 3, width, 2) + svg_box("span", x(ops.front()), 0, length, 8));
}

}  // namespace culprit::detail
