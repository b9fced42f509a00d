#pragma once

#include <culprit/compare/scaled_rule.hpp>

culprit::comparison culprit::rules::scaled::apply(const tensor_view& expected, const tensor_view& actual,
                                                  const cpu_kernel& measure) const {
  return apply<cpu_kernel>(expected, actual, measure);
}
