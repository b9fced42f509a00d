#pragma once

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <culprit/isolate/detail/launchers.hpp>
#include <culprit/judge/outcome.hpp>
#include <culprit/system/detail/posix.hpp>
#include <culprit/tensor/detail/file.hpp>
#include <optional>
#include <string>
#include <vector>

namespace culprit::detail {

/// Where a worker finds its socket.
inline constexpr int worker_socket = 3;

inline std::string signal_name(int number) {
  constexpr std::array<std::pair<int, const char*>, 11> names{{{SIGSEGV, "SIGSEGV"},
                                                               {SIGABRT, "SIGABRT"},
                                                               {SIGBUS, "SIGBUS"},
                                                               {SIGFPE, "SIGFPE"},
                                                               {SIGILL, "SIGILL"},
                                                               {SIGKILL, "SIGKILL"},
                                                               {SIGTERM, "SIGTERM"},
                                                               {SIGINT, "SIGINT"},
                                                               {SIGTRAP, "SIGTRAP"},
                                                               {SIGPIPE, "SIGPIPE"},
                                                               {SIGXFSZ, "SIGXFSZ"}}};
  for (const auto& [known, name] : names) {
    if (known == number) return name;
  }
  return "signal " + std::to_string(number);
}

inline std::string with_last_words(const std::string& how, std::string_view log) {
  const std::string_view last = last_words(log);
  return last.empty() ? how : how + ": " + std::string(last);
}

/// The last line of stderr belongs only to an abort, since before a fault it is whatever was being logged.
inline std::string killed_by(int signal, std::string_view log) {
  return with_last_words("killed by " + signal_name(signal), signal == SIGABRT ? log : "");
}

/// A program that runs without a shell, and has the end of its stderr kept.
class child_process {
 public:
  /// With a `socket` it is a worker, and gets a session of its own so that Ctrl-C does not pass for a crash.
  /// A `terminal` becomes its standard input and output.
  child_process(const std::string& program, std::vector<std::string> words, int socket = -1, int terminal = -1) {
    descriptor their_end;
    std::tie(stderr_, their_end) = make_ends(false);
    ::fcntl(stderr_.get(), F_SETFL, O_NONBLOCK);

    posix_spawn_file_actions_t files;
    ::posix_spawn_file_actions_init(&files);
    ::posix_spawn_file_actions_adddup2(&files, their_end.get(), STDERR_FILENO);
    if (socket >= 0) ::posix_spawn_file_actions_adddup2(&files, socket, worker_socket);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO}) {
      terminal >= 0 ? ::posix_spawn_file_actions_adddup2(&files, terminal, stream)
                    : ::posix_spawn_file_actions_addopen(&files, stream, "/dev/null", O_RDWR, 0);
    }
    posix_spawnattr_t attributes;
    ::posix_spawnattr_init(&attributes);
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    ::posix_spawnattr_setsigmask(&attributes, &none);
    ::posix_spawnattr_setsigdefault(&attributes, &all);
    ::posix_spawnattr_setflags(&attributes, static_cast<short>(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                                               (socket >= 0 ? POSIX_SPAWN_SETSID : 0)));
    const auto pointers_to = [](std::vector<std::string>& texts) {
      std::vector<char*> out(texts.size() + 1);
      for (std::size_t i = 0; i < texts.size(); ++i) out[i] = texts[i].data();
      return out;
    };
    std::vector<std::string> settings = environment_for_launchers(own_environment());
    const int problem = ::posix_spawnp(&id_, program.c_str(), &files, &attributes, pointers_to(words).data(),
                                       socket >= 0 ? own_environment() : pointers_to(settings).data());
    ::posix_spawnattr_destroy(&attributes);
    ::posix_spawn_file_actions_destroy(&files);
    if (problem != 0)
      throw harness_error("cannot run " + quote(words.front()) + ": " + std::generic_category().message(problem));
  }
  child_process(const child_process&) = delete;
  child_process& operator=(const child_process&) = delete;

  ~child_process() {
    if (has_ended()) return;
    ::kill(id_, SIGKILL);
    while (::waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  [[nodiscard]] pid_t id() const { return id_; }

  /// Reads stderr for a moment at most. True if `other` is ready for `events`.
  bool wait_briefly(int other = -1, short events = 0) {
    std::array<pollfd, 2> watched{{{other, events, 0}, {stderr_.get(), POLLIN, 0}}};
    // Once stderr is closed, the end is usually very near.
    ::poll(watched.data(), watched.size(), stderr_ || other >= 0 ? 20 : 1);
    if (watched[1].revents != 0) drain();
    return watched[0].revents != 0;
  }

  bool has_ended() {
    int status = 0;
    const pid_t seen = status_ ? 0 : ::waitpid(id_, &status, WNOHANG);
    // The status is lost if the program ignores SIGCHLD.
    if (seen != 0) status_ = seen > 0 ? status : W_EXITCODE(255, 0);
    return status_.has_value();
  }

  /// Nothing if a signal ended it.
  [[nodiscard]] std::optional<int> exit_status() const {
    const int status = *status_;
    return WIFEXITED(status) ? std::optional(WEXITSTATUS(status)) : std::nullopt;
  }

  /// By a scheduler or a user, and so through no fault of its own.
  [[nodiscard]] bool was_told_to_stop() const {
    const int signal = fatal_signal();
    return signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
  }

  [[nodiscard]] std::string ending() {
    if (!exit_status()) return killed_by(fatal_signal(), log());
    return with_last_words("exited with status " + std::to_string(*exit_status()), log());
  }

  [[nodiscard]] std::string log() {
    drain();
    return tail_.substr(0, tail_.find_last_not_of(" \t\r\n") + 1);
  }

  void clear_log() {
    drain();
    tail_.clear();
  }

 private:
  [[nodiscard]] int fatal_signal() const {
    const int status = *status_;
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  }

  void drain() {
    constexpr std::size_t kept = 4096, longest_line = 1 << 16;
    std::array<char, 65536> chunk;
    // A bound, so that a program that never stops printing still meets its deadline.
    for (int round = 0; round < 16 && stderr_; ++round) {
      const ssize_t count = ::read(stderr_.get(), chunk.data(), chunk.size());
      if (count == 0) stderr_ = descriptor();
      if (count <= 0) break;
      tail_.append(chunk.data(), static_cast<std::size_t>(count));
      if (tail_.size() <= kept) continue;
      // From the start of a line, since a long message begins with its cause.
      const std::size_t line_start = tail_.rfind('\n', tail_.size() - kept) + 1;
      tail_.erase(0, (std::max)(line_start, tail_.size() - (std::min)(tail_.size(), longest_line)));
    }
  }

  pid_t id_ = 0;
  descriptor stderr_;
  std::optional<int> status_;
  std::string tail_;
};

}  // namespace culprit::detail
