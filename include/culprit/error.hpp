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

/// A policy asked for a region that is empty, or that holds what is no op.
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

/// The CUDA runtime failed during a comparison.
struct device_error : error {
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

/// For what the library's own code must have seen to. To go on without it could blame the wrong node.
inline void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(std::string("culprit has a bug: it requires ") + what);
}

/// Unwinds a search whose budget has run out, or that was cancelled.
struct out_of_budget : harness_error {
  using harness_error::harness_error;
};

/// The length of the UTF-8 character that starts the text; 0 for a control character or a stray byte.
inline std::size_t printable_length(std::string_view text) {
  const auto byte = [&](std::size_t i) { return i < text.size() ? static_cast<unsigned char>(text[i]) : 0; };
  const int lead = byte(0);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const std::size_t length = lead < 0xc2 || lead > 0xf4 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  const int low = lead == 0xc2 || lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  if (byte(1) < low || byte(1) > (lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf)) return 0;
  for (std::size_t i = 2; i < length; ++i) {
    if (byte(i) < 0x80 || byte(i) > 0xbf) return 0;
  }
  return length;
}

}  // namespace detail

/// Keeps users' text on one line and in valid UTF-8, and keeps it from steering a terminal.
inline std::string printable(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string out;
  while (!text.empty()) {
    const std::size_t length = detail::printable_length(text);
    const auto byte = static_cast<unsigned char>(text.front());
    if (length > 0) {
      out += text.substr(0, length);
    } else if (byte == '\n') {
      out += "\\n";
    } else {
      out += {'\\', 'x', digits[byte >> 4U], digits[byte & 15U]};
    }
    text.remove_prefix(length > 0 ? length : 1);
  }
  return out;
}

namespace detail {

inline std::string quote(std::string_view text) { return '\'' + printable(text) + '\''; }

/// "1 op", "2 ops".
template <class Count>
std::string counted(Count count, std::string_view noun) {
  return std::to_string(count).append(" ").append(noun).append(count == 1 ? "" : "s");
}

}  // namespace detail
}  // namespace culprit
