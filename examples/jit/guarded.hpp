// All that the JIT adds to get a cache, reproducers, accuracy checks and self-healing.
#pragma once

#include <culprit/guard/guard.hpp>

#include "jit.hpp"

inline culprit::guard<jit::graph, jit::matrix> guarded_jit(
    culprit::guard_options<jit::graph, jit::matrix> options = {}) {
  options.framework = {.name = "jit", .save = jit::save, .load = jit::load};
  options.framework.program = {.headers = {__FILE__},
                               .framework = "guarded_jit().framework()",
                               .packages = {"Eigen3"},
                               .libraries = {"Eigen3::Eigen"}};
  return {jit::compile, culprit::per_node(jit::evaluate), options};
}
