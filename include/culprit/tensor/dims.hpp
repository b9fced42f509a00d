#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <string>
#include <vector>

namespace culprit {

/// A shape, strides or coordinates. Up to rank 8 it allocates nothing.
class dims {
 public:
  dims() = default;
  dims(std::initializer_list<std::int64_t> items) : dims(items.begin(), items.end()) {}

  template <std::input_iterator It>
  dims(It first, const It& last) {
    for (; first != last; ++first) push_back(static_cast<std::int64_t>(*first));
  }

  void push_back(std::int64_t item) {
    if (spilled_.empty() && count_ < local_.size()) {
      local_[count_++] = item;
      return;
    }
    if (spilled_.empty()) spilled_.assign(local_.begin(), local_.end());
    spilled_.push_back(item);
  }

  [[nodiscard]] std::size_t size() const { return spilled_.empty() ? count_ : spilled_.size(); }
  [[nodiscard]] bool empty() const { return size() == 0; }
  [[nodiscard]] const std::int64_t* begin() const { return spilled_.empty() ? local_.data() : spilled_.data(); }
  [[nodiscard]] const std::int64_t* end() const { return begin() + size(); }
  std::int64_t operator[](std::size_t axis) const { return begin()[axis]; }
  std::int64_t& operator[](std::size_t axis) { return spilled_.empty() ? local_[axis] : spilled_[axis]; }

  bool operator==(const dims& other) const { return std::equal(begin(), end(), other.begin(), other.end()); }

 private:
  std::array<std::int64_t, 8> local_{};
  std::size_t count_ = 0;
  std::vector<std::int64_t> spilled_;
};

/// "[2, 3]".
inline std::string to_string(const dims& items) {
  std::string out = "[";
  for (const std::int64_t item : items) out.append(out.size() > 1 ? ", " : "").append(std::to_string(item));
  return out + ']';
}

inline std::int64_t element_count(const dims& shape) {
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return 0;
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  return count;
}

inline dims row_major_strides(const dims& shape) {
  dims strides = shape;
  std::int64_t step = element_count(shape) == 0 ? 0 : 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = step;
    step *= shape[axis];
  }
  return strides;
}

inline dims column_major_strides(const dims& shape) {
  dims strides;
  std::int64_t step = element_count(shape) == 0 ? 0 : 1;
  for (const std::int64_t extent : shape) {
    strides.push_back(step);
    step *= extent;
  }
  return strides;
}

namespace detail {

inline dims coordinates_of(std::int64_t index, const dims& shape) {
  dims out = shape;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    out[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return out;
}

/// Where the element with this row-major index lies, in elements.
inline std::int64_t offset_of(std::int64_t index, const dims& shape, const dims& strides) {
  std::int64_t offset = 0;
  for (std::size_t axis = shape.size(); axis-- > 1;) {
    offset += index % shape[axis] * strides[axis];
    index /= shape[axis];
  }
  return shape.empty() ? 0 : offset + index * strides[0];
}

}  // namespace detail
}  // namespace culprit
