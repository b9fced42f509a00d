#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

// Reading the stderr of a program that a launcher, such as Slurm's srun, has started.
namespace culprit::detail {

inline std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  for (std::size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = (std::min)(text.find('\n', at), text.size());
    if (text.find_first_not_of(" \t\r", at) < end) lines.push_back(text.substr(at, end - at));
  }
  return lines;
}

inline bool says(std::string_view text, std::string_view words) { return text.find(words) != std::string_view::npos; }

inline bool is_from_slurm(std::string_view line) {
  // A step's messages start with the time, as a program's own may; older ones with the daemon's name.
  const bool has_time = line.starts_with("[2") && says(line, "] ");
  if (has_time) line.remove_prefix(line.find("] ") + 2);
  const bool is_of_step = says(line, "*** STEP ") || says(line, "*** JOB ") || says(line, "StepId=");
  return line.starts_with("srun: ") || line.starts_with("salloc: ") || line.starts_with("slurmstepd") ||
         (has_time && is_of_step);
}

/// What a launcher adds after the program's own last words.
inline bool is_from_launcher(std::string_view line) {
  constexpr std::array<std::string_view, 7> starts{
      "mpirun ",       "mpiexec ", "make: ***", "make[", "ERROR conda.cli.", "command terminated with exit code",
      "Connection to "};
  return is_from_slurm(line) ||
         std::any_of(starts.begin(), starts.end(), [&](std::string_view start) { return line.starts_with(start); });
}

/// The last line that is not a launcher's, or else the last of all.
inline std::string_view last_words(std::string_view log) {
  const std::vector<std::string_view> lines = lines_of(log);
  const auto own = std::find_if_not(lines.rbegin(), lines.rend(), is_from_launcher);
  return own != lines.rend() ? *own : lines.empty() ? std::string_view() : lines.back();
}

/// The last line of Slurm's that holds these words, or nothing.
inline std::string_view slurm_line_with(std::string_view log, std::string_view words) {
  std::string_view found;
  for (const std::string_view line : lines_of(log)) {
    if (is_from_slurm(line) && says(line, words)) found = line;
  }
  return found;
}

/// Whether Slurm's last word on the matter is that the job or its step waits for its turn, or for a node to boot.
inline bool is_in_queue(std::string_view log) {
  constexpr std::array<std::string_view, 4> waiting{"queued and waiting", "step creation temporarily disabled",
                                                    "Waiting for resource configuration", "Waiting for nodes to boot"};
  constexpr std::array<std::string_view, 5> running{"has been allocated", "Granted job allocation", "Step created",
                                                    "are ready for job", "tasks started"};
  bool waits = false;
  for (const std::string_view line : lines_of(log)) {
    const auto is_said = [&](std::string_view words) { return is_from_slurm(line) && says(line, words); };
    if (std::any_of(waiting.begin(), waiting.end(), is_said)) waits = true;
    if (std::any_of(running.begin(), running.end(), is_said)) waits = false;
  }
  return waits;
}

/// This process's environment, for a program that may be srun. Within an allocation that would start a task for each
/// of its slots, and only when it is verbose does it say that a node is booting.
inline std::vector<std::string> environment_for_launchers(char** current) {
  std::vector<std::string> out{"SLURM_NTASKS=1", "SLURM_NPROCS=1", "SLURM_DEBUG=1"};
  for (; *current != nullptr; ++current) {
    const std::string_view setting = *current;
    if (!setting.starts_with("SLURM_NTASKS") && !setting.starts_with("SLURM_NPROCS=") &&
        !setting.starts_with("SLURM_DEBUG="))
      out.emplace_back(setting);
  }
  return out;
}

/// A log without what srun says only because it is verbose.
inline std::string without_slurm_chatter(std::string_view log) {
  std::string out;
  for (const std::string_view line : lines_of(log)) {
    if (!line.starts_with("srun: ") || says(line, "error")) out.append(out.empty() ? "" : "\n").append(line);
  }
  return out;
}

}  // namespace culprit::detail
