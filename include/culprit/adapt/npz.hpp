#pragma once

#include <zip.h>

#include <array>
#include <culprit/tensor/npy.hpp>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>

namespace culprit {

namespace detail {

/// The bytes of one .npy entry. It may unpack to far more than its array needs, so that is checked on the way.
inline std::string read_npz_entry(zip_file_t* entry) {
  constexpr std::size_t longest_header = 1 << 20;
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  std::optional<npy_layout> layout;
  // To the end and not to the stated size: that is when libzip checks the CRC.
  for (zip_int64_t got = 0; (got = zip_fread(entry, chunk.data(), chunk.size())) != 0;) {
    if (got < 0) throw bad_input(zip_file_strerror(entry));
    bytes.append(chunk.data(), static_cast<std::size_t>(got));
    if (!layout && bytes.size() > longest_header) layout = read_npy_layout(bytes);
    if (layout && bytes.size() - longest_header > layout->size)
      throw bad_input("it goes on far past its array; expected " + counted(layout->size, "byte") + " of data");
  }
  return bytes;
}

/// Each wanted entry by name, as `parse(bytes)` gives it.
template <class T>
std::map<std::string, T> read_npz(const std::filesystem::path& file,
                                  const std::function<bool(const std::string&)>& wanted, T (*parse)(std::string_view)) {
  const auto refuse = [&](const std::string& why) {
    return bad_input("cannot read " + detail::quote(file.string()) + ": " + why);
  };
  int code = 0;
  const std::unique_ptr<zip_t, void (*)(zip_t*)> archive(zip_open(file.c_str(), ZIP_RDONLY, &code), zip_discard);
  if (!archive) throw refuse(code == ZIP_ER_NOENT ? "there is no such file" : "it is not a whole .npz archive");

  std::map<std::string, T> arrays;
  const auto count = static_cast<zip_uint64_t>(zip_get_num_entries(archive.get(), 0));
  for (zip_uint64_t i = 0; i < count; ++i) {
    const char* listed = zip_get_name(archive.get(), i, 0);
    const std::string name = listed == nullptr ? "" : listed;
    if (!name.ends_with(".npy") || name.starts_with("__MACOSX/")) continue;
    const std::string key = name.substr(0, name.size() - 4);
    if (wanted && !wanted(key)) continue;
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> entry(zip_fopen_index(archive.get(), i, 0), zip_fclose);
    if (!entry) throw refuse(detail::quote(name) + ": " + zip_strerror(archive.get()));
    try {
      arrays.insert_or_assign(key, parse(read_npz_entry(entry.get())));
    } catch (const bad_input& problem) {
      throw refuse(detail::quote(name) + ": " + problem.what());
    }
  }
  return arrays;
}

}  // namespace detail

/// The arrays of a .npz file, compressed or not, by name; with `wanted`, only those. Needs libzip.
inline std::map<std::string, buffer> load_npz(const std::filesystem::path& file,
                                              const std::function<bool(const std::string&)>& wanted = {}) {
  return detail::read_npz(file, wanted, parse_npy);
}

}  // namespace culprit
