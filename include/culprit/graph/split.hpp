#pragma once

#include <culprit/error.hpp>
#include <culprit/graph/region.hpp>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace culprit {

class split_error : public bad_input {
 public:
  enum class cause : std::uint8_t { untagged, unknown_tag, order };

  split_error(cause why, const std::string& message) : bad_input(message), why_(why) {}
  [[nodiscard]] cause why() const { return why_; }

 private:
  cause why_;
};

/// A graph cut into regions that run one after another.
template <graph G>
struct split {
  struct part {
    std::string tag;
    region<G> body;
  };

  indexed_graph<G> whole;
  std::vector<part> parts;  ///< one for each tag, in order, even if empty
};

namespace detail {

template <graph G>
split<G> split_into(const indexed_graph<G>& whole, const std::vector<std::string>& tags, const auto& tag_of_id) {
  const graph_index& index = whole.index();
  std::unordered_map<std::string, std::uint32_t> numbers;
  for (const std::string& tag : tags) {
    if (!numbers.emplace(tag, static_cast<std::uint32_t>(numbers.size())).second) {
      throw bad_input("tag " + quote(tag) + " is listed twice; expected each tag once");
    }
  }
  std::vector<std::uint32_t> part_of(index.node_count());
  std::vector<std::vector<node_id>> members(tags.size());
  for (const node_id n : index.ops()) {
    const auto refuse = [&](split_error::cause why, const std::string& rest) {
      return split_error(why, "op " + quote(index.name(n)) + rest);
    };
    const std::optional<std::string> tag(tag_of_id(n));
    if (!tag) throw refuse(split_error::cause::untagged, " has no tag; expected one on every op");
    const auto number = numbers.find(*tag);
    if (number == numbers.end()) {
      throw refuse(split_error::cause::unknown_tag, " has the tag " + quote(*tag) + "; expected a listed tag");
    }
    part_of[to_index(n)] = number->second;
    members[number->second].push_back(n);
    for_each_source(index, n, [&](node_id source) {
      if (part_of[to_index(source)] <= number->second) return;
      throw refuse(split_error::cause::order,
                   " reads " + quote(index.name(source)) + " from a later part; expected its own or an earlier one");
    });
  }
  split<G> out{whole, {}};
  for (std::size_t i = 0; i < tags.size(); ++i) {
    auto exposed = region_outputs(index, members[i]);
    out.parts.push_back({tags[i], {whole, cut(index, std::move(members[i]), std::move(exposed))}});
  }
  return out;
}

}  // namespace detail

/// Cuts a graph into one part for each of `tags`. `tag_of(node)` gives an op's tag, as a string or
/// an optional one. The result refers to the graph. Throws split_error.
template <graph G, std::invocable<const node_of<G>&> TagOf>
split<G> split_by_tags(const G& g, const std::vector<std::string>& tags, const TagOf& tag_of) {
  const indexed_graph<G> whole(g);
  return detail::split_into(whole, tags, [&](node_id n) { return tag_of(whole.handle(n)); });
}

}  // namespace culprit
