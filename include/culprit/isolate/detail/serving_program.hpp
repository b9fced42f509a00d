#pragma once

#include <sys/socket.h>

#include <charconv>
#include <culprit/isolate/detail/run_program.hpp>
#include <optional>
#include <string>
#include <vector>

namespace culprit::detail {

/// A program that stays up. It reads one request from each line of its standard input, as words with tabs between
/// them, and ends each with the line "culprit: STATUS" on its standard output.
class serving_program {
 public:
  explicit serving_program(std::vector<std::string> line) : line_(std::move(line)) {}

  program_result ask(const std::vector<std::string>& words) {
    std::string request;
    for (const std::string& word : words) {
      if (word.find_first_of("\t\r\n") != std::string::npos)
        throw harness_error("cannot hand over " + quote(word) + "; expected a path without tabs or line ends");
      request += word + '\t';
    }
    request.back() = '\n';
    for (int refusals = 1;;) {
      const bool is_reused = program_.has_value();
      if (!is_reused) start();
      if (const std::optional<int> status = converse(request)) {
        const std::string log = program_->log();
        return {status, with_last_words("answered with status " + std::to_string(*status), log), log};
      }
      child_process& ended = *program_;
      const std::shared_ptr<void> forget(nullptr, [this](void*) { program_.reset(); });
      const std::optional<program_result> result = result_of(ended, refusals++);
      // An earlier request may have broken it, and this one must not be blamed for that.
      if (!result || is_reused) continue;
      if (result->exit_status == 0)
        throw harness_error(quote(line_.front()) + " ended without an answer; expected the line 'culprit: 0'");
      return *result;
    }
  }

 private:
  void start() {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      throw harness_error("cannot make a socket: " + last_system_error());
    socket_ = descriptor(ends[0]);
    const descriptor their_end(ends[1]);
    program_.emplace(line_.front(), line_, -1, their_end.get());
  }

  /// Nothing if the program ended.
  std::optional<int> converse(const std::string& request) {
    program_->clear_log();
    static_cast<void>(::send(socket_.get(), request.data(), request.size(), MSG_NOSIGNAL));
    std::string heard;
    std::array<char, 4096> chunk;
    for (queue_watch queue;; queue.look_at(*program_)) {
      const bool has_ended = program_->has_ended();
      if (!program_->wait_briefly(socket_.get(), POLLIN)) {
        if (has_ended) return std::nullopt;
        continue;
      }
      const ssize_t count = ::recv(socket_.get(), chunk.data(), chunk.size(), 0);
      if (count <= 0) return wait_for_end(*program_), std::nullopt;
      heard.append(chunk.data(), static_cast<std::size_t>(count));
      if (const std::optional<int> status = take_status(heard)) return status;
    }
  }

  /// Drops whole lines. A runtime may print on the same stream, and leave its last line open.
  static std::optional<int> take_status(std::string& heard) {
    constexpr std::string_view mark = "culprit: ";
    for (std::size_t end = heard.find('\n'); end != std::string::npos; end = heard.find('\n')) {
      const std::size_t at = heard.rfind(mark, end);
      int status = 0;
      if (at != std::string::npos && std::from_chars(&heard[at + mark.size()], &heard[end], status).ec == std::errc())
        return status;
      heard.erase(0, end + 1);
    }
    heard.erase(0, heard.size() - std::min<std::size_t>(heard.size(), 64));
    return std::nullopt;
  }

  std::vector<std::string> line_;
  std::optional<child_process> program_;
  descriptor socket_;
};

}  // namespace culprit::detail
