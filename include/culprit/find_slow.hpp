#pragma once

#include <culprit/culprit.hpp>
#include <culprit/search/detail/race.hpp>

namespace culprit {

namespace search {

/// Hunts for the ops on which the candidate takes over `factor` times the reference's time.
struct slow {
  double factor = 2;
};

}  // namespace search

/// The values are checked first, and if they are not clean, that is the report. Then each op or fusion group is
/// compiled alone, and timed on its real inputs. A slow one is a culprit whose failure is `timeout`.
template <graph G, detail::value_list Inputs, class Reference, class Candidate,
          class T = std::ranges::range_value_t<Inputs>>
  requires backend<std::remove_reference_t<Reference>, G, T> && backend<std::remove_reference_t<Candidate>, G, T>
report find(const G& g, const Inputs& inputs, Reference&& reference, Candidate&& candidate,
            const std::same_as<search::slow> auto& policy, const std::type_identity_t<options<G, T>>& chosen = {}) {
  if (!(policy.factor > 1)) throw bad_input("the factor is " + detail::brief(policy.factor) + "; expected more than 1");
  const detail::stopwatch clock(chosen.limits);
  const any_backend<G, T> trusted(std::forward<Reference>(reference)), tried(std::forward<Candidate>(candidate));
  report out = find(make_problem(g, inputs, trusted, tried, chosen));
  if (!out) return out;

  split<G> parts = chosen.fusion ? split_by_ops(g, chosen.fusion) : split_by_ops(g);
  std::vector<std::vector<T>> entering = inputs_of(parts, inputs, trusted);
  parts.parts.push_back({"", region<G>(parts.whole)});
  entering.emplace_back();
  for (const T& input : inputs) entering.back().push_back(detail::clone(input));
  std::vector<region_ids> regions;
  for (const auto& part : parts.parts) regions.push_back(part.body.ids());
  const auto compile = [&](std::size_t i) {
    const auto on = [&](const any_backend<G, T>& b) {
      return [timed = timed_region(parts.parts[i].body, detail::clone(entering[i]), b)] { return timed.seconds(); };
    };
    return detail::racers{on(trusted), on(tried)};
  };
  out.policy = "slow";
  detail::judge_speed(out, regions, compile, policy.factor, clock.left());
  const detail::unit_graph units(parts.whole.index());
  detail::unit_list healed;
  for (const finding& found : out.culprits) healed.push_back(units.of(found.nodes.front()));
  out.plan = detail::plan_healing(units, healed);
  return out;
}

}  // namespace culprit
