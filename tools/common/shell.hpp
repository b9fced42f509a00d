#pragma once

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

#include "common/text.hpp"

// How the tools meet the shell: exit statuses, signals and messages.
namespace tool {

enum exit_status : std::uint8_t { exit_clean = 0, exit_found = 1, exit_bad_input = 2, exit_unexplained = 3 };

inline std::atomic<int> caught_signal = 0;

/// Whether a signal has asked the tool to stop.
inline bool is_interrupted() { return caught_signal != 0; }

inline void note(const std::string& text) { std::cerr << "note: " << text << '\n'; }

/// As a POSIX shell reads it back.
inline std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-./=:,+").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string out = "'";
  for (const char c : word) out += c == '\'' ? std::string("'\"'\"'") : std::string(1, c);
  return out + '\'';
}

inline std::string command_text(const std::vector<std::string>& words) {
  std::string out;
  for (const std::string& word : words) out += (out.empty() ? "" : " ") + shell_word(word);
  return out;
}

/// The first signal lets the search stop in good order; the second ends the tool.
inline void catch_signals() {
  struct sigaction action{};
  action.sa_handler = [](int number) { caught_signal = number; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before{};
    sigaction(number, nullptr, &before);
    if (number != SIGHUP || before.sa_handler != SIG_IGN) sigaction(number, &action, nullptr);  // nohup stays in force
  }
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);  // the files are still wanted after `| head`
}

/// Turns an exception into one line and the status of bad input.
inline int run_main(const char* program, int (*run)(int, char**), int argc, char** argv) {
  int status = exit_bad_input;
  try {
    status = run(argc, argv);
  } catch (const std::exception& problem) {
    std::string line = problem.what();
    std::replace_if(line.begin(), line.end(), [](unsigned char c) { return c < ' '; }, ' ');
    std::cerr << program << ": " << line << '\n';
  }
  return is_interrupted() ? 128 + caught_signal : status;
}

}  // namespace tool
