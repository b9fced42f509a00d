#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace bench {

/// Keeps the compiler from dropping or hoisting the work that made `value`.
template <class T>
void keep(const T& value) {
  asm volatile("" : : "g"(&value) : "memory");
}

inline double median(std::vector<double> items) {
  std::sort(items.begin(), items.end());
  return items[items.size() / 2];
}

/// Seconds for one call, averaged over `calls`.
double seconds(const auto& work, int calls = 1) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
}

/// The speed of `work` as a multiple of the peer's. They take turns, so that a machine whose speed
/// wanders slows both alike.
double speed_against(const auto& peer, const auto& work, int rounds, int calls = 1) {
  std::vector<double> ratios;
  for (int round = 0; round < rounds; ++round) {
    const double theirs = seconds(peer, calls);
    ratios.push_back(theirs / seconds(work, calls));
  }
  return median(ratios);
}

}  // namespace bench
