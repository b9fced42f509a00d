#pragma once

#include <culprit/problem.hpp>
#include <culprit/store/detail/packed.hpp>

namespace culprit::detail {

/// Takes values of the user's type apart, and makes them again.
struct value_codec {
  std::function<packed(const any_value&)> pack;
  std::function<any_value(const packed&)> unpack;
};

}  // namespace culprit::detail
