#pragma once

#include <algorithm>
#include <culprit/store/detail/document.hpp>
#include <culprit/store/detail/packed.hpp>
#include <new>
#include <vector>

// Values as a JSON description and a list of storages, which views may share.
namespace culprit::detail {

using storage_list = std::vector<std::span<const std::byte>>;

/// Aligned by hand: glibc cannot reuse a freed aligned block for the next of its size, and grows without bound.
inline std::shared_ptr<void> allocate_storage(std::size_t bytes) {
  constexpr std::size_t alignment = 64;
  std::size_t room = bytes + alignment;
  void* start = ::operator new(room);
  std::shared_ptr<void> block(start, [](void* memory) { ::operator delete(memory); });
  return {block, std::align(alignment, bytes, start, room)};
}

inline void list_storages(std::span<const packed> values, storage_list& out) {
  for (const packed& value : values) {
    if (!value.storage.empty()) out.push_back(value.storage);
    list_storages(value.items, out);
  }
}

class manifest_writer {
 public:
  /// Memory that overlaps becomes one storage.
  explicit manifest_writer(std::span<const packed> values) {
    storage_list found;
    list_storages(values, found);
    std::ranges::sort(found, std::less<>(), [](const auto& bytes) { return bytes.data(); });
    for (const auto& bytes : found) {
      if (merged_.empty() || !std::less<>()(bytes.data(), std::to_address(merged_.back().end())))
        merged_.push_back(bytes);
      merged_.back() = {merged_.back().data(),
                        (std::max)(std::to_address(merged_.back().end()), std::to_address(bytes.end()), std::less<>())};
    }
    numbers_.resize(merged_.size());
    manifest = {{"values", describe_each(values)}, {"storages", document::array()}};
    for (const auto& bytes : storages) manifest["storages"].push_back({{"bytes", bytes.size()}});
  }

  document manifest;
  storage_list storages;  // by first use, so that addresses do not show in the manifest

 private:
  document describe_each(std::span<const packed> values) {
    document out = document::array();
    for (const packed& value : values) out.push_back(describe(value));
    return out;
  }

  document describe(const packed& value) {
    if (value.kind == packed::form::list) return describe_each(value.items);
    if (value.kind == packed::form::integer) return value.integer;
    if (value.kind == packed::form::text) return escaped(value.text);
    const auto list = [](const dims& items) { return std::vector<std::int64_t>(items.begin(), items.end()); };
    document out{{"dtype", to_string(value.view.type)},
                 {"shape", list(value.view.shape)},
                 {"strides", list(strides_of(value.view))}};
    if (element_count(value.view.shape) == 0) return out;
    const auto after = std::ranges::upper_bound(merged_, value.storage.data(), std::less<>(),
                                                [](const auto& bytes) { return bytes.data(); });
    const auto at = static_cast<std::size_t>(after - merged_.begin() - 1);
    if (!numbers_[at]) {
      numbers_[at] = storages.size();
      storages.push_back(merged_[at]);
    }
    out["storage"] = *numbers_[at];
    out["offset"] = static_cast<const std::byte*>(value.view.data) - merged_[at].data();
    return out;
  }

  storage_list merged_;
  std::vector<std::optional<std::size_t>> numbers_;
};

/// `fetch(entry, bytes, dtype)` gives the memory of a storage, once for each, in the order of first use.
template <class Fetch>
class manifest_reader {
 public:
  manifest_reader(const document& manifest, Fetch fetch)
      : manifest_(manifest), fetch_(std::move(fetch)), fetched_(manifest.at("storages").size()) {}

  std::vector<packed> values() { return read(manifest_.at("values")).as(packed::form::list, "a list").items; }

 private:
  static std::int64_t whole_number(const document& stored) {
    if (!stored.is_number_integer())
      throw bad_input("it has " + quote(stored.dump().substr(0, 40)) + " where an integer belongs");
    return stored.get<std::int64_t>();
  }

  static dims numbers(const document& stored) {
    if (!stored.is_array() || stored.size() > 64)
      throw bad_input("a shape or its strides are no list of at most 64 numbers");
    dims out;
    for (const document& item : stored) out.push_back(whole_number(item));
    return out;
  }

  static dtype dtype_named(const std::string& name) {
    for (std::size_t i = 0; i < dtype_table.size(); ++i) {
      if (dtype_table[i].name == name) return static_cast<dtype>(i);
    }
    throw bad_input("it has the unknown dtype " + quote(name));
  }

  static bool lies_within(const tensor_view& view, std::int64_t offset, std::int64_t bytes) {
    const auto size = static_cast<std::int64_t>(size_of(view.type));
    if (offset < 0 || bytes < size || offset > bytes - size) return false;
    std::int64_t below = offset / size, above = (bytes - size - offset) / size;  // room, in elements
    for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
      const std::int64_t steps = view.shape[axis] - 1, stride = view.strides[axis];
      if (steps == 0) continue;
      if (stride > above / steps || stride < -(below / steps)) return false;
      stride < 0 ? below += stride* steps : above -= stride * steps;
    }
    return true;
  }

  packed read(const document& stored) {
    if (stored.is_string()) return {.kind = packed::form::text, .text = unescaped(stored)};
    if (stored.is_object()) return read_tensor(stored);
    if (!stored.is_array()) return {.kind = packed::form::integer, .integer = whole_number(stored)};
    packed out;
    for (const document& item : stored) out.items.push_back(read(item));
    return out;
  }

  packed read_tensor(const document& stored) {
    packed out{.kind = packed::form::tensor};
    out.view = {nullptr, dtype_named(stored.at("dtype")), numbers(stored.at("shape")), numbers(stored.at("strides"))};
    if (out.view.strides.size() != out.view.shape.size())
      throw bad_input("a tensor does not have one stride for each axis");
    if (checked_bytes(out.view.type, out.view.shape) == 0) return out;
    const auto number = static_cast<std::size_t>(whole_number(stored.at("storage")));
    if (number >= fetched_.size()) throw bad_input("a tensor lies in a storage that is not listed");
    const document& entry = manifest_.at("storages").at(number);
    const std::int64_t offset = whole_number(stored.at("offset")), bytes = whole_number(entry.at("bytes"));
    if (!lies_within(out.view, offset, bytes))
      throw bad_input("a " + to_string(out.view) + " reaches outside its storage");
    if (!fetched_[number]) fetched_[number] = fetch_(entry, static_cast<std::size_t>(bytes), out.view.type);
    out.owner = fetched_[number];
    out.storage = {static_cast<const std::byte*>(out.owner.get()), static_cast<std::size_t>(bytes)};
    out.view.data = out.storage.data() + offset;
    return out;
  }

  const document& manifest_;
  Fetch fetch_;
  std::vector<std::shared_ptr<void>> fetched_;
};

}  // namespace culprit::detail
