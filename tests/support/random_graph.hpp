#pragma once

#include "support/random.hpp"
#include "support/toy.hpp"

namespace test {

/// Ops read up to three of the `reach` nodes before them. Those that nobody reads are the outputs.
inline toy::graph random_graph(dice& random, int ops, int reach, int one_non_tensor_in = 0) {
  using culprit::node_kind;
  toy::graph g{{{"x", node_kind::input}, {"c", node_kind::constant}}, {}};
  std::vector<bool> read(static_cast<std::size_t>(ops) + 2);
  for (int n = 2; n < ops + 2; ++n) {
    toy::node added{'n' + std::to_string(n)};
    added.is_tensor = one_non_tensor_in == 0 || !random.one_in(one_non_tensor_in);
    for (int count = random.between(1, 3); count > 0; --count) {
      added.inputs.push_back(random.between(std::max(0, n - reach), n - 1));
      read[static_cast<std::size_t>(added.inputs.back())] = true;
    }
    g.nodes.push_back(added);
  }
  for (int n = 2; n < g.size(); ++n) {
    if (!read[static_cast<std::size_t>(n)]) g.outputs.push_back(n);
  }
  return g;
}

using name_lists = std::vector<std::vector<std::string>>;

}  // namespace test
