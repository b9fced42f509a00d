#pragma once

#include <culprit/pair/detail/pair_side.hpp>

#include "subject.hpp"

namespace tool {

using culprit::detail::pairing;
using piece_list = std::vector<std::uint32_t>;

/// A model and what a tool made of it, cut into corresponding pieces.
struct model_pair {
  const culprit::detail::by_side<model>& models;
  culprit::detail::pair_side<model, batch> first, second;
  pairing pieces;
};

}  // namespace tool
