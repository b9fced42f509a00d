#pragma once

#include <poll.h>
#include <sys/socket.h>
#ifdef __APPLE__
#include <crt_externs.h>
#include <mach-o/dyld.h>
#include <sys/event.h>
#else
#include <sys/prctl.h>
#endif

#include <array>
#include <culprit/error.hpp>
#include <culprit/system/detail/files.hpp>
#include <fstream>
#include <system_error>
#include <vector>

// What workers need, where Linux and macOS differ.
namespace culprit::detail {

#ifdef __APPLE__

/// Returns false, with errno set, on failure. No program that is started later gets either end.
inline bool open_ends(std::array<int, 2>& ends, bool is_socket) {
  if ((is_socket ? ::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) : ::pipe(ends.data())) != 0) return false;
  for (const int end : ends) ::fcntl(end, F_SETFD, FD_CLOEXEC);
  return true;
}

inline char** own_environment() { return *::_NSGetEnviron(); }

inline std::vector<std::string> own_command_line() { return {*::_NSGetArgv(), *::_NSGetArgv() + *::_NSGetArgc()}; }

inline std::string own_image() {
  std::uint32_t size = 0;
  ::_NSGetExecutablePath(nullptr, &size);
  std::vector<char> path(size);
  ::_NSGetExecutablePath(path.data(), &size);
  return path.data();
}

inline void wait_for_hangup(int socket) {
  const descriptor queue(::kqueue());
  const struct kevent wanted{static_cast<std::uintptr_t>(socket), EVFILT_READ, EV_ADD | EV_CLEAR, 0, 0, nullptr};
  ::kevent(queue.get(), &wanted, 1, nullptr, 0, nullptr);
  for (struct kevent seen{}; (seen.flags & EV_EOF) == 0;) ::kevent(queue.get(), nullptr, 0, &seen, 1, nullptr);
}

/// There they are found by their session alone.
inline void adopt_orphans() {}

#else

/// Returns false, with errno set, on failure. No program that is started later gets either end.
inline bool open_ends(std::array<int, 2>& ends, bool is_socket) {
  return (is_socket ? ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data())
                    : ::pipe2(ends.data(), O_CLOEXEC)) == 0;
}

inline char** own_environment() { return environ; }

inline std::vector<std::string> own_command_line() {
  std::vector<std::string> words;
  std::ifstream stream("/proc/self/cmdline");
  for (std::string word; std::getline(stream, word, '\0');) words.push_back(word);
  return words;
}

/// The running image, even if its file has since been rebuilt.
inline std::string own_image() { return "/proc/self/exe"; }

inline void wait_for_hangup(int socket) {
  pollfd other{socket, POLLRDHUP, 0};
  while (::poll(&other, 1, -1) <= 0) {
  }
}

inline void adopt_orphans() { ::prctl(PR_SET_CHILD_SUBREAPER, 1); }

#endif

/// Our end and theirs. Of a pipe, ours reads.
inline std::pair<descriptor, descriptor> make_ends(bool is_socket) {
  std::array<int, 2> ends{};
  if (!open_ends(ends, is_socket))
    throw harness_error(std::string("cannot make a ") + (is_socket ? "socket: " : "pipe: ") +
                        std::generic_category().message(errno));
  return {descriptor(ends[0]), descriptor(ends[1])};
}

}  // namespace culprit::detail
