#pragma once

#include <culprit/probe/detail/oracle.hpp>
#include <culprit/search/policy.hpp>
#include <map>
#include <string>
#include <vector>

namespace culprit::detail {

/// Finds which of the candidate's passes to turn off. Its runs are no probes, but come out of their budget.
class pass_search {
 public:
  using names = std::vector<std::string>;

  explicit pass_search(oracle& runs) : oracle_(runs) {}

  /// The passes without which a failing region passes `passes_needed` times: none if no choice that was tried helps,
  /// and nothing if the candidate has no passes.
  std::optional<names> find_cure(const outcome& failure, std::size_t passes_needed) {
    if (!all_) all_ = oracle_.bound().passes ? oracle_.bound().passes() : names();
    if (all_->empty()) return std::nullopt;
    oracle_.enter("looking for a cure");
    region_ = failure.region;
    passes_needed_ = passes_needed;
    tried_.clear();
    return smallest(*all_, failure);
  }

 private:
  /// Passes change the rounding, and with it the last digits of any error.
  static bool is_as_wrong(const outcome& one, const outcome& other) {
    return (std::min)(one.score, other.score) >= 0.99 * (std::max)(one.score, other.score);
  }

  names smallest(const names& all, const outcome& failure) {
    // Independent culprits often share a pass.
    if (last_.size() == 1 && cures(last_)) return last_;
    names needed;
    if (cures(all)) {
      for (std::size_t limit = all.size(); limit > 0 && (needed.empty() || !cures(needed)); --limit) {
        limit = first_where(1, limit, [&](std::size_t length) {
          names off(all.begin(), all.begin() + static_cast<std::ptrdiff_t>(length));
          append(off, needed);
          return cures(off);
        });
        needed.insert(needed.begin(), all[limit - 1]);
      }
    } else if (const outcome& bare = tried_.at(all); is_same_failure(bare, failure) && is_as_wrong(bare, failure)) {
      return {};  // the passes have no part in it
    }
    // A single pass may do what bisection took several for, or what all together spoil.
    for (std::size_t i = 0; needed.size() != 1 && i < all.size(); ++i) {
      if (cures({all[i]})) needed = {all[i]};
    }
    return last_ = needed;
  }

  bool cures(const names& off) {
    const auto [known, is_new] = tried_.try_emplace(off);
    for (std::size_t run = 0; is_new && known->second.passed() && run < passes_needed_; ++run)
      known->second = oracle_.run_without(off, region_);
    return known->second.passed();
  }

  oracle& oracle_;
  std::optional<names> all_;
  names last_;
  std::size_t passes_needed_ = 1;
  std::shared_ptr<const region_ids> region_;
  std::map<names, outcome> tried_;
};

}  // namespace culprit::detail
