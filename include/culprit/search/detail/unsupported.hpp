#pragma once

#include <culprit/search/detail/ledger.hpp>
#include <vector>

namespace culprit::detail {

/// Finds the units that the candidate refuses, and heals them without blame so that the rest can be searched.
class unsupported_units {
 public:
  unsupported_units(const symptom& followed, ledger& standings) : followed_(followed), standings_(standings) {}

  /// Bisects a region that was refused. False if nothing more was set aside.
  bool set_aside(const region_ids& refused) {
    oracle& runs = followed_.runs();
    if (!runs.candidate().is_supported(refused.ops)) return false;
    runs.enter("looking for unsupported ops");
    const std::size_t before = found_;
    std::vector<unit_list> pending{runs.units().touched_by(refused.ops)};
    std::erase_if(pending.back(), [&](unit u) { return !standings_.is_open(u); });
    while (!pending.empty() && !pending.back().empty()) {
      if (found_ == (takes_any_ ? thrift::unsupported : thrift::unsupported_in_a_row)) return false;
      const unit_list units = std::move(pending.back());
      pending.pop_back();
      const outcome& result = followed_.probe(units).result();
      if (result.kind != status::invalid) {
        takes_any_ = true;
      } else if (units.size() == 1) {
        standings_.set_aside(units.front(), result);
        ++found_;
      } else {
        const auto middle = units.begin() + static_cast<std::ptrdiff_t>(units.size() / 2);
        pending.emplace_back(middle, units.end());
        pending.emplace_back(units.begin(), middle);
      }
    }
    return found_ > before;
  }

 private:
  const symptom& followed_;
  ledger& standings_;
  std::size_t found_ = 0;
  bool takes_any_ = false;
};

}  // namespace culprit::detail
