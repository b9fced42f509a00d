#pragma once

#include <culprit/config.hpp>
#include <stdexcept>
#include <string>
#include <string_view>

namespace culprit {

/// The base of everything that the library throws.
struct error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A graph, a value, a file or an option is not what was expected.
struct bad_input : error {
  using error::error;
};

/// A set of ops cannot be cut out: it is empty, or a path leaves it and comes back.
struct bad_region : error {
  using error::error;
};

/// The reference failed on the whole graph, so there is nothing to judge the candidate by.
struct reference_error : error {
  using error::error;
};

/// A backend throws this for a region that it does not claim to run. It is never blamed for it.
struct unsupported : error {
  using error::error;
};

/// An ahead-of-time compiler throws this for a graph that it cannot export.
struct export_error : error {
  using error::error;
};

/// What runs a backend has failed, and not the backend: a full disk, a program that does not start.
/// It ends the search, so that nothing is blamed for it.
struct harness_error : error {
  using error::error;
};

namespace detail {

/// The text of the exception that is being handled.
inline std::string current_message() {
  try {
    throw;
  } catch (const std::exception& failure) {
    return failure.what();
  } catch (const char* text) {
    return text;
  } catch (const std::string& text) {
    return text;
  } catch (...) {
    return "an exception of unknown type";
  }
}

/// Unwinds a search whose budget has run out, or that was cancelled.
struct out_of_budget : harness_error {
  using harness_error::harness_error;
};

/// Keeps users' text on one line, and keeps it from steering a terminal.
inline std::string printable(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string out;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '\n') {
      out += "\\n";
    } else if (byte < 0x20 || byte == 0x7f) {
      out += {'\\', 'x', digits[byte >> 4U], digits[byte & 15U]};
    } else {
      out += c;
    }
  }
  return out;
}

inline std::string quote(std::string_view text) { return '\'' + printable(text) + '\''; }

/// "1 op", "2 ops".
template <class Count>
std::string counted(Count count, std::string_view noun) {
  return std::to_string(count).append(" ").append(noun).append(count == 1 ? "" : "s");
}

}  // namespace detail
}  // namespace culprit
