#pragma once

#include <culprit/error.hpp>
#include <sstream>

namespace tool {

inline std::string in_quotes(std::string_view text) { return '\'' + culprit::printable(text) + '\''; }

/// "1 piece", "2 pieces".
inline std::string count_of(std::size_t count, const std::string& noun) {
  return std::to_string(count) + ' ' + noun + (count == 1 ? "" : "s");
}

/// To three digits.
inline std::string rounded(double number) {
  std::ostringstream out;
  out.precision(3);
  out << number;
  return out.str();
}

}  // namespace tool
