#pragma once

#include <culprit/search/detail/trace.hpp>
#include <culprit/search/policy.hpp>

namespace culprit::detail {

inline double largest_error(const observation& seen) {
  double out = 0;
  for (const judgement& j : seen.judgements) out = (std::max)(out, j.error);
  return out;
}

/// Keeps the op with the largest gain, if that is more than ordinary arithmetic has.
inline void note_gain(std::optional<amplification>& largest, const amplification& next) {
  if (next.from > 0 && next.to / next.from > (largest ? largest->to / largest->from : sound::least_gain))
    largest = next;
}

}  // namespace culprit::detail
