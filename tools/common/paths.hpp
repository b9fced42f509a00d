#pragma once

#include <unistd.h>

#include <culprit/repro/label.hpp>
#include <fstream>
#include <set>

#include "common/text.hpp"

namespace tool {

/// What a model that culprit wrote has among its last bytes.
inline constexpr std::string_view written_mark = "culprit.written";

inline void write_bytes(const std::filesystem::path& file, std::string_view bytes) {
  if (!(std::ofstream(file, std::ios::binary) << bytes << std::flush))
    throw culprit::harness_error("cannot write " + in_quotes(file.string()) + ": " +
                                 std::generic_category().message(errno));
}

/// Both paths must be absolute and normal.
inline bool lies_in(const std::filesystem::path& file, const std::filesystem::path& folder) {
  return (file / "").native().starts_with((folder / "").native());
}

/// Only a try shows a name that is too long, or a disk that is read-only.
inline void check_writable(const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  std::error_code unknown;
  fs::path first_new = fs::absolute(path);
  while (!fs::exists(first_new.parent_path(), unknown) && first_new.has_relative_path())
    first_new = first_new.parent_path();
  const bool is_there = fs::exists(fs::symlink_status(path, unknown));
  if (is_there ? ::access(path.c_str(), W_OK) == 0 || errno == ENOENT
               : std::ofstream(first_new) && fs::remove(first_new))
    return;
  throw culprit::bad_input("cannot write '" + path.string() + "': " + std::generic_category().message(errno));
}

inline void check_is_one_reproducer(const std::filesystem::path& folder) {
  if (!std::filesystem::exists(folder / "bundle.json") && std::filesystem::exists(folder / "1" / "bundle.json"))
    throw culprit::bad_input("'" + folder.string() + "' holds reproducers; expected one of them, such as '" +
                             (folder / "1").string() + "'");
}

/// Whether a file holds nothing that could be lost: it is empty, or a report or a model that culprit wrote.
inline bool may_be_replaced(const std::filesystem::path& file) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(file, absent) || std::filesystem::is_empty(file, absent)) return true;
  std::ifstream stream(file, std::ios::binary);
  std::string start(256, '\0'), end(256, '\0');
  stream.read(start.data(), std::ssize(start));
  stream.clear();
  stream.seekg(
      std::max<std::streamoff>(0, static_cast<std::streamoff>(std::filesystem::file_size(file)) - std::ssize(end)));
  stream.read(end.data(), std::ssize(end));
  const auto has = [&](const char* text) { return start.find(text) != std::string::npos; };
  return start.starts_with("digraph culprit {") || has("<title>culprit: ") ||
         (has("\"verdict\": ") && has("\"ops_compiled\": ")) || end.find(written_mark) != std::string::npos;
}

/// Throws bad_input before the search, which may take hours.
inline void check_outputs(const std::optional<std::filesystem::path>& repro,
                          const std::vector<std::optional<std::filesystem::path>>& files,
                          const std::vector<std::filesystem::path>& models,
                          const std::vector<std::filesystem::path>& inputs) {
  namespace fs = std::filesystem;
  if (repro) check_writable(*repro);
  if (repro) culprit::check_bundle_folder(*repro);
  std::set<fs::path> taken;
  if (repro) taken.insert(fs::weakly_canonical(fs::absolute(*repro)));
  for (const auto& file : files) {
    if (!file) continue;
    std::error_code absent;
    if (fs::is_directory(*file, absent) || !fs::is_directory(fs::absolute(*file).parent_path(), absent))
      throw culprit::bad_input("cannot write '" + file->string() + "'; expected a file in a folder that exists");
    check_writable(*file);
    const auto is_it = [&](const fs::path& other) { return fs::equivalent(*file, other, absent); };
    if (std::ranges::any_of(models, is_it))
      throw culprit::bad_input("'" + file->string() +
                               "' is the model, or holds its weights; expected another file to write");
    const fs::path full = fs::weakly_canonical(fs::absolute(*file));
    const bool is_in_repro = repro && fs::equivalent(full.parent_path(), *repro, absent);
    if (!taken.insert(full).second || is_in_repro || std::ranges::any_of(inputs, is_it))
      throw culprit::bad_input("'" + file->string() +
                               "' clashes with another option's path; expected a file of its own");
    if (!may_be_replaced(*file))
      throw culprit::bad_input("'" + file->string() +
                               "' exists, and culprit did not write it; expected another name, or that file removed");
  }
}

}  // namespace tool
