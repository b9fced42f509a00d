#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <memory>

namespace culprit::detail {

/// Null if the file cannot be mapped.
inline std::shared_ptr<const char> map_file(const std::filesystem::path& file, std::size_t size) {
  const int opened = ::open(file.c_str(), O_RDONLY | O_CLOEXEC);
  void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, opened, 0);
  if (opened >= 0) ::close(opened);
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<const char*>(start), [size](const char* bytes) { ::munmap(const_cast<char*>(bytes), size); }};
}

}  // namespace culprit::detail
