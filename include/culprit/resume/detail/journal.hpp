#pragma once

#include <culprit/judge/detail/documents.hpp>
#include <culprit/system/detail/files.hpp>
#include <deque>
#include <map>
#include <mutex>
#include <optional>

namespace culprit::detail {

/// The runs of a candidate, a line each. A search is a function of their results, so to resume it
/// is to run it again and answer from here.
class journal {
 public:
  static constexpr int version = 1;

  /// Takes the folder for itself until it is destroyed, or its process dies.
  explicit journal(std::filesystem::path folder) : folder_(std::move(folder)) {
    make_folder(folder_);
    lock_ = lock_file(folder_ / "lock");
    if (lock_.is_taken)
      throw bad_input("another search is using " + quote(folder_.string()) + "; expected a work folder for each");
    if (!lock_.held)
      throw harness_error("cannot write " + quote((folder_ / "lock").string()) + ": " + last_system_error());
  }

  /// Opens the journal of this identity, and says what the user should know of it.
  std::string start(const document& identity) {
    const auto file_of = [&](const document& own) {
      return folder_ / ("journal-" + hash_of(own.dump()).substr(0, 16) + ".jsonl");
    };
    // A journal that could not name its rule serves any.
    document of_any_rule = identity;
    of_any_rule["the tolerance"] = rule_document({});
    file_ = file_of(exists(file_of(identity)) || !exists(file_of(of_any_rule)) ? identity : of_any_rule);
    const std::string changed = changes_since_latest(identity);
    std::ifstream stream(file_, std::ios::binary);
    std::size_t runs = 0;
    bool has_header = false;
    std::int64_t read = -1;  // each line but the first follows a newline
    for (std::string line; std::getline(stream, line);) {
      const std::optional<document> entry = whole_entry(line);
      read += static_cast<std::int64_t>(line.size()) + 1;
      if (entry && !entry->contains("failure")) sound_bytes_ = read;
      if (entry && entry->contains("identity")) has_header = true;
      if (!entry || !entry->contains("key")) continue;
      earlier_[entry->at("key")].push_back(*entry);
      ++runs;
    }
    out_ = std::ofstream(file_, std::ios::binary | std::ios::app);
    if (!has_header) append({{"version", version}, {"identity", identity}});
    first_bytes_ = size();
    if (runs > 0) return "resuming from " + counted(runs, "run") + " in " + quote(folder_.string());
    return changed.empty() ? ""
                           : "starting afresh, because this differs from the last search in " +
                                 quote(folder_.string()) + ": " + changed;
  }

  [[nodiscard]] bool is_empty() const { return earlier_.empty(); }

  /// The next run of this key that is not yet replayed.
  std::optional<document> take(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto runs = earlier_.find(key);
    if (runs == earlier_.end() || runs->second.empty()) return std::nullopt;
    document entry = std::move(runs->second.front());
    runs->second.pop_front();
    return entry;
  }

  void append(document entry) {
    // The first newline ends a line that a full disk or a kill may have torn.
    const bool is_failure = entry.contains("failure");
    const std::string line = '\n' + sealed(std::move(entry), -1);
    const std::lock_guard lock(mutex_);
    out_.clear();
    if (!(out_ << line << std::flush))
      throw harness_error("cannot write " + quote(file_.string()) + ": " + last_system_error());
    if (!is_failure) sound_bytes_ = size();
  }

  /// Drops the failures since the candidate last gave values. They were those of a device that was lost, and
  /// would be replayed once it is back.
  void drop_latest_failures() { cut_to(sound_bytes_); }

  /// Drops every run. `start` must follow.
  void discard() {
    cut_to(0);
    earlier_.clear();
  }

  /// Drops all that this search has added.
  void drop_appended() { cut_to(first_bytes_); }

 private:
  void cut_to(const std::int64_t& bytes) {
    const std::lock_guard lock(mutex_);
    std::error_code problem;
    std::filesystem::resize_file(file_, static_cast<std::uintmax_t>(bytes), problem);
    if (problem) throw harness_error("cannot write " + quote(file_.string()) + ": " + problem.message());
    sound_bytes_ = (std::min)(sound_bytes_, bytes);
    first_bytes_ = (std::min)(first_bytes_, bytes);
  }

  [[nodiscard]] std::int64_t size() const { return static_cast<std::int64_t>(std::filesystem::file_size(file_)); }

  /// Nothing for a line that is torn: its run is simply made again.
  [[nodiscard]] std::optional<document> whole_entry(std::string_view line) const {
    std::optional<document> entry;
    try {
      entry = parse_document(line);
    } catch (const bad_input&) {
      return std::nullopt;
    }
    if (entry->value("version", document(version)) > version)
      throw bad_input(quote(folder_.string()) + " holds a journal from a newer culprit; expected version " +
                      std::to_string(version));
    try {
      return unsealed(*entry);
    } catch (const bad_input&) {
      return std::nullopt;
    }
  }

  [[nodiscard]] std::string changes_since_latest(const document& identity) const {
    namespace fs = std::filesystem;
    fs::path latest;
    for (const fs::directory_entry& file : fs::directory_iterator(folder_)) {
      if (file.path().extension() == ".jsonl" &&
          (latest.empty() || file.last_write_time() > fs::last_write_time(latest)))
        latest = file;
    }
    std::ifstream stream(latest, std::ios::binary);
    std::string line;
    std::getline(stream >> std::ws, line);
    const std::optional<document> header = whole_entry(line);
    if (!header || !header->contains("identity")) return "";
    std::string out;
    for (const auto& item : identity.items()) {
      if (header->at("identity").value(item.key(), document()) != item.value())
        out.append(out.empty() ? "" : ", ").append(item.key());
    }
    return out;
  }

  std::filesystem::path folder_, file_;
  file_lock lock_;
  std::ofstream out_;
  std::int64_t first_bytes_ = 0;  // before this search added a run
  std::int64_t sound_bytes_ = 0;  // up to the end of the last line that is no failure
  std::mutex mutex_;
  std::map<std::string, std::deque<document>> earlier_;
};

}  // namespace culprit::detail
