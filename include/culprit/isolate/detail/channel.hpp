#pragma once

#include <poll.h>
#include <sys/socket.h>

#include <culprit/store/detail/manifest.hpp>
#include <functional>
#include <map>

namespace culprit::detail {

/// The other side has gone, or has sent nonsense.
struct channel_broken {};

struct message {
  document header;
  std::vector<packed> values{};
};

/// Sends messages over a socket: the length of a JSON header, the header, and the values' storages.
class channel {
 public:
  /// `wait(events)` returns when the socket may be ready, or throws.
  channel(int socket, std::function<void(short)> wait) : socket_(socket), wait_(std::move(wait)) {}

  void send(document header, std::span<const packed> values = {}) const {
    for (const auto& storage : announce(std::move(header), values)) write(storage);
  }

  /// Frees each value once it is sent, so that the two sides together hold it about once.
  void hand_over(document header, std::vector<packed> values) const {
    const storage_list storages = announce(std::move(header), values);
    std::map<const std::byte*, std::size_t> numbers;
    for (const auto& storage : storages) numbers.emplace(storage.data(), numbers.size());
    std::vector<std::vector<packed*>> done_after(storages.size() + 1);
    for (packed& value : values) {
      storage_list own;
      list_storages({&value, 1}, own);
      std::size_t last = 0;
      for (const auto& bytes : own) {
        const auto after = numbers.upper_bound(bytes.data());
        if (after != numbers.begin()) last = (std::max)(last, std::prev(after)->second);
      }
      done_after[last].push_back(&value);
    }
    for (std::size_t i = 0; i < storages.size(); ++i) {
      write(storages[i]);
      for (packed* value : done_after[i]) *value = {};
    }
  }

  [[nodiscard]] message receive() const {
    std::uint64_t length = 0;
    read(&length, sizeof length);
    if (length > std::uint64_t{1} << 32U) throw channel_broken{};
    std::string text(length, '\0');
    read(text.data(), text.size());
    const auto fetch = [this](const document&, std::size_t bytes, dtype) {
      std::shared_ptr<void> memory = allocate_storage(bytes);
      read(memory.get(), bytes);
      return memory;
    };
    try {
      message out{document::parse(text)};
      out.values = manifest_reader(out.header.at("manifest"), fetch).values();
      return out;
    } catch (const document::exception&) {
      throw channel_broken{};
    }
  }

 private:
  storage_list announce(document header, std::span<const packed> values) const {
    manifest_writer laid_out(values);
    header["manifest"] = std::move(laid_out.manifest);
    const std::string text = header.dump();
    const std::uint64_t length = text.size();
    write(std::as_bytes(
        std::span<const char>(std::string(reinterpret_cast<const char*>(&length), sizeof length) + text)));
    return std::move(laid_out.storages);
  }

  std::size_t moved(ssize_t count, short events) const {
    if (count > 0) return static_cast<std::size_t>(count);
    if (count == 0 || (errno != EAGAIN && errno != EINTR)) throw channel_broken{};
    wait_(events);
    return 0;
  }

  void write(std::span<const std::byte> bytes) const {
    while (!bytes.empty())
      bytes = bytes.subspan(moved(::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT), POLLOUT));
  }

  void read(void* into, std::size_t count) const {
    for (std::span bytes(static_cast<std::byte*>(into), count); !bytes.empty();)
      bytes = bytes.subspan(moved(::recv(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT), POLLIN));
  }

  int socket_;
  std::function<void(short)> wait_;
};

}  // namespace culprit::detail
