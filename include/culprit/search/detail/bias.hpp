#pragma once

#include <culprit/compare/detail/sample.hpp>
#include <culprit/problem.hpp>
#include <vector>

namespace culprit::detail {

/// Whether the error follows from the expected value, as that of a wrong formula or factor does. Rounding scatters.
inline bool is_biased(const tensor_view& expected, const tensor_view& actual) {
  constexpr std::size_t bins = 8, least_per_bin = 8;
  const std::int64_t count = element_count(expected.shape), samples = (std::min)(count, sample_size);
  if (expected.shape != actual.shape || expected.location != device::cpu || actual.location != device::cpu)
    return false;
  std::vector<std::int64_t> indices;
  for (std::int64_t i = 0; i < samples; ++i) indices.push_back(spread_place(i, samples, count));
  const cpu_kernel host;
  const std::vector<double> e = reader_of(host)(expected, indices), a = reader_of(host)(actual, indices);
  std::vector<std::pair<double, double>> errors;  // after their expected values
  for (std::size_t i = 0; i < e.size(); ++i) {
    if (is_finite({a[i] - e[i]})) errors.emplace_back(e[i], a[i] - e[i]);
  }
  if (errors.size() < 2 * least_per_bin) return false;
  std::sort(errors.begin(), errors.end());
  const std::size_t width = (std::max)(errors.size() / bins, least_per_bin);
  double explained = 0, total = 0;
  for (std::size_t first = 0; first + width <= errors.size(); first += width) {
    double sum = 0;
    for (const auto& [value, error] : std::span(errors).subspan(first, width)) {
      sum += error;
      total += error * error;
    }
    explained += sum * sum / static_cast<double>(width);
  }
  // Chance alone explains one part in `width`.
  return explained > (0.25 + 1 / static_cast<double>(width)) * total;
}

/// Of the first tensors of two values.
inline bool is_biased(const problem& bound, const any_value& expected, const any_value& actual) {
  std::optional<bool> out;
  bound.for_each_view(bound.open(expected), [&](const tensor_view& e) {
    bound.for_each_view(bound.open(actual), [&](const tensor_view& a) {
      if (!out) out = is_biased(e, a);
    });
  });
  return out.value_or(false);
}

}  // namespace culprit::detail
