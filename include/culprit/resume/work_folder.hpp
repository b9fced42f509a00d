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

  /// Files whose contents are part of the identity, under the name that a note of a change gives them.
  std::map<std::string, std::vector<std::filesystem::path>> files{};

  template <class T>
  void attach(problem& posed) const {
    attach<T>(posed, std::identity(), [](T stored) { return stored; });
  }

  /// For `options::storage`, where values are stored as another type: `to(value)` gives that, and `from` is the
  /// reverse.
  template <class T>
  [[nodiscard]] auto storing_as(const auto& to, const auto& from) const {
    detail::extension<T> out;
    out.attach = [folder = *this, to, from](problem& posed) { folder.template attach<T>(posed, to, from); };
    return out;
  }

 private:
  template <class T, class To>
  void attach(problem& posed, const To& to, const auto& from) const {
    using result = std::invoke_result_t<const To&, const T&>;
    using stored = std::remove_cvref_t<result>;
    const auto pack = [to](const any_value& v) {
      if constexpr (std::is_reference_v<result>) {
        return detail::pack(to(*static_cast<const T*>(v.get())));
      } else {
        const auto made = std::make_shared<const stored>(to(*static_cast<const T*>(v.get())));
        detail::packed out = detail::pack(*made);
        out.source = made;
        return out;
      }
    };
    const auto unpack = [from](const detail::packed& p) {
      return std::make_shared<const T>(from(detail::unpack<stored>(p)));
    };
    wrap(posed, {pack, unpack});
  }

  CULPRIT_LINKAGE void wrap(problem& bound, detail::value_codec codec) const;
};

}  // namespace culprit

#ifndef CULPRIT_COMPILED
#include <culprit/resume/detail/work_folder.ipp>
#endif
