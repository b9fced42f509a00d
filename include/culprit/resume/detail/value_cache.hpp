#pragma once

#include <culprit/resume/detail/value_codec.hpp>
#include <culprit/store/detail/blobs.hpp>
#include <deque>
#include <mutex>

namespace culprit::detail {

/// Hands out stand-ins for values, and keeps only the latest of the values themselves in memory.
class value_cache {
 public:
  /// A capacity of 0 keeps them all.
  value_cache(const std::filesystem::path& store, value_codec codec, std::size_t capacity)
      : blobs_(store), codec_(std::move(codec)), capacity_(capacity) {}

  /// A value that someone else holds is never written out, since that would free nothing.
  any_value wrap(any_value value, bool is_borrowed = false) {
    const packed parts = codec_.pack(value);
    const auto made = std::make_shared<cell>();
    for (const auto& storage : manifest_writer({&parts, 1}).storages) made->bytes += storage.size();
    made->value = std::move(value);
    const std::lock_guard lock(mutex_);
    if (!is_borrowed) admit(made);
    return made;
  }

  /// Throws bad_input if its data is not whole.
  any_value restore(const document& manifest) {
    any_value stand_in = wrap(codec_.unpack(blobs_.read(manifest).at(0)));
    const std::lock_guard lock(mutex_);
    cell_of(stand_in)->manifest = manifest;
    return stand_in;
  }

  any_value open(const any_value& stand_in) {
    const std::lock_guard lock(mutex_);
    const auto held = cell_of(stand_in);
    if (held->value) return held->value;
    any_value value;
    try {
      value = held->value = codec_.unpack(blobs_.read(held->manifest).at(0));
    } catch (const bad_input& problem) {
      throw harness_error(std::string("a value that was spilled is lost: ") + problem.what());
    }
    admit(held);
    return value;
  }

  std::vector<any_value> open_each(std::span<const any_value> stand_ins) {
    std::vector<any_value> out;
    for (const any_value& stand_in : stand_ins) out.push_back(open(stand_in));
    return out;
  }

  /// Writes the value out, if it is not yet.
  document manifest(const any_value& stand_in) {
    const std::lock_guard lock(mutex_);
    return written(*cell_of(stand_in));
  }

  std::string digest(const any_value& stand_in) {
    const std::lock_guard lock(mutex_);
    cell& held = *cell_of(stand_in);
    if (!held.digest.empty()) return held.digest;
    const packed parts = held.manifest.is_null() ? codec_.pack(held.value) : packed();
    return held.digest =
               hash_of((held.manifest.is_null() ? blob_folder::hashed({&parts, 1}).manifest : held.manifest).dump());
  }

  static std::size_t bytes_of(const any_value& stand_in) { return cell_of(stand_in)->bytes; }

 private:
  struct cell {
    any_value value;    // null while it is only on disk
    document manifest;  // null until it is written
    std::string digest;
    std::size_t bytes = 0;
  };

  static std::shared_ptr<cell> cell_of(const any_value& stand_in) {
    return std::static_pointer_cast<cell>(std::const_pointer_cast<void>(stand_in));
  }

  const document& written(cell& held) {
    if (!held.manifest.is_null()) return held.manifest;
    const packed parts = codec_.pack(held.value);
    return held.manifest = blobs_.write({&parts, 1});
  }

  void admit(const std::shared_ptr<cell>& held) {
    if (capacity_ == 0) return;
    resident_.emplace_back(held, held->bytes);
    for (resident_bytes_ += held->bytes; resident_bytes_ > capacity_; resident_.pop_front()) {
      if (const auto oldest = resident_.front().first.lock()) {
        written(*oldest);
        oldest->value.reset();
      }
      resident_bytes_ -= resident_.front().second;
    }
  }

  blob_folder blobs_;
  value_codec codec_;
  std::size_t capacity_;
  std::mutex mutex_;
  std::deque<std::pair<std::weak_ptr<cell>, std::size_t>> resident_;
  std::size_t resident_bytes_ = 0;
};

}  // namespace culprit::detail
