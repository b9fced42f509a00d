#pragma once

#include <culprit/search/report.hpp>
#include <functional>

// What `hunt` does, without its templates.
namespace culprit::detail {

struct named_policy {
  std::string name;
  std::function<void(prober&, findings&)> run;
};

/// The whole graph first, then the policy, and the healed graph last.
CULPRIT_LINKAGE report conclude(prober& p, const named_policy& policy);

CULPRIT_LINKAGE findings search_without_proof(prober& p, const named_policy& policy);
CULPRIT_LINKAGE outcome run_nodes(prober& p, const std::optional<std::string>& start,
                                  const std::optional<std::string>& end);
CULPRIT_LINKAGE std::size_t probes_of(const prober& p);
CULPRIT_LINKAGE const std::vector<step>& steps_of(const prober& p);

template <search_policy Policy>
named_policy named(const Policy& policy) {
  if constexpr (requires { std::string(policy.name); }) {
    return {std::string(policy.name), std::cref(policy)};
  } else {
    return {"custom", std::cref(policy)};
  }
}

}  // namespace culprit::detail

#ifndef CULPRIT_COMPILED
#include <culprit/search/detail/conclude.ipp>
#endif
