#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

namespace test {

/// The same numbers with every standard library.
class dice {
 public:
  explicit dice(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t bits() { return engine_(); }
  int below(int bound) { return static_cast<int>(bits() % static_cast<std::uint64_t>(bound)); }
  int between(int low, int high) { return low + below(high - low + 1); }
  bool one_in(int n) { return below(n) == 0; }
  double signed_unit() { return static_cast<double>(bits() >> 11U) * 0x1p-52 - 1; }

  template <class T>
  T pick(std::initializer_list<T> items) {
    return items.begin()[below(static_cast<int>(items.size()))];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace test
