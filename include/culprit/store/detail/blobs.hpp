#pragma once

#include <culprit/store/detail/made_up.hpp>
#include <culprit/store/detail/manifest.hpp>
#include <filesystem>
#include <functional>

namespace culprit::detail {

/// A folder of storages, each named by its hash.
class blob_folder {
 public:
  explicit blob_folder(const std::filesystem::path& store) : folder_(store / "data") {}

  /// Gives the manifest that `read` takes.
  [[nodiscard]] document write(std::span<const packed> values) const {
    manifest_writer laid_out = hashed(values);
    make_folder(folder_);
    for (std::size_t i = 0; i < laid_out.storages.size(); ++i) {
      const auto bytes = laid_out.storages[i];
      const std::filesystem::path file = file_of(laid_out.manifest["storages"][i]);
      std::error_code absent;
      if (std::filesystem::file_size(file, absent) == bytes.size() && hash_of_file(file) == file.filename()) continue;
      write_file(file, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    }
    return std::move(laid_out.manifest);
  }

  [[nodiscard]] static manifest_writer hashed(std::span<const packed> values) {
    manifest_writer out(values);
    for (std::size_t i = 0; i < out.storages.size(); ++i)
      out.manifest["storages"][i]["hash"] = hash_of(out.storages[i]);
    return out;
  }

  /// With `warn`, data that is missing is made up. Data that is wrong is always an error.
  [[nodiscard]] std::vector<packed> read(const document& manifest,
                                         const std::function<void(const std::string&)>& warn = {}) const {
    const auto fetch = [&](const document& entry, std::size_t bytes, dtype type) {
      const std::filesystem::path file = file_of(entry);
      const std::string what = "the data " + quote(file.string());
      std::error_code absent;
      const std::uintmax_t size = std::filesystem::file_size(file, absent);
      if (absent && (!warn || bytes > largest_made_up || absent != std::errc::no_such_file_or_directory))
        throw bad_input(what + " is missing");
      if (!absent && size != bytes)
        throw bad_input(what + " has " + counted(size, "byte") + "; expected " + std::to_string(bytes));
      std::shared_ptr<void> memory = allocate_storage(bytes);
      const std::span contents(static_cast<std::byte*>(memory.get()), bytes);
      if (absent) {
        warn(what + " is missing, so seeded random data stands in");
        fill_made_up(contents, type, std::stoull(file.filename().string().substr(0, 15), nullptr, 16));
      } else if (!std::ifstream(file, std::ios::binary)
                      .read(static_cast<char*>(memory.get()), static_cast<std::streamsize>(bytes)) ||
                 hash_of(contents) != file.filename()) {
        throw bad_input(what + " was altered: its hash does not match");
      }
      return memory;
    };
    return manifest_reader(manifest, fetch).values();
  }

 private:
  [[nodiscard]] std::filesystem::path file_of(const document& entry) const {
    const std::string hash = entry.at("hash");
    if (hash.size() != 32 || hash.find_first_not_of("0123456789abcdef") != std::string::npos)
      throw bad_input(quote(hash) + " is no hash");
    return folder_ / hash;
  }

  std::filesystem::path folder_;
};

}  // namespace culprit::detail
