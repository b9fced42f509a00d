#pragma once

#include <culprit/system/detail/files.hpp>
#include <culprit/tensor/detail/file.hpp>

namespace culprit::detail {

/// A private folder that goes away with the object. If the process is killed, the next one that is made beside it
/// removes it: each is locked for as long as its process lives.
class temporary_folder {
 public:
  /// By default in the system's temporary folder. Its name ends in digits, which signatures ignore.
  explicit temporary_folder(const std::filesystem::path& parent = {}) {
    namespace fs = std::filesystem;
    std::error_code problem;
    const fs::path base = parent.empty() ? fs::temp_directory_path(problem) : fs::absolute(parent);
    if (!problem) fs::create_directories(base, problem);
    std::string number;
    do {
      number = std::to_string(std::random_device()());
      path_ = base / ("culprit-" + number);
    } while (!problem && !fs::create_directory(path_, problem));
    if (!problem) fs::permissions(path_, fs::perms::owner_all, problem);
    if (problem)
      throw harness_error("cannot make a temporary folder in " + quote(base.string()) + ": " + problem.message());

    // Only a folder that is locked already gets a name that others will look at.
    const std::string prefix = prefix_of_this_host();
    remove_abandoned(base, prefix);
    lock_ = lock_own_folder(path_);
    if (lock_) fs::rename(path_, base / (prefix + number), problem);
    if (lock_ && !problem) path_ = base / (prefix + number);
  }
  temporary_folder(const temporary_folder&) = delete;
  temporary_folder& operator=(const temporary_folder&) = delete;
  ~temporary_folder() { remove_folder(path_); }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  /// On shared storage, a lock may not reach other hosts.
  static std::string prefix_of_this_host() {
    return "culprit-" + std::to_string(std::hash<std::string>()(host_name()) % 100'000) + '-';
  }

  static void remove_abandoned(const std::filesystem::path& base, const std::string& prefix) {
    std::error_code problem;
    for (std::filesystem::directory_iterator entry(base, problem), end; !problem && entry != end;
         entry.increment(problem)) {
      if (entry->path().filename().string().starts_with(prefix) && lock_own_folder(entry->path()))
        remove_folder(entry->path());
    }
  }

  std::filesystem::path path_;
  descriptor lock_;
};

}  // namespace culprit::detail
