#pragma once

#include <culprit/probe/detail/binding.hpp>
#include <culprit/store/detail/packed.hpp>

namespace culprit::detail {

/// Takes values of the user's type apart, and makes them again.
struct value_codec {
  packed (*pack)(const any_value&);
  any_value (*unpack)(const packed&);
};

}  // namespace culprit::detail
