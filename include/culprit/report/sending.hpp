#pragma once

#include <cctype>
#include <culprit/search/report.hpp>
#include <filesystem>
#include <string>
#include <string_view>

namespace culprit {

namespace detail {

/// Of Python, of a debugger or a sanitizer, of Java or Rust, and of glibc.
inline bool is_stack_frame(std::string_view line) {
  const std::size_t indent = line.find_first_not_of(" \t");
  if (indent == std::string_view::npos) return false;
  const std::string_view text = line.substr(indent);
  const bool is_numbered = text.size() > 1 && text[0] == '#' && std::isdigit(static_cast<unsigned char>(text[1])) != 0;
  return is_numbered || text.starts_with("File \"") || text.starts_with("frame #") || text.starts_with("Traceback (") ||
         (indent > 0 && text.starts_with("at ")) || (text.ends_with(']') && text.find("[0x") != std::string_view::npos);
}

/// Node names look like paths too, so only those count that start in a folder of this machine.
inline std::string without_folders(std::string_view text) {
  namespace fs = std::filesystem;
  std::string out;
  for (std::size_t at = 0; at < text.size();) {
    const bool has_drive = text.substr(at + 1, 2) == ":\\" || text.substr(at + 1, 2) == ":/";
    const std::size_t root = has_drive ? at + 2 : at;
    const bool may_start =
        (has_drive || text[at] == '/') && (at == 0 || std::isalnum(static_cast<unsigned char>(text[at - 1])) == 0);
    std::size_t end = may_start ? (std::min)(text.find_first_of(" \t\n'\",:;()[]<>", root), text.size()) : at + 1;
    const std::size_t second = may_start ? text.find_first_of("/\\", root + 1) : end;
    std::error_code absent;
    if (second >= end || second == root + 1 || !fs::is_directory(text.substr(at, second - at), absent)) {
      out += text[at++];
      continue;
    }
    // A folder's name may hold spaces.
    for (std::size_t slash = end;
         (slash = text.find_first_of("/\\", slash + 1)) < text.find('\n', at) && slash - at < 256;) {
      if (fs::is_directory(text.substr(at, slash - at), absent))
        end = (std::max)(end, (std::min)(text.find_first_of(" \t\n'\",:;()[]<>", slash), text.size()));
    }
    const fs::path path = text.substr(at, end - at);
    out += fs::is_directory(path, absent) ? "..." : ".../" + path.filename().string();
    at = end;
  }
  return out;
}

}  // namespace detail

/// A backend's message or log without its stack traces, and with only the names of the files that it mentions.
inline std::string for_sending(std::string_view text) {
  std::string out;
  std::size_t frame_indent = std::string_view::npos;
  for (std::size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = (std::min)(text.find('\n', at), text.size());
    const std::string_view line = text.substr(at, end - at);
    // A frame's source lines are indented under it.
    const std::size_t indent = line.find_first_not_of(" \t");
    if (frame_indent != std::string_view::npos && indent > frame_indent) continue;
    frame_indent = detail::is_stack_frame(line) ? indent : std::string_view::npos;
    if (frame_indent == std::string_view::npos) out.append(out.empty() ? "" : "\n").append(line);
  }
  return detail::without_folders(out);
}

/// The report with every such text cleaned, and without a tool's advice, which may repeat its command line.
inline report for_sending(report r) {
  const auto clean = [](outcome& result) {
    result.message = for_sending(result.message);
    result.log = for_sending(result.log);
  };
  for (finding& found : r.culprits) clean(found.evidence);
  for (doubt& suspect : r.doubts) clean(suspect.evidence);
  for (outcome& other : r.other_failures) clean(other);
  for (step& s : r.steps) clean(s.result);
  for (auto* result : {&r.whole, &r.healed, &r.smallest_failing}) {
    if (*result) clean(**result);
  }
  for (std::string& warning : r.warnings) warning = for_sending(warning);
  r.obstacle = for_sending(r.obstacle);
  r.next.clear();
  return r;
}

}  // namespace culprit
