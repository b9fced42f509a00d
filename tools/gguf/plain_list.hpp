#pragma once

#include <culprit/graph/ids.hpp>
#include <culprit/graph/traits.hpp>
#include <string>
#include <vector>

namespace gguf_tool {

/// A graph of things that are no ggml ops, such as a file's tensors or a run's settings.
struct plain_list {
  struct item {
    std::string name, kind;
  };
  std::vector<item> items;
  bool is_chain = false;  ///< each item reads the one before it
};

}  // namespace gguf_tool

template <>
struct culprit::graph_traits<gguf_tool::plain_list> {
  using list = gguf_tool::plain_list;

  static auto nodes(const list& g) { return std::views::iota(std::size_t{0}, g.items.size()); }
  static std::vector<std::size_t> inputs(const list& g, std::size_t n) {
    return g.is_chain && n > 0 ? std::vector{n - 1} : std::vector<std::size_t>();
  }
  static node_kind kind(const list&, std::size_t) { return node_kind::op; }
  static std::string name(const list& g, std::size_t n) { return g.items[n].name; }
  static std::string op(const list& g, std::size_t n) { return g.items[n].kind; }
};
