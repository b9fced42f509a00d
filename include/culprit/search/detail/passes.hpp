#pragma once

#include <culprit/probe/detail/oracle.hpp>
#include <culprit/search/policy.hpp>
#include <map>
#include <string>
#include <vector>

namespace culprit::detail {

/// Finds which of the candidate's passes to turn off. Its runs are not the search's probes.
class pass_search {
 public:
  using names = std::vector<std::string>;

  pass_search(oracle& o, std::size_t& runs) : oracle_(o), runs_(runs) {}

  /// The passes without which the region passes `passes_needed` times: none if turning all off does not help,
  /// and nothing if the candidate has no passes.
  std::optional<names> find_cure(const std::shared_ptr<const region_ids>& region, std::size_t passes_needed) {
    if (!region_ && oracle_.bound().passes) all_ = oracle_.bound().passes();
    region_ = region;
    passes_needed_ = passes_needed;
    tried_.clear();
    return all_.empty() ? std::nullopt : std::optional(smallest());
  }

 private:
  names smallest() {
    // Independent culprits often share a pass.
    if (last_.size() == 1 && cures(last_)) return last_;
    if (!cures(all_)) return {};
    names needed;
    for (std::size_t limit = all_.size(); limit > 0 && (needed.empty() || !cures(needed)); --limit) {
      limit = first_where(1, limit, [&](std::size_t length) {
        names off(all_.begin(), all_.begin() + static_cast<std::ptrdiff_t>(length));
        append(off, needed);
        return cures(off);
      });
      needed.insert(needed.begin(), all_[limit - 1]);
    }
    // Bisection finds a set from which none can be dropped; a single later pass may do as well.
    for (std::size_t i = 0; needed.size() > 1 && i < all_.size(); ++i) {
      if (cures({all_[i]})) needed = {all_[i]};
    }
    return last_ = needed;
  }

  bool cures(const names& off) {
    const auto [known, is_new] = tried_.try_emplace(off, true);
    for (std::size_t run = 0; is_new && known->second && run < passes_needed_; ++run) {
      observation seen = oracle_.candidate().run_uncounted(oracle_.bound().candidate_without(off), region_);
      ++runs_;
      if (seen.ran()) oracle_.assess(seen);
      known->second = seen.result.passed();
    }
    return known->second;
  }

  oracle& oracle_;
  names all_, last_;
  std::size_t passes_needed_ = 1;
  std::size_t& runs_;
  std::shared_ptr<const region_ids> region_;
  std::map<names, bool> tried_;
};

}  // namespace culprit::detail
