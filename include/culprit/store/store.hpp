#pragma once

#include <culprit/store/detail/packed.hpp>
#include <filesystem>
#include <string>
#include <vector>

namespace culprit {

/// A folder of named lists of values. Each storage is kept once, under its hash, and is checked when
/// it is read. Tensors that are saved together keep their strides, offsets and aliasing.
class store {
 public:
  explicit store(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// Replaces the list of that name, whole or not at all. A name may be any text.
  template <std::ranges::range Values>
  void save(const std::string& name, const Values& values) const {
    write(name, detail::pack_each(values));
  }

  /// Throws bad_input for what is cut short, altered, newer or of another type. Where data is
  /// missing, seeded random tensors of the right form stand in, and `warnings` says so.
  template <class T>
  [[nodiscard]] std::vector<T> load(const std::string& name, std::vector<std::string>& warnings) const {
    return detail::unpack_each<T>(read(name, &warnings));
  }

  /// The same, except that missing data is an error.
  template <class T>
  [[nodiscard]] std::vector<T> load(const std::string& name) const {
    return detail::unpack_each<T>(read(name, nullptr));
  }

  [[nodiscard]] bool contains(const std::string& name) const { return std::filesystem::exists(file_of(name)); }

 private:
  [[nodiscard]] CULPRIT_LINKAGE std::filesystem::path file_of(const std::string& name) const;
  CULPRIT_LINKAGE void write(const std::string& name, std::span<const detail::packed> values) const;
  CULPRIT_LINKAGE std::vector<detail::packed> read(const std::string& name, std::vector<std::string>* warnings) const;

  std::filesystem::path folder_;
};

}  // namespace culprit

#ifndef CULPRIT_COMPILED
#include <culprit/store/detail/store.ipp>
#endif
