#pragma once

#include <cctype>
#include <charconv>
#include <culprit/store/detail/made_up.hpp>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace culprit {

/// The extents that the symbols of a printed signature stand for.
struct symbols {
  std::map<std::string, std::int64_t> known{};
  std::optional<std::int64_t> otherwise{};
};

/// One input of a printed signature.
struct input_form {
  std::string name;  ///< empty if it has none
  dtype type = dtype::int64;
  dims shape;
  std::optional<std::int64_t> integer;  ///< the value of a `Sym(s0)`
};

namespace detail {

class signature_parser {
 public:
  signature_parser(std::string_view text, const symbols& extents)
      : rest_(text), length_(text.size()), extents_(extents) {}

  std::vector<input_form> run() && {
    accept("\xEF\xBB\xBF");
    std::vector<input_form> out;
    while (skip_space(), !rest_.empty()) {
      out.push_back(form());
      accept(",");
    }
    return out;
  }

 private:
  [[nodiscard]] bad_input refusal(const std::string& wanted) const {
    return bad_input{"the signature has " + (rest_.empty() ? "its end" : quote(rest_.substr(0, 12))) + " at byte " +
                     std::to_string(length_ - rest_.size()) + "; expected " + wanted};
  }

  void skip_space() { rest_.remove_prefix((std::min)(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) throw refusal(quote(token));
  }

  std::string_view word(const char* wanted) {
    skip_space();
    const std::size_t end = (std::min)(rest_.find_first_of(" \t\r\n:,[](){}\"'"), rest_.size());
    if (end == 0) throw refusal(wanted);
    return std::exchange(rest_, rest_.substr(end)).substr(0, end);
  }

  std::int64_t extent() {
    const std::string text(word("an extent or a symbol"));
    if (std::isalpha(static_cast<unsigned char>(text.front())) != 0 || text.front() == '_') {
      const auto known = extents_.known.find(text);
      if (known != extents_.known.end()) return known->second;
      if (extents_.otherwise) return *extents_.otherwise;
      throw bad_input("the symbol " + quote(text) + " has no extent; expected one for it, or a default");
    }
    std::int64_t value = 0;
    const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (problem != std::errc() || end != text.data() + text.size() || value < 0)
      throw bad_input(quote(text) + " is no extent");
    return value;
  }

  dims bracketed() {
    dims out;
    for (expect("["); !accept("]");) {
      if (out.size() == 64) throw refusal("at most 64 axes");
      if (!out.empty()) expect(",");
      out.push_back(extent());
    }
    return out;
  }

  static dtype dtype_named(std::string_view name) {
    constexpr std::array<std::string_view, dtype_table.size()> brief{"b8",   "i8",  "i16", "i32",      "i64",    "u8",
                                                                     "u16",  "u32", "u64", "f8e4m3fn", "f8e5m2", "f16",
                                                                     "bf16", "f32", "f64", "c64",      "c128"};
    for (std::size_t i = 0; i < brief.size(); ++i) {
      if (name == brief[i] || name == dtype_table[i].name) return static_cast<dtype>(i);
    }
    throw bad_input("there is no dtype " + quote(name) + "; expected one such as f32, bf16 or i64");
  }

  input_form form() {
    input_form out;
    bool is_quoted = accept("\"");
    std::string_view type = word("a name or a dtype");
    if (!is_quoted && accept(":")) {
      out.name = type;
      is_quoted = accept("\"");
      type = word("a dtype");
    }
    if (type == "Sym") {
      expect("(");
      out.integer = extent();
      expect(")");
    } else {
      out.type = dtype_named(type);
      out.shape = bracketed();
      checked_bytes(out.type, out.shape);
    }
    if (is_quoted) expect("\"");
    return out;
  }

  std::string_view rest_;
  std::size_t length_;
  const symbols& extents_;
};

}  // namespace detail

/// Reads a list such as `x: f32[s0, 768], i64[], Sym(s0)`. Throws bad_input.
inline std::vector<input_form> parse_signature(std::string_view text, const symbols& extents = {}) {
  return detail::signature_parser(text, extents).run();
}

/// Floats are standard normal, a `Sym` is an int64 of rank 0, and all else is zero. At most 4 GiB.
inline buffer make_input(const input_form& form, std::uint64_t seed = 0) {
  buffer out = detail::made_up(form.type, form.shape, seed);
  if (form.integer) out.as<std::int64_t>()[0] = *form.integer;
  return out;
}

inline std::vector<buffer> make_inputs(std::string_view signature, const symbols& extents = {},
                                       std::uint64_t seed = 0) {
  std::vector<buffer> out;
  for (const input_form& form : parse_signature(signature, extents))
    out.push_back(make_input(form, seed * 1'000'003 + out.size()));
  return out;
}

}  // namespace culprit
