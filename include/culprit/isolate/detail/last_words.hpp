#pragma once

#include <cxxabi.h>
#include <execinfo.h>
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <culprit/backend/backend.hpp>
#include <culprit/judge/outcome.hpp>
#include <filesystem>
#include <fstream>

namespace culprit::detail {

inline int last_words_file = -1;

/// It calls only what is safe after a fault, and then dies of the same signal.
inline void write_last_words(int signal) {
  static volatile std::sig_atomic_t fatal = 0;
  if (fatal == 0) {
    fatal = signal;
    // The unwinder may wait for a lock that the faulty code holds.
    std::signal(SIGALRM, write_last_words);
    ::alarm(2);
    const char* stage = backend_stage;
    for (const std::string_view text : {stage == nullptr ? "" : stage, "\n"}) {
      [[maybe_unused]] const ssize_t written = ::write(last_words_file, text.data(), text.size());
    }
    std::array<void*, 14> frames{};
    ::backtrace_symbols_fd(frames.data(), ::backtrace(frames.data(), static_cast<int>(frames.size())), last_words_file);
  }
  std::signal(fatal, SIG_DFL);
  ::raise(fatal);
}

/// A handler that is there already, such as a sanitizer's, stays.
inline void leave_last_words(const std::filesystem::path& file) {
  last_words_file = ::open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  std::array<void*, 1> first{};
  ::backtrace(first.data(), 1);            // it loads the unwinder
  static std::array<char, 1 << 16> spare;  // for when the stack has overflowed
  const stack_t stack{spare.data(), 0, spare.size()};
  if (stack_t before{}; ::sigaltstack(nullptr, &before) == 0 && before.ss_flags == SS_DISABLE)
    ::sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_handler = write_last_words;
  action.sa_flags = SA_ONSTACK | SA_NODEFER;
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) {
    if (struct sigaction before{}; ::sigaction(signal, nullptr, &before) == 0 && before.sa_handler == SIG_DFL)
      ::sigaction(signal, &action, nullptr);
  }
}

/// From "/folder/library(symbol+0x1a)[0x7f00]", what is the same in every run and on every machine.
inline std::string frame_text(const std::string& line) {
  const std::size_t open = line.rfind('('), plus = line.rfind('+'), close = line.rfind(')');
  if (open == std::string::npos || plus == std::string::npos || plus < open) return "an unknown place";
  const std::string library = std::filesystem::path(line.substr(0, open)).filename(),
                    symbol = line.substr(open + 1, plus - open - 1);
  if (symbol.empty()) return library + line.substr(plus, close - plus);
  const std::unique_ptr<char, void (*)(void*)> plain(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                                     std::free);
  return (plain ? std::string(plain.get()) : symbol).substr(0, 160) + " (" + library + ')';
}

/// Adds the stack to a dead worker's log, and a last line that says where it died.
inline std::string with_stack(std::string log, const std::filesystem::path& file) {
  std::ifstream stream(file);
  std::string stage, innermost;
  if (!std::getline(stream, stage)) return log;
  log.append(log.empty() ? "" : "\n").append(stack_heading) += '\n';
  std::size_t number = 0;
  for (std::string line; std::getline(stream, line);) {
    if (++number <= 2) continue;  // the handler, and the system's call of it
    log += "  at " + frame_text(line) + '\n';
    if (innermost.empty() && line.find("/libc.so") == std::string::npos) innermost = ", in " + frame_text(line);
  }
  return log + "it died" + (stage.empty() ? "" : " while " + stage) + innermost;
}

}  // namespace culprit::detail
