#pragma once

#include <algorithm>
#include <bit>
#include <charconv>
#include <culprit/error.hpp>
#include <culprit/tensor/buffer.hpp>
#include <culprit/tensor/detail/file.hpp>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace culprit {
namespace detail {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

inline constexpr std::array<std::pair<std::string_view, dtype>, 14> npy_types{{
    {"b1", dtype::boolean},
    {"i1", dtype::int8},
    {"i2", dtype::int16},
    {"i4", dtype::int32},
    {"i8", dtype::int64},
    {"u1", dtype::uint8},
    {"u2", dtype::uint16},
    {"u4", dtype::uint32},
    {"u8", dtype::uint64},
    {"f2", dtype::float16},
    {"f4", dtype::float32},
    {"f8", dtype::float64},
    {"c8", dtype::complex64},
    {"c16", dtype::complex128},
}};

/// The header is a Python dictionary with three keys, in any order and with any spacing.
class npy_header {
 public:
  explicit npy_header(std::string_view text) : text_(text) {}

  [[nodiscard]] std::string_view descr() const {
    const std::string_view rest = after("descr");
    if (rest.starts_with('[')) throw bad_input("it holds records; expected a plain array of numbers");
    const std::size_t end = rest.find(rest.front(), 1);
    if (!is_quote(rest.front()) || end == std::string_view::npos) throw malformed("descr");
    return rest.substr(1, end - 1);
  }

  [[nodiscard]] bool fortran_order() const {
    const std::string_view rest = after("fortran_order");
    if (!rest.starts_with("True") && !rest.starts_with("False")) throw malformed("fortran_order");
    return rest.starts_with("True");
  }

  [[nodiscard]] dims shape() const {
    std::string_view rest = after("shape");
    if (!rest.starts_with('(')) throw malformed("shape");
    dims out;
    // Python 2 wrote an L after each extent.
    for (rest = skip(rest.substr(1), " "); !rest.starts_with(')'); rest = skip(rest, "L, ")) {
      std::int64_t extent = 0;
      const auto [end, problem] = std::from_chars(rest.data(), rest.data() + rest.size(), extent);
      if (problem != std::errc() || out.size() == 64) throw malformed("shape");
      out.push_back(extent);
      rest.remove_prefix(static_cast<std::size_t>(end - rest.data()));
    }
    return out;
  }

 private:
  static bool is_quote(char c) { return c == '\'' || c == '"'; }
  static bad_input malformed(std::string_view key) { return bad_input{"its header has no valid " + quote(key)}; }
  static std::string_view skip(std::string_view text, std::string_view these) {
    return text.substr((std::min)(text.find_first_not_of(these), text.size()));
  }

  [[nodiscard]] std::string_view after(std::string_view key) const {
    const std::size_t colon = text_.find(':', text_.find(key));
    const std::string_view rest = colon == std::string_view::npos ? "" : skip(text_.substr(colon + 1), " \t");
    if (rest.empty()) throw malformed(key);
    return rest;
  }

  std::string_view text_;
};

inline dtype npy_dtype(std::string_view descr) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const auto& [name, type] : npy_types) {
    if (name == code) return type;
  }
  throw bad_input("its dtype is " + quote(descr) + "; expected bool, an integer, a float or a complex type");
}

inline std::optional<std::string_view> npy_code(dtype type) {
  for (const auto& [name, known] : npy_types) {
    if (known == type) return name;
  }
  return std::nullopt;
}

inline void swap_bytes(buffer& values) {
  const std::size_t width = size_of(values.type()) / (is_complex(values.type()) ? 2 : 1);
  for (std::size_t at = 0; at < values.size_bytes(); at += width) {
    std::reverse(values.data() + at, values.data() + at + width);
  }
}

/// What the start of a .npy file says of its data. Strings are rows of characters, on one more axis.
struct npy_layout {
  tensor_view stored;  // without its data
  std::size_t offset = 0, size = 0;
  bool is_text = false, is_swapped = false;
};

inline std::string_view npy_part(std::string_view bytes, std::size_t offset, std::size_t count, const char* what) {
  if (bytes.size() - offset >= count) return bytes.substr(offset, count);
  throw bad_input("it is cut short: expected " + std::to_string(count) + " bytes of " + what + ", found " +
                  std::to_string(bytes.size() - offset));
}

