#include "inquiry.hpp"

#include "hunting.hpp"
#include "nested/opening.hpp"
#include "repair/float_views.hpp"
#include "reproducers/writing.hpp"

namespace tool {
namespace {

void hunt_in_model(inquiry& asked, const subject& hunted) {
  const culprit::indexed_graph whole(asked.first);
  const auto keep = [&](const auto& r, auto given, const culprit::outcome& failure) {
    write_checkpoint(hunted, r, given, failure);
  };
  asked.precisions = asked.rules.own_precisions(whole);
  asked.told = asked.own = hunt_in(
      quarry<model>{whole, hunted.reference, hunted.candidate, asked.precisions, random_nodes(whole), keep}, hunted);
}

}  // namespace

inquiry::inquiry(model trusted, const std::optional<model>& made, sample_set samples, find_request asked)
    : first(std::move(trusted)),
      second(made ? std::optional(with_float_views(*made)) : std::nullopt),
      inputs(std::move(samples)),
      request(std::move(asked)),
      pair(second ? std::optional<model_pair>(std::in_place, first, *second) : std::nullopt),
      rules(first, request, pair ? narrowed_outputs(*pair) : std::map<std::string, precision>()) {}

void inquiry::search(const launcher& runtimes) {
  pair ? hunt_between(*this, on(runtimes)) : hunt_in_model(*this, on(runtimes));
  if (!request.only_checks) open_holders(runtimes, *this);
}

bool inquiry::still_blames(const culprit::finding& found) const {
  const auto is_its = [&](const body& each) { return found.nodes == std::vector{each.holder}; };
  if (std::ranges::none_of(bodies, is_its)) return true;
  const std::vector<culprit::node_id> ops =
      pair ? pair->pieces.ops_of(pieces->handles(found.nodes), culprit::side::reference) : found.nodes;
  return std::ranges::any_of(told.culprits,
                             [&](const culprit::finding& kept) { return std::ranges::includes(ops, kept.nodes); });
}

}  // namespace tool
