#pragma once

#include <functional>

#include "support/dice.hpp"

#if __has_include(<rapidcheck.h>)
#include <rapidcheck.h>

namespace test {

/// Checks a property of whatever `body` makes with its dice.
inline bool holds(const std::function<void(dice&)>& body) {
  return rc::check([&] {
    dice random(*rc::gen::noShrink(rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<std::uint64_t>())));
    body(random);
  });
}

}  // namespace test
#else
#include <doctest/doctest.h>

#include <sstream>

// The cross builds have no RapidCheck, so there the seeds are counted.
#define RC_ASSERT(...) REQUIRE(static_cast<bool>(__VA_ARGS__))
#define RC_PRE(...) \
  if (!(__VA_ARGS__)) return
#define RC_LOG() std::ostringstream()

namespace test {

inline bool holds(const std::function<void(dice&)>& body) {
  for (std::uint64_t seed = 1; seed <= 40; ++seed) {
    CAPTURE(seed);
    dice random(seed);
    body(random);
  }
  return true;
}

}  // namespace test
#endif
