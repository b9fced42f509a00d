#pragma once

#include <culprit/pair/find_between.hpp>

#include "subject.hpp"

namespace tool {

using culprit::pairing;
using piece_list = std::vector<std::uint32_t>;

/// A model and what a tool made of it, cut into corresponding pieces.
using model_pair = culprit::graph_pair<model, model>;

/// In the second model's dtype, if the match gives one.
batch as_in_second(batch all, const culprit::value_match& match);

}  // namespace tool
