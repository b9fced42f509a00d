#pragma once

#include <sys/socket.h>

#include <charconv>
#include <culprit/isolate/detail/run_program.hpp>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace culprit::detail {

/// A program that stays up. It reads one request from each line of its standard input, as words with tabs between
/// them, and ends each with the line "culprit: STATUS" on its standard output.
class serving_program {
 public:
  explicit serving_program(std::vector<std::string> line) : line_(std::move(line)) {}

  /// `has_results` says whether a request has left any.
  program_result ask(const std::vector<std::string>& words, const std::function<bool()>& has_results) {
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
        // Success with nothing to show may be another task's late answer to the request before.
        if (status == 0 && is_reused && !has_results()) {
          expect_no_answer(std::chrono::seconds(1));
          program_.reset();
          continue;
        }
        const std::string log = without_slurm_chatter(program_->log());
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
    descriptor their_end;
    std::tie(socket_, their_end) = make_ends(true);
    heard_.clear();
    program_.emplace(line_.front(), line_, -1, their_end.get());
  }

  /// Nothing if the program ended.
  std::optional<int> converse(const std::string& request) {
    expect_no_answer({});
    program_->clear_log();
    static_cast<void>(::send(socket_.get(), request.data(), request.size(), MSG_NOSIGNAL));

    for (queue_watch queue;; queue.look_at(*program_)) {
      const bool has_ended = program_->has_ended();
      if (!program_->wait_briefly(socket_.get(), POLLIN)) {
        if (has_ended) return std::nullopt;
        continue;
      }
      if (!hear()) return wait_for_end(*program_), std::nullopt;
      if (const std::optional<int> status = take_status()) return status;
    }
  }

  /// False if there is nothing to read.
  bool hear() {
    std::array<char, 4096> chunk;
    const ssize_t count = ::recv(socket_.get(), chunk.data(), chunk.size(), MSG_DONTWAIT);
    if (count > 0) heard_.append(chunk.data(), static_cast<std::size_t>(count));
    return count > 0;
  }

  /// Several tasks would write the same files at once.
  void expect_no_answer(std::chrono::milliseconds patience) {
    pollfd answer{socket_.get(), POLLIN, 0};
    for (int round = 0; round < 16 && ::poll(&answer, 1, static_cast<int>(patience.count())) > 0 && hear(); ++round) {
    }
    if (take_status())
      throw harness_error(quote(line_.front()) +
                          " answers a request twice; expected one task, as with srun --ntasks=1");
  }

  /// Drops whole lines. A runtime may print on the same stream, and leave its last line open.
  std::optional<int> take_status() {
    constexpr std::string_view mark = "culprit: ";
    for (std::size_t end = heard_.find('\n'); end != std::string::npos; end = heard_.find('\n')) {
      const std::size_t at = heard_.rfind(mark, end);
      int status = 0;
      const bool is_answer =
          at != std::string::npos && std::from_chars(&heard_[at + mark.size()], &heard_[end], status).ec == std::errc();
      heard_.erase(0, end + 1);
      if (is_answer) return status;
    }
    heard_.erase(0, heard_.size() - std::min<std::size_t>(heard_.size(), 64));
    return std::nullopt;
  }

  std::vector<std::string> line_;
  std::string heard_;
  std::optional<child_process> program_;
  descriptor socket_;
};

}  // namespace culprit::detail
