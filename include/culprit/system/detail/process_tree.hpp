#pragma once

#include <sys/types.h>
#include <unistd.h>
#ifdef __APPLE__
#include <libproc.h>
#include <sys/resource.h>
#endif

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace culprit::detail {

struct process_facts {
  pid_t id = 0, parent = 0, session = 0;
  std::size_t resident_bytes = 0;
};

#ifdef __APPLE__

inline std::vector<process_facts> live_processes() {
  std::vector<pid_t> ids(2 * static_cast<std::size_t>((std::max)(::proc_listallpids(nullptr, 0), 0)));
  ids.resize(static_cast<std::size_t>(
      (std::max)(::proc_listallpids(ids.data(), static_cast<int>(ids.size() * sizeof(pid_t))), 0)));
  std::vector<process_facts> all;
  for (const pid_t id : ids) {
    // It refuses a zombie, and the processes of other users.
    if (proc_taskallinfo facts{}; ::proc_pidinfo(id, PROC_PIDTASKALLINFO, 0, &facts, sizeof facts) == sizeof facts)
      all.push_back({id, static_cast<pid_t>(facts.pbsd.pbi_ppid), ::getsid(id), facts.ptinfo.pti_resident_size});
  }
  return all;
}

inline std::size_t peak_resident_bytes() {
  rusage used{};
  ::getrusage(RUSAGE_SELF, &used);
  return static_cast<std::size_t>(used.ru_maxrss);
}

#else

inline std::vector<process_facts> live_processes() {
  std::vector<process_facts> all;
  std::error_code problem;
  for (std::filesystem::directory_iterator entry("/proc", problem), end; !problem && entry != end;
       entry.increment(problem)) {
    std::string line;
    process_facts facts;
    if (!(std::istringstream(entry->path().filename().string()) >> facts.id) ||
        !std::getline(std::ifstream(entry->path() / "stat"), line, '\0'))
      continue;
    // The name, in brackets, may hold anything. Field 24 is the resident size in pages.
    std::istringstream fields(line.substr(line.rfind(')') + 1));
    std::string state, skipped;
    fields >> state >> facts.parent >> skipped >> facts.session;
    for (int field = 7; field < 24; ++field) fields >> skipped;
    fields >> facts.resident_bytes;
    facts.resident_bytes *= static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
    if (state != "Z") all.push_back(facts);
  }
  return all;
}

/// The most that this process has had resident; 0 if that is not known.
inline std::size_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  std::size_t kilobytes = 0;
  status >> kilobytes;
  return kilobytes << 10U;
}

#endif

/// The live processes that `root` started, at any remove, and `root` itself.
inline std::vector<process_facts> process_tree_of(pid_t root) {
  std::vector<process_facts> all = live_processes();
  auto kin_end =
      std::partition(all.begin(), all.end(), [&](const process_facts& p) { return p.id == root || p.session == root; });
  for (auto known = all.begin(); known != kin_end; ++known)
    kin_end = std::partition(kin_end, all.end(), [&](const process_facts& p) { return p.parent == known->id; });
  all.erase(kin_end, all.end());
  return all;
}

/// Gives how many there were, not counting the caller.
inline std::size_t signal_process_tree(pid_t root, int signal) {
  std::size_t count = 0;
  for (const process_facts& member : process_tree_of(root))
    count += member.id != ::getpid() && ::kill(member.id, signal) == 0 ? 1U : 0U;
  return count;
}

}  // namespace culprit::detail
