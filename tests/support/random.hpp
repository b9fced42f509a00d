#pragma once

#include <rapidcheck.h>

#include <functional>

#include "support/dice.hpp"

namespace test {

/// Checks a property of whatever `body` makes with its dice.
inline bool holds(const std::function<void(dice&)>& body) {
  return rc::check([&] {
    dice random(*rc::gen::noShrink(rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<std::uint64_t>())));
    body(random);
  });
}

}  // namespace test
