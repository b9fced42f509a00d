#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#ifdef _WIN32
#include <io.h>
#include <share.h>
#else
#include <sys/file.h>
#include <sys/utsname.h>
#include <unistd.h>
#endif

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <string>
#include <utility>

// What the standard library lacks for files. It keeps <windows.h> out of the user's program.
namespace culprit::detail {

/// Owns a file descriptor.
class descriptor {
 public:
  explicit descriptor(int number = -1) : number_(number) {}
  descriptor(descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  descriptor& operator=(descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~descriptor();

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

/// It lasts as long as the descriptor, and so no longer than the process.
struct file_lock {
  descriptor held{};
  bool is_taken = false;  ///< by another; otherwise errno says why `held` is empty
};

#ifdef _WIN32

inline descriptor::~descriptor() {
  if (number_ >= 0) ::_close(number_);
}

inline bool is_terminal_device(std::FILE* stream) { return ::_isatty(::_fileno(stream)) != 0; }

inline file_lock lock_file(const std::filesystem::path& file) {
  int number = -1;
  const int problem =
      ::_wsopen_s(&number, file.c_str(), _O_WRONLY | _O_CREAT | _O_NOINHERIT, _SH_DENYRW, _S_IREAD | _S_IWRITE);
  return {descriptor(number), problem == EACCES && exists(file)};
}

/// Its C library cannot open a folder.
inline descriptor lock_own_folder(const std::filesystem::path&) { return descriptor(); }
inline std::string host_name() { return ""; }

#else

inline descriptor::~descriptor() {
  if (number_ >= 0) ::close(number_);
}

inline bool is_terminal_device(std::FILE* stream) { return ::isatty(::fileno(stream)) == 1; }

inline file_lock lock_file(const std::filesystem::path& file) {
  descriptor opened(::open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  // Some network file systems have no locks, and that is no reason to stop.
  if (opened && ::flock(opened.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return {.is_taken = true};
  return {std::move(opened)};
}

/// Empty if the folder is locked, or another user's.
inline descriptor lock_own_folder(const std::filesystem::path& folder) {
  descriptor opened(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat facts{};
  const bool is_ours = opened && ::fstat(opened.get(), &facts) == 0 && facts.st_uid == ::geteuid();
  return is_ours && ::flock(opened.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(opened) : descriptor();
}

inline std::string host_name() {
  utsname system{};
  ::uname(&system);
  return system.nodename;
}

#endif

}  // namespace culprit::detail
