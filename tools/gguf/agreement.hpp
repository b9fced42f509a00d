#pragma once

#include <cmath>
#include <numeric>

#include "saved_graph.hpp"

namespace gguf_tool {

/// How alike two sides' next tokens are.
struct agreement {
  std::size_t positions = 0, same_top = 0;
  double mean_kl = 0, most_kl = 0;  ///< the KL divergence from the reference, in nats
};

inline agreement agreement_of(const value& expected, const value& actual) {
  const auto width = static_cast<std::size_t>(width_of(expected));
  const auto log_total = [](std::span<const float> row) {
    const double top = std::ranges::max(row);
    return top + std::log(std::accumulate(row.begin(), row.end(), 0.0,
                                          [&](double sum, float x) { return sum + std::exp(x - top); }));
  };
  agreement out{.positions = floats_of(expected).size() / width};
  for (std::size_t row = 0; row < out.positions; ++row) {
    const std::span<const float> p = floats_of(expected).subspan(row * width, width),
                                 q = floats_of(actual).subspan(row * width, width);
    const double p_total = log_total(p), q_total = log_total(q);
    double kl = 0;
    for (std::size_t i = 0; i < width; ++i) {
      if (const double chance = std::exp(p[i] - p_total); chance > 0)
        kl += chance * ((p[i] - p_total) - (q[i] - q_total));
    }
    kl = std::isnan(kl) ? HUGE_VAL : std::max(kl, 0.0);
    out.mean_kl += kl / static_cast<double>(out.positions);
    out.most_kl = std::max(out.most_kl, kl);
    out.same_top += std::ranges::max_element(p) - p.begin() == std::ranges::max_element(q) - q.begin() ? 1U : 0U;
  }
  return out;
}

}  // namespace gguf_tool
