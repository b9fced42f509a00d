#pragma once

#include <culprit/error.hpp>
#include <culprit/graph/fusion.hpp>
#include <culprit/graph/region.hpp>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace culprit {

class split_error : public bad_input {
 public:
  enum class cause : std::uint8_t { untagged, unknown_tag, order, fusion };

  split_error(cause why, const std::string& message) : bad_input(message), why_(why) {}
  [[nodiscard]] cause why() const { return why_; }

 private:
  cause why_;
};

/// A graph cut into regions that run one after another.
template <graph G, std::copyable Tag = std::string>
struct split {
  struct part {
    Tag tag;
    region<G> body;
  };

  /// Its ops must be sorted, and read only those of earlier parts.
  void add(Tag tag, std::vector<node_id> ops) {
    std::vector<value_id> exposed = detail::region_outputs(whole.index(), ops);
    parts.push_back({std::move(tag), {whole, std::move(ops), std::move(exposed)}});
  }

  indexed_graph<G> whole;
  std::vector<part> parts{};
};

namespace detail {

/// The tag in what a function gives: any text is a string, and an optional one may be absent.
template <class T>
struct tag_in {
  using type = std::conditional_t<std::convertible_to<T, std::string_view>, std::string, T>;
};
template <class T>
struct tag_in<std::optional<T>> : tag_in<T> {};
template <class TagOf, class G>
using tag_from = typename tag_in<std::remove_cvref_t<std::invoke_result_t<const TagOf&, const node_of<G>&>>>::type;

/// With a space before it, or nothing for a type that has no text.
template <class Tag>
std::string tag_text([[maybe_unused]] const Tag& tag) {
  if constexpr (std::same_as<Tag, std::string>)
    return ' ' + quote(tag);
  else if constexpr (std::is_enum_v<Tag> || std::integral<Tag>)
    return ' ' + std::to_string(static_cast<long long>(tag));
  else
    return "";
}

/// The ops of each part. `part_of` gives the number of an op's part.
inline std::vector<std::vector<node_id>> members_of_parts(const graph_index& index, std::size_t count,
                                                          const std::function<std::size_t(node_id)>& part_of) {
  std::vector<std::size_t> numbers(index.node_count());
  std::vector<std::vector<node_id>> members(count);
  for (const node_id n : index.ops()) {
    members[numbers[to_index(n)] = part_of(n)].push_back(n);
    for_each_source(index, n, [&](node_id source) {
      if (numbers[to_index(source)] <= numbers[to_index(n)]) return;
      throw split_error(split_error::cause::order, "op " + quote(index.name(n)) + " reads " +
                                                       quote(index.name(source)) +
                                                       " from a later part; expected its own or an earlier one");
    });
  }
  for (const std::vector<node_id>& group : fusion_groups(index)) {
    const auto is_apart = [&](node_id n) { return numbers[to_index(n)] != numbers[to_index(group.front())]; };
    if (const auto apart = ranges::find_if(group, is_apart); apart != group.end()) {
      throw split_error(split_error::cause::fusion, "the fusion group of " + counted(group.size(), "op") + " from " +
                                                        quote(index.name(group.front())) + " to " +
                                                        quote(index.name(group.back())) + " is cut at " +
                                                        quote(index.name(*apart)) + "; expected one tag on all of it");
    }
  }
  return members;
}

}  // namespace detail

/// Cuts a graph into one part for each of `tags`, in order, even if it is empty. `tag_of(node)` gives an op's tag, or
/// an optional one, of any type that can be copied and compared. The result refers to the graph. Throws split_error.
template <graph G, std::invocable<const node_of<G>&> TagOf, fusion_rule<G> Rule = fusion::required,
          class Tag = detail::tag_from<TagOf, G>>
split<G, Tag> split_by_tags(const G& g, const std::type_identity_t<std::vector<Tag>>& tags, const TagOf& tag_of,
                            const Rule& joins = {}) {
  split<G, Tag> out{indexed_graph<G>(g, joins)};
  const auto hash = []([[maybe_unused]] const Tag& tag) -> std::size_t {
    if constexpr (requires { std::hash<Tag>()(tag); }) return std::hash<Tag>()(tag);
    return 0;
  };
  std::unordered_map<Tag, std::size_t, decltype(hash)> numbers;
  for (const Tag& tag : tags) {
    if (!numbers.emplace(tag, numbers.size()).second)
      throw bad_input("the tag" + detail::tag_text(tag) + " is listed twice; expected each tag once");
  }
  auto members = detail::members_of_parts(out.whole.index(), tags.size(), [&](node_id n) {
    const std::optional<Tag> tag(tag_of(out.whole.handle(n)));
    if (const auto number = tag ? numbers.find(*tag) : numbers.end(); number != numbers.end()) return number->second;
    const std::string op = "op " + detail::quote(out.whole.index().name(n));
    if (!tag) throw split_error(split_error::cause::untagged, op + " has no tag; expected one on every op");
    throw split_error(split_error::cause::unknown_tag,
                      op + " has the tag" + detail::tag_text(*tag) + "; expected a listed tag");
  });
  for (std::size_t i = 0; i < tags.size(); ++i) out.add(tags[i], std::move(members[i]));
  return out;
}

}  // namespace culprit