inline npy_layout read_npy_layout(std::string_view bytes) {
  if (!bytes.starts_with(npy_magic)) throw bad_input("it does not start like a .npy file");
  npy_layout out;
  const auto take = [&](std::size_t count, const char* what) {
    return npy_part(bytes, std::exchange(out.offset, out.offset + count), count, what);
  };
  const auto version = static_cast<unsigned char>(take(8, "preamble")[6]);
  if (version < 1 || version > 3)
    throw bad_input("it is .npy version " + std::to_string(version) + "; expected 1 to 3");
  std::size_t length = 0;
  unsigned shift = 0;
  for (const char byte : take(version == 1 ? 2 : 4, "header length")) {
    length |= std::size_t{static_cast<unsigned char>(byte)} << std::exchange(shift, shift + 8);
  }
  const npy_header header(take(length, "header"));
  const std::string_view descr = header.descr();
  std::int64_t width = 0;
  if (descr.size() > 2 && (descr[1] == 'U' || descr[1] == 'S'))
    std::from_chars(descr.data() + 2, descr.data() + descr.size(), width);
  out.is_text = width > 0;
  out.is_swapped = descr.starts_with(std::endian::native == std::endian::little ? '>' : '<');
  out.stored.type = !out.is_text ? npy_dtype(descr) : descr[1] == 'U' ? dtype::uint32 : dtype::uint8;
  out.stored.shape = header.shape();
  if (out.is_text) out.stored.shape.push_back(width);
  out.size = checked_bytes(out.stored.type, out.stored.shape);
  if (header.fortran_order() && out.size > 0) {
    for (const std::int64_t stride : column_major_strides(header.shape()))
      out.stored.strides.push_back(stride * (out.is_text ? width : 1));
    if (out.is_text) out.stored.strides.push_back(1);
  }
  return out;
}

inline buffer npy_elements(npy_layout layout, std::string_view bytes) {
  layout.stored.data = npy_part(bytes, layout.offset, layout.size, "data").data();
  buffer out(layout.stored);
  if (layout.is_swapped) swap_bytes(out);
  return out;
}

/// Adds the file's name to what `parse(bytes)` refuses.
auto parse_file(const std::filesystem::path& file, const auto& parse) {
  const std::string bytes = read_file(file);
  try {
    return parse(bytes);
  } catch (const bad_input& problem) {
    throw bad_input("cannot read " + quote(file.string()) + ": " + problem.what());
  }
}

}  // namespace detail

/// Reads the bytes of a .npy file: versions 1 to 3, either byte order, C or Fortran order.
inline buffer parse_npy(std::string_view bytes) {
  const detail::npy_layout layout = detail::read_npy_layout(bytes);
  if (layout.is_text) throw bad_input("its dtype is text; expected bool, an integer, a float or a complex type");
  return detail::npy_elements(layout, bytes);
}

inline buffer load_npy(const std::filesystem::path& file) { return detail::parse_file(file, parse_npy); }

/// The bytes of a .npy file. NumPy has no bfloat16 or float8, so those are refused.
template <tensor T>
std::string to_npy(const T& source) {
  const buffer dense(view_of(source));
  const auto code = detail::npy_code(dense.type());
  if (!code) throw bad_input("a .npy file cannot hold " + std::string(to_string(dense.type())));
  std::string header = "{'descr': '";
  header.append(std::endian::native == std::endian::little ? "<" : ">").append(*code);
  header += "', 'fortran_order': False, 'shape': (";
  for (const std::int64_t extent : dense.shape()) header.append(std::to_string(extent)).append(",");
  header += ")}";
  header.append(63 - (header.size() + 10) % 64, ' ').append("\n");
  std::string out(detail::npy_magic);
  out += {'\1', '\0', static_cast<char>(header.size() & 0xffU), static_cast<char>(header.size() >> 8U)};
  return out.append(header).append(reinterpret_cast<const char*>(dense.data()), dense.size_bytes());
}

template <tensor T>
void save_npy(const std::filesystem::path& file, const T& source) {
  detail::write_file(file, to_npy(source));
}

}  // namespace culprit
