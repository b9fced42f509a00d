#pragma once

#include <culprit/report/detail/phrases.hpp>
#include <culprit/report/text.hpp>
#include <string>

namespace culprit::detail {

inline std::string html_text(std::string_view text) {
  std::string out;
  for (const char c : printable(text))
    out += c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : c == '"' ? "&quot;" : std::string{c};
  return out;
}

/// `content` is markup already.
inline std::string tag(const std::string& name, const std::string& attributes, const std::string& content = {}) {
  return '<' + name + attributes + '>' + content + "</" + name + '>';
}

inline std::string attribute(const char* name, const std::string& value) {
  return std::string(" ") + name + "=\"" + value + '"';
}
inline std::string attribute(const char* name, double value) { return attribute(name, brief(value, 5)); }

inline std::string svg_box(const std::string& kind, double x, double y, double width, double height,
                           const std::string& hint = {}, const std::string& more = {}) {
  return tag("rect",
             attribute("class", kind) + attribute("x", x) + attribute("y", y) + attribute("width", width) +
                 attribute("height", height) + more,
             hint.empty() ? "" : tag("title", "", html_text(hint)));
}

inline std::string svg_label(const std::string& kind, double x, double y, const std::string& text) {
  return tag("text", attribute("class", kind) + attribute("x", x) + attribute("y", y), html_text(text));
}

inline std::string svg(double width, double height, const std::string& description, const std::string& content) {
  return tag("svg",
             attribute("role", "img") + attribute("aria-label", description) + attribute("width", width) +
                 attribute("viewBox", "0 0 " + brief(width, 5) + ' ' + brief(height, 5)),
             content);
}

inline constexpr std::string_view page_style = R"css(
:root { color-scheme: light dark; --ink: #1f2328; --soft: #59636e; --paper: #fff; --panel: #f6f8fa; --line: #c8d1da;
  --bad: #cf222e; --bad-fill: #ffebe9; --good: #1a7f37; --warn: #9a6700; --warn-fill: #fff8c5; --info: #0969da; --info-fill: #ddf4ff }
@media (prefers-color-scheme: dark) { :root { --ink: #e6edf3; --soft: #9198a1; --paper: #0d1117; --panel: #161b22; --line: #3d444d;
  --bad: #ff7b72; --bad-fill: #43191a; --good: #3fb950; --warn: #d29922; --warn-fill: #342a10; --info: #58a6ff; --info-fill: #12294a } }
body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 1000px; margin: 24px auto; padding: 0 16px;
  overflow-wrap: anywhere }
h1 { font-size: 24px; margin: 0 0 10px } h2 { font-size: 17px; margin: 22px 0 6px }
section { border: 1px solid var(--line); border-radius: 8px; padding: 0 16px 10px; margin: 16px 0 } section h2 { margin-top: 12px }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 2px 14px; margin: 0 } dt, figcaption, th { color: var(--soft) } dd { margin: 0 }
.pair { display: flex; flex-wrap: wrap; gap: 8px 32px; justify-content: space-evenly; align-items: center }
figure { margin: 10px 0; max-width: 100% } .pair figure { text-align: center } figcaption { font-size: 13px } svg { max-width: 100% }
pre { background: var(--panel); padding: 8px; overflow: auto } table { border-collapse: collapse; width: 100%; font-size: 13px }
th, td { text-align: left; padding: 3px 8px; border-top: 1px solid var(--line); vertical-align: top } th, td:nth-child(-n+3) { white-space: nowrap }
.found, .mismatch, .error, .crash, .timeout { color: var(--bad) } .clean, .pass { color: var(--good) } .drift, .unexplained, .invalid { color: var(--warn) }
text { fill: var(--ink); font-size: 12px; pointer-events: none } .middle { text-anchor: middle } .end { text-anchor: end } .soft { fill: var(--soft); font-size: 11px }
.edge { fill: none; stroke: var(--soft) } .rule, .track { fill: var(--line) } .field { fill: var(--panel); stroke: var(--line) } .heat, .added { fill: var(--bad) }
.inherited { fill: var(--info); opacity: .35 } .span { fill: var(--info) } .mark { fill: var(--bad); opacity: .18 }
.bystander { fill: var(--panel); stroke: var(--line) } .source { fill: var(--paper); stroke: var(--line); stroke-dasharray: 3 }
.harmless { fill: var(--warn-fill); stroke: var(--warn) } .healed { fill: var(--info-fill); stroke: var(--info) }
.blamed { fill: var(--bad-fill); stroke: var(--bad); stroke-width: 2 }
)css";

}  // namespace culprit::detail
