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

/// The precision of each output of the first model that the second computes in a narrower one.
std::map<std::string, precision> narrowed_outputs(const model_pair& pair);

/// Runs the second model, or a changed form of it, on the first's inputs. The outputs are in the first's order.
std::vector<batch> run_as_second(const model_pair& pair, const model& changed, const std::vector<batch>& given,
                                 const batch_backend& runtime);

struct inquiry;

/// Matches the two models, searches their pieces, and fills in the reports.
void hunt_between(inquiry& asked, const subject& hunted);

}  // namespace tool
