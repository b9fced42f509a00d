#pragma once

#ifndef XXH_INLINE_ALL
#define XXH_INLINE_ALL
#endif
#include <xxhash.h>

#include <charconv>
#include <culprit/error.hpp>
#include <culprit/tensor/detail/file.hpp>
#include <nlohmann/json.hpp>
#include <span>
#include <string>

// Hashes, and JSON files that carry a version and their own checksum.
namespace culprit::detail {

using document = nlohmann::json;

inline std::string to_hex(XXH128_hash_t hash) {
  std::string out;
  for (const std::uint64_t half : {hash.high64, hash.low64}) {
    for (unsigned shift = 64; shift > 0; shift -= 4) out += "0123456789abcdef"[(half >> (shift - 4)) & 15U];
  }
  return out;
}

inline std::string hash_of(std::span<const std::byte> bytes) {
  return to_hex(XXH3_128bits(bytes.data(), bytes.size()));
}
inline std::string hash_of(std::string_view text) { return hash_of(std::as_bytes(std::span(text))); }

inline std::string hash_of_file(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_128bits_reset(&state);
  std::vector<char> chunk(std::size_t{1} << 20U);
  while (stream.read(chunk.data(), static_cast<std::streamsize>(chunk.size())) || stream.gcount() > 0)
    XXH3_128bits_update(&state, chunk.data(), static_cast<std::size_t>(stream.gcount()));
  if (!stream.eof()) throw bad_input("cannot read " + quote(file.string()) + ": " + last_system_error());
  return to_hex(XXH3_128bits_digest(&state));
}

/// Writes '%' and each byte that `keep` turns down as %XX.
std::string percent_encode(std::string_view text, const auto& keep) {
  std::string out;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (c != '%' && keep(byte)) {
      out += c;
    } else {
      out += {'%', "0123456789ABCDEF"[byte >> 4U], "0123456789ABCDEF"[byte & 15U]};
    }
  }
  return out;
}

/// JSON holds only valid UTF-8, and users' text may be any bytes.
inline std::string escaped(std::string_view text) {
  return percent_encode(text, [](unsigned char byte) { return byte < 0x80; });
}

inline std::string unescaped(const document& stored) {
  const auto& text = stored.get_ref<const std::string&>();
  std::string out;
  for (std::size_t at = 0; at < text.size(); ++at) {
    unsigned char byte = 0;
    const char* digits = text.data() + at + 1;
    const bool is_code =
        text[at] == '%' && at + 2 < text.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    out += is_code ? static_cast<char>(byte) : text[at];
    if (is_code) at += 2;
  }
  return out;
}

/// The checksum is over the content and not the layout, so a change of line ends does no harm.
inline std::string sealed(document content, int indent = 1) {
  content["checksum"] = hash_of(content.dump());
  return content.dump(indent) + '\n';
}

inline document parse_document(std::string_view text) {
  const auto limit_depth = [](int depth, document::parse_event_t, const document&) {
    if (depth > 100) throw bad_input("it nests more than 100 deep");
    return true;
  };
  document content = document::parse(text, limit_depth, false);
  if (!content.is_object()) throw bad_input("it is cut short, or not JSON");
  return content;
}

inline void check_version(const document& content, int newest) {
  const auto version = content.find("version");
  if (version == content.end() || !version->is_number_unsigned() || *version == 0) throw bad_input("it has no version");
  if (version->get<std::uint64_t>() > static_cast<std::uint64_t>(newest))
    throw bad_input("it is of version " + version->dump() + ", from a newer culprit; expected " +
                    std::to_string(newest) + " or less");
}

inline document unsealed(document content) {
  const document checksum = content.value("checksum", document());
  content.erase("checksum");
  if (checksum != hash_of(content.dump())) throw bad_input("it was altered: its checksum does not match");
  return content;
}

/// Calls `use(content)`. Whatever is wrong with the file becomes a bad_input that names it.
auto read_sealed(const std::filesystem::path& file, int newest, const auto& use) {
  const std::string text = read_file(file);
  try {
    document content = parse_document(text);
    check_version(content, newest);
    return use(unsealed(std::move(content)));
  } catch (const bad_input& problem) {
    throw bad_input("cannot read " + quote(file.string()) + ": " + problem.what());
  } catch (const document::exception& problem) {
    throw bad_input("cannot read " + quote(file.string()) + ": " + printable(problem.what()));
  }
}

}  // namespace culprit::detail
