#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

// Reading the stderr of a program that a launcher, such as Slurm's srun, has started.
namespace culprit::detail {

inline std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  for (std::size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = std::min(text.find('\n', at), text.size());
    if (text.find_first_not_of(" \t\r", at) < end) lines.push_back(text.substr(at, end - at));
  }
  return lines;
}

inline bool says(std::string_view text, std::string_view words) { return text.find(words) != std::string_view::npos; }

inline bool is_from_slurm(std::string_view line) {
  return line.starts_with("srun: ") || line.starts_with("salloc: ") || line.starts_with("slurmstepd");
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

/// Whether Slurm's last word on the matter is that the job, or its step, waits for its turn.
inline bool is_in_queue(std::string_view log) {
  bool waits = false;
  for (const std::string_view line : lines_of(log)) {
    if (!is_from_slurm(line)) continue;
    if (says(line, "queued and waiting") || says(line, "step creation temporarily disabled")) waits = true;
    if (says(line, "has been allocated") || says(line, "Granted job allocation") || says(line, "Step created"))
      waits = false;
  }
  return waits;
}

}  // namespace culprit::detail
