// Every optional trait here has a slip that would make culprit pass over it.
#include <culprit/graph/detail/trait_checks.hpp>
#include <culprit/graph/indexed_graph.hpp>
#include <culprit/tensor/detail/structure.hpp>
#include <string>
#include <vector>

struct net {};
struct blob {};

template <>
struct culprit::graph_traits<net> {
  static std::vector<int> nodes(const net&) { return {0}; }
  static std::vector<int> inputs(const net&, int) { return {}; }

  static int outputs(const net&, int);
  static node_kind kind(int);
  static bool is_tensor(const net&, const std::string&);
  static std::vector<int> overwrites(net&, int);
  static std::vector<int> views(const auto&);
  static std::pair<int, int> byte_range(const net&);
  [[nodiscard]] std::string name(const net&, int) const;
  static std::string op(int, const net&);
  static std::string attributes(const net*, int);
  static std::string value_name(int);
  static std::string constant_type(net&&, int);
};

template <>
struct culprit::tensor_traits<blob> {
  static const void* view(const blob&);
  static blob clone(blob&);
  static blob clone(const blob&, int);
  static int unpack(blob&);
  static int storage(const blob*);
  static blob make(const tensor_view&);
};

struct two_forms {};

template <>
struct culprit::graph_traits<two_forms> {
  static std::vector<int> nodes(const two_forms&);
  static std::vector<int> inputs(const two_forms&, int);
  static std::vector<int> outputs(const two_forms&, int);
  static std::vector<int> outputs(two_forms&);
};

int main() try {
  const net g;
  const culprit::indexed_graph indexed(g);
  culprit::detail::clone(blob{});
  culprit::detail::check_graph_traits<two_forms>();
} catch (...) {
  return 2;
}
