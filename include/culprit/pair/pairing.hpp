#pragma once

#include <array>
#include <culprit/graph/plan.hpp>
#include <culprit/tensor/dtype.hpp>
#include <optional>

// Two graphs, cut into corresponding pieces. The first is the reference's, and the second the candidate's.
namespace culprit {

template <class T>
struct by_side {
  T first{}, second{};

  T& operator[](side s) { return s == side::reference ? first : second; }
  const T& operator[](side s) const { return s == side::reference ? first : second; }
};

inline constexpr std::array both_sides{side::reference, side::candidate};

/// For an input that the second graph has dropped.
inline constexpr auto no_value = static_cast<value_id>(UINT32_MAX);

/// Two values that mean the same.
struct value_match {
  by_side<value_id> value;
  by_side<std::optional<dtype>> type{};
  /// A name or an op agrees. Numbers alone may match a value with its neighbour, within the rounding.
  bool is_sure = true;
};

/// A graph whose values are matches, and whose nodes are all that either graph does between them. An op whose result
/// is not matched lies in each piece that needs it.
struct pairing {
  struct piece {
    node_kind kind = node_kind::op;
    std::vector<std::uint32_t> inputs{}, outputs{};
    by_side<std::vector<node_id>> ops{};
  };

  by_side<std::shared_ptr<const graph_index>> graph;
  std::vector<value_match> matches;  // the inputs, then the outputs, then the rest
  std::size_t input_count = 0, output_count = 0;
  std::vector<piece> pieces{};
  std::size_t runs = 0;  // of the second graph's backend, to find the matches

  [[nodiscard]] std::vector<node_id> ops_of(std::span<const std::uint32_t> chosen, side s) const {
    std::vector<node_id> out;
    for (const std::uint32_t number : chosen) detail::append(out, pieces[number].ops[s]);
    detail::sort_unique(out);
    return out;
  }

  /// The node that a piece goes by.
  [[nodiscard]] node_id head_of(std::uint32_t number) const {
    return graph.first->producer(matches[pieces[number].outputs.back()].value.first);
  }
};

}  // namespace culprit

template <>
struct culprit::graph_traits<culprit::pairing> {
  static auto nodes(const pairing& p) {
    return std::views::iota(std::uint32_t{0}, static_cast<std::uint32_t>(p.pieces.size()));
  }
  static const auto& inputs(const pairing& p, std::uint32_t n) { return p.pieces[n].inputs; }
  static const auto& outputs(const pairing& p, std::uint32_t n) { return p.pieces[n].outputs; }
  static auto outputs(const pairing& p) {
    return std::views::iota(static_cast<std::uint32_t>(p.input_count),
                            static_cast<std::uint32_t>(p.input_count + p.output_count));
  }
  static node_kind kind(const pairing& p, std::uint32_t n) { return p.pieces[n].kind; }
  static std::string name(const pairing& p, std::uint32_t n) { return p.graph.first->name(p.head_of(n)); }
  static std::string value_name(const pairing& p, std::uint32_t m) {
    return p.graph.first->name(p.matches[m].value.first);
  }

  /// Pieces are alike if both their sides are.
  static std::string op(const pairing& p, std::uint32_t n) {
    std::string out;
    for (const side s : both_sides) {
      for (const node_id member : p.pieces[n].ops[s]) out.append(p.graph[s]->op(member)) += ' ';
      out += '/';
    }
    return out;
  }
};
