#pragma once

#include <culprit/store/detail/blobs.hpp>
#include <culprit/store/store.hpp>

namespace culprit {
namespace detail {
inline constexpr int store_version = 1;
}

std::filesystem::path store::file_of(const std::string& name) const {
  // No capitals, for file systems that would take "A" for "a".
  const std::string stem = detail::percent_encode(
      name, [](unsigned char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_' || c == '-'; });
  return folder_ / ((stem.empty() || stem.size() > 200 ? '=' + detail::hash_of(name) : stem) + ".json");
}

void store::write(const std::string& name, std::span<const detail::packed> values) const {
  detail::document manifest = detail::blob_folder(folder_).write(values);
  manifest["version"] = detail::store_version;
  detail::write_file(file_of(name), detail::sealed(std::move(manifest)));
}

std::vector<detail::packed> store::read(const std::string& name, std::vector<std::string>* warnings) const {
  std::function<void(const std::string&)> warn;
  if (warnings != nullptr) warn = [&](const std::string& text) { warnings->push_back(text); };
  return detail::read_sealed(file_of(name), detail::store_version, [&](const detail::document& manifest) {
    return detail::blob_folder(folder_).read(manifest, warn);
  });
}

}  // namespace culprit
