#pragma once

#include <algorithm>
#include <culprit/judge/comparator.hpp>
#include <culprit/probe/detail/numbers.hpp>

namespace culprit::detail {

/// The worst of several values' judgements.
inline judgement worse(judgement x, const judgement& y) {
  x.passed = x.passed && y.passed;
  x.identical = x.identical && y.identical;
  x.floating = x.floating || y.floating;
  x.overflowed = x.overflowed || y.overflowed;
  x.has_nonfinite = x.has_nonfinite || y.has_nonfinite;
  if (y.error > x.error) x.rounding = y.rounding;
  if (y.error > x.error) x.coarse_rounding = y.coarse_rounding;
  x.error = (std::max)(x.error, y.error);
  return x;
}

/// Tells errors that rounding explains from those that it does not.
struct noise_floor {
  double level = 0;              // the relative error that an ordinary node adds on this candidate
  bool blames_rounding = false;  // as the classic policies do, which go by the rule alone
  double coarse_level = 0;       // that of an ordinary coarse op

  [[nodiscard]] bool is_exceeded_by_one(const judgement& j) const { return j.error > limit(j, 1); }
  /// Along a path of nodes, rounding adds up.
  [[nodiscard]] bool is_exceeded_by_many(const judgement& j) const { return j.error > limit(j, 16); }

 private:
  [[nodiscard]] double limit(const judgement& j, double times) const {
    if (blames_rounding) return -1;
    const double usual = j.coarse_rounding == 0 ? level : (std::max)({level, coarse_level, j.coarse_rounding});
    return (std::max)(j.rounding, (std::min)((std::max)(sound::always_wrong, 4 * times * usual),
                                             times * (std::max)(16 * usual, j.rounding)));
  }
};

}  // namespace culprit::detail
