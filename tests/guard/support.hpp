#pragma once

#include <doctest/doctest.h>

#include <culprit/guard/guard.hpp>

#include "support/calc.hpp"
#include "support/scratch.hpp"

namespace guard_test {

namespace fs = std::filesystem;
using calc::floats;
using culprit::repro_level;
using inputs = culprit::arguments<floats>;
using guard = culprit::guard<calc::graph, floats>;
using name_lists = std::vector<std::vector<std::string>>;

inline const std::vector<floats> three{{1, 2, 3}};

/// Compiling fails on the op "lower"; the ops of calc::misbehave fail when they run.
inline auto compile(const calc::graph& g, inputs examples) {
  for (floats& example : examples) example.assign(example.size(), -1);
  for (const calc::node& n : g.nodes) {
    if (n.op == "lower") throw std::domain_error("cannot lower " + n.name);
  }
  return [g](inputs given) {
    const std::vector<floats> copy(given.begin(), given.end());
    if (std::ranges::count(g.nodes, "scribble", &calc::node::op) > 0) given[0][0] = 99;
    return culprit::run(g, copy, calc::candidate);
  };
}

/// Options that save to a scratch folder, and keep the warnings.
struct bench {
  test::scratch folder;
  std::vector<std::string> warnings;
  culprit::guard_options<calc::graph, floats> options{
      .framework = calc::framework(), .folder = folder.path, .warn = [this](const std::string& text) {
        warnings.push_back(text);
      }};

  [[nodiscard]] guard make() const { return {compile, calc::reference, options}; }
  [[nodiscard]] auto bundles() const { return std::distance(fs::directory_iterator(folder.path), {}); }
};

template <class Error>
Error thrown(const auto& work) {
  try {
    work();
  } catch (const Error& failure) {
    return failure;
  }
  throw std::logic_error("nothing was thrown");
}

}  // namespace guard_test
