#pragma once

#include <cerrno>
#include <culprit/error.hpp>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <string_view>
#include <system_error>

namespace culprit::detail {

inline std::string last_system_error() { return std::generic_category().message(errno); }

inline std::string read_file(const std::filesystem::path& file) {
  std::error_code problem;
  const std::uintmax_t size = std::filesystem::file_size(file, problem);
  if (problem) throw bad_input("cannot read " + quote(file.string()) + ": " + problem.message());
  std::string bytes(size, '\0');
  if (!std::ifstream(file, std::ios::binary).read(bytes.data(), static_cast<std::streamsize>(size))) {
    throw bad_input("cannot read " + quote(file.string()) + ": " + last_system_error());
  }
  return bytes;
}

inline bool write_in_place(const std::filesystem::path& file, std::string_view bytes) {
  std::ofstream stream(file, std::ios::binary);
  stream.write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  stream.close();
  return !stream.fail();
}

/// The file has either its old contents or all of the new ones, even if the disk fills up.
inline void write_file(const std::filesystem::path& file, std::string_view bytes) {
  namespace fs = std::filesystem;
  std::error_code problem;
  // Renaming would replace a link or a device such as /dev/stdout instead of writing to it.
  const fs::file_status status = fs::symlink_status(file, problem);
  const bool replace = !fs::exists(status) || fs::is_regular_file(status);
  const fs::path draft = replace ? fs::path(file) += ".part" + std::to_string(std::random_device()()) : file;
  problem.clear();
  if (!write_in_place(draft, bytes)) problem = {errno == 0 ? EIO : errno, std::generic_category()};
  if (replace && !problem) fs::rename(draft, file, problem);
  if (!problem) return;
  const std::string reason = problem.message();
  if (replace) fs::remove(draft, problem);
  throw harness_error("cannot write " + quote(file.string()) + ": " + reason);
}

inline bool is_within(const std::filesystem::path& file, const std::filesystem::path& folder) {
  const std::filesystem::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

inline void make_folder(const std::filesystem::path& folder) {
  std::error_code problem;
  std::filesystem::create_directories(folder, problem);
  if (problem) throw harness_error("cannot make the folder " + quote(folder.string()) + ": " + problem.message());
}

inline void remove_folder(const std::filesystem::path& folder) noexcept {
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
}

}  // namespace culprit::detail
