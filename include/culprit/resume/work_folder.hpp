#pragma once

#include <culprit/resume/detail/value_codec.hpp>
#include <filesystem>
#include <functional>
#include <map>
#include <string>

namespace culprit {

/// For `options::storage`: bounds a search's memory, lets it resume, or both.
struct work_folder {
  /// Each run of the candidate is journalled here, and a later search replays the runs that it
  /// finds. With no path nothing is journalled, and values spill to a temporary folder.
  std::filesystem::path path{};
  /// The bytes that values may take, beside the graph's inputs; 0 for no limit.
  std::size_t memory_limit = 0;
  /// What the candidate's answers depend on, such as its name and version. A change here, in the
  /// graph, in the reference's values or in the rule starts a new journal.
  std::map<std::string, std::string> identity{};
  std::function<void(const std::string&)> on_note{};

  template <class T>
  void attach(detail::binding& bound) const {
    attach(bound, {[](const detail::any_value& v) { return detail::pack(*static_cast<const T*>(v.get())); },
                   [](const detail::packed& stored) -> detail::any_value {
                     return std::make_shared<const T>(detail::unpack<T>(stored));
                   }});
  }

 private:
  CULPRIT_LINKAGE void attach(detail::binding& bound, detail::value_codec codec) const;
};

}  // namespace culprit

#ifndef CULPRIT_COMPILED
#include <culprit/resume/detail/work_folder.ipp>
#endif
