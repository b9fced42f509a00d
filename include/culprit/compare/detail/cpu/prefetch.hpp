#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace culprit::detail {

/// How many bytes to prefetch ahead of their use.
inline constexpr std::int64_t usual_lead = 4096;

/// Forced inline: g++ takes a function that only prefetches for one that does nothing, and drops it.
template <int Nearness = 3>
[[gnu::always_inline]] inline void prefetch_past(const std::byte* at, std::int64_t distance = usual_lead) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(at) + static_cast<std::uintptr_t>(distance);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a prefetch may go past the array, and a pointer may not
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, Nearness);
}

/// Brings later rows of a matrix into the second-level cache, each from its start to its end, which
/// is the order that memory serves best. Rows a power of two apart would evict each other from the first.
class row_prefetcher {
 public:
  row_prefetcher(const std::byte* data, std::int64_t pitch, std::int64_t row_bytes, std::int64_t rows_ahead)
      : data_(data),
        pitch_(pitch),
        row_bytes_(row_bytes),
        row_((std::max)(rows_ahead, usual_lead / row_bytes) * pitch) {}

  [[gnu::always_inline]] void advance(std::int64_t bytes) {
    for (; bytes > 0; bytes -= 64) {
      prefetch_past<2>(data_, row_ + column_);
      column_ += 64;
      if (column_ < row_bytes_) continue;
      prefetch_past<2>(data_, row_ + row_bytes_ - 1);
      row_ += pitch_;
      column_ = 0;
    }
  }

 private:
  const std::byte* data_;
  std::int64_t pitch_, row_bytes_, row_, column_ = 0;
};

}  // namespace culprit::detail
