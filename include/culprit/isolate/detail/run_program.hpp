#pragma once

#include <chrono>
#include <cstdio>
#include <culprit/isolate/detail/process.hpp>
#include <filesystem>
#include <string>
#include <thread>
#include <vector>

namespace culprit::detail {

/// How a program that ran to its own end did so.
struct program_result {
  std::optional<int> exit_status;  // nothing if a signal ended it
  std::string ending, log;
};

/// Passes on when a job enters and leaves the queue, so that whoever times this process can stop the clock.
class queue_watch {
 public:
  void look_at(child_process& program) {
    const bool waits = is_in_queue(program.log());
    if (std::exchange(was_waiting_, waits) != waits)
      std::fputs(waits ? "srun: job queued and waiting for resources\n" : "srun: job has been allocated resources\n",
                 stderr);
  }

 private:
  bool was_waiting_ = false;
};

inline void wait_for_end(child_process& program) {
  for (queue_watch queue; !program.has_ended(); queue.look_at(program)) program.wait_briefly();
}

/// Of a program that has ended, perhaps behind a launcher; nothing if it is to be started again. Throws harness_error
/// if it was told to stop, or if its job was cancelled or refused: none of these says anything about the model.
inline std::optional<program_result> result_of(child_process& program, int attempt) {
  constexpr int most_refusals = 4, past_signals = 128;
  const std::string said = program.log();
  program_result out{program.exit_status(), program.ending(), without_slurm_chatter(said)};
  if (out.exit_status == 0) return out;
  const auto slurm_says = [&](std::string_view words) { return slurm_line_with(said, words); };
  if (!slurm_says("DUE TO TIME LIMIT").empty()) throw backend_timeout("no answer within the job's time limit", out.log);
  for (const std::string_view words : {"CANCELLED", "cancelled", "has been revoked", "Force Terminated"}) {
    if (!slurm_says(words).empty()) throw harness_error("the job was cancelled: " + printable(slurm_says(words)));
  }
  // A shell or a launcher gives 128 and the number of the signal that ended its program.
  if (program.was_told_to_stop() || out.exit_status == past_signals + SIGTERM)
    throw harness_error("the command was told to stop: " + printable(out.ending));
  if (out.exit_status > past_signals && !slurm_says(" task").empty()) {
    const int signal = *std::exchange(out.exit_status, {}) - past_signals;
    out.ending = killed_by(signal, out.log);
  }
  const std::string_view refusal =
      slurm_says("Unable to ").empty() ? slurm_says("Job submit/allocate failed") : slurm_says("Unable to ");
  if (refusal.empty() || !slurm_says(" task").empty()) return out;
  if (attempt >= most_refusals) throw harness_error("the job was refused: " + printable(refusal));
  std::this_thread::sleep_for(std::chrono::milliseconds(250 << attempt));
  return std::nullopt;
}

/// A program's messages may repeat its command line. This takes out what could be a secret in that: the value of a
/// setting, what follows a flag such as --token, and a long word with a digit that is no file.
inline program_result without_secrets(program_result result, const std::vector<std::string>& line) {
  constexpr std::size_t shortest = 6, long_word = 16;
  for (std::size_t i = 1; i < line.size(); ++i) {
    const std::string secret = line[i].substr(line[i].find('=') + 1);
    const auto names_it = [&](std::string_view word) {
      return line[i - 1].starts_with('-') && says(line[i - 1], word);
    };
    std::error_code absent;
    const bool is_secret = secret != line[i] ||
                           std::ranges::any_of(std::array{"token", "key", "secret", "pass", "auth"}, names_it) ||
                           (secret.size() >= long_word && secret.find_first_of("0123456789") != std::string::npos &&
                            !std::filesystem::exists(secret, absent));
    if (!is_secret || secret.size() < shortest) continue;
    for (std::string* text : {&result.ending, &result.log}) {
      for (std::size_t at = text->find(secret); at != std::string::npos; at = text->find(secret, at + 3))
        text->replace(at, secret.size(), "...");
    }
  }
  return result;
}

inline program_result run_program(const std::vector<std::string>& line) {
  for (int attempt = 1;; ++attempt) {
    child_process program(line.front(), line);
    wait_for_end(program);
    if (std::optional<program_result> out = result_of(program, attempt)) return std::move(*out);
  }
}

}  // namespace culprit::detail
