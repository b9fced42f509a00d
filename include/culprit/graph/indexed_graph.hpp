#pragma once

#include <culprit/error.hpp>
#include <culprit/graph/detail/trait_checks.hpp>
#include <culprit/graph/index.hpp>
#include <culprit/graph/traits.hpp>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace culprit {
namespace detail {

/// A pointer to char may be any address, so it is not taken for text.
template <class Handle>
concept text_handle = std::is_class_v<Handle> && std::convertible_to<Handle, std::string_view>;

/// Numbers handles as they come. Small integers, the usual handles of big graphs, skip the hash.
template <class G, class Handle = value_of<G>>
class numbering {
 public:
  /// False if the handle is there already.
  bool add(const Handle& key) {
    if (find(key)) return false;
    if constexpr (std::integral<Handle>) {
      if (const auto slot = static_cast<std::size_t>(key); slot < 4 * std::size_t{count_} + 1024) {
        if (slot >= direct_.size()) direct_.resize(2 * slot + 1);
        direct_[slot] = ++count_;
        return true;
      }
    }
    hashed_.emplace(key, count_++);
    return true;
  }

  [[nodiscard]] std::optional<std::uint32_t> find(const Handle& key) const {
    if constexpr (std::integral<Handle>) {
      const auto slot = static_cast<std::size_t>(key);
      if (slot < direct_.size() && direct_[slot] != 0) return direct_[slot] - 1;
    }
    const auto found = hashed_.find(key);
    return found == hashed_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  std::vector<std::uint32_t> direct_;  // number + 1
  std::unordered_map<Handle, std::uint32_t, handle_hash<G>> hashed_;
  std::uint32_t count_ = 0;
};

}  // namespace detail

/// An op and another that reads one of its results. A fusion rule says whether the two stay together.
template <graph G>
struct fusion_edge {
  const G& graph;
  const node_of<G>&source, &reader;
  bool is_only_reader;  ///< no other op reads a result of the source, and the graph returns none
  const graph_index& index;
  node_id source_id, reader_id;
};

template <class Rule, class G>
concept fusion_rule = std::predicate<const Rule&, const fusion_edge<G>&>;

/// A user's graph with its index. It refers to the graph, which must outlive it. Copies are cheap.
template <graph G>
class indexed_graph {
  using traits = graph_traits<G>;

 public:
  /// Throws bad_input for a cycle, a dangling input or a value that is produced twice.
  explicit indexed_graph(const G& g) : graph_(&g) {
    detail::check_graph_traits<G>();
    detail::graph_draft draft;
    detail::numbering<G> numbers;
    for (auto&& listed : traits::nodes(g)) add_node(draft, numbers, listed);
    if constexpr (!detail::lists_inputs<G>) reverse_edges(draft, numbers);
    for (const auto& n : handles_->nodes) add_edges(draft, numbers, n);
    if constexpr (requires { traits::outputs(g); }) {
      draft.lists_outputs = true;
      for (auto&& v : traits::outputs(g)) {
        const auto number = numbers.find(v);
        if (!number) throw bad_input("the graph returns " + dangling(v));
        draft.outputs.push_back(static_cast<value_id>(*number));
      }
    }
    index_ = std::make_shared<graph_index>(std::move(draft));
  }
  explicit indexed_graph(const G&&) = delete;

  /// The ops that the rule joins form fusion groups, as those do that no cut can part.
  template <fusion_rule<G> Rule>
  indexed_graph(const G& g, const Rule& joins) : indexed_graph(g) {
    std::vector<std::pair<node_id, node_id>> pairs;
    for (const node_id source : index_->ops()) {
      const bool is_only = detail::only_reader(*index_, source).has_value();
      detail::for_each_reader(*index_, source, [&](node_id reader) {
        if (joins(fusion_edge<G>{g, handle(source), handle(reader), is_only, *index_, source, reader}))
          pairs.emplace_back(source, reader);
      });
    }
    std::const_pointer_cast<graph_index>(index_)->tie(pairs);
  }
  template <class Rule>
  indexed_graph(const G&&, const Rule&) = delete;

  [[nodiscard]] const G& graph() const { return *graph_; }
  [[nodiscard]] const graph_index& index() const { return *index_; }
  /// For results that outlive this object.
  [[nodiscard]] const std::shared_ptr<const graph_index>& shared_index() const { return index_; }

  [[nodiscard]] const node_of<G>& handle(node_id n) const { return handles_->nodes[index_->position(n)]; }
  [[nodiscard]] const value_of<G>& handle(value_id v) const { return handles_->values[to_index(v)]; }

  [[nodiscard]] auto handles(const auto& ids) const {
    std::vector<std::remove_cvref_t<decltype(handle(*ids.begin()))>> out;
    out.reserve(ids.size());
    for (const auto id : ids) out.push_back(handle(id));
    return out;
  }

 private:
  void add_node(detail::graph_draft& draft, detail::numbering<G>& numbers, const node_of<G>& n) {
    const G& g = *graph_;
    const auto position = static_cast<std::uint32_t>(handles_->nodes.size());
    handles_->nodes.push_back(n);
    if constexpr (requires { traits::name(g, n); }) {
      draft.names.emplace_back(traits::name(g, n));
    } else if constexpr (detail::text_handle<node_of<G>>) {
      draft.names.emplace_back(std::string_view(n));
    }
    if constexpr (requires { traits::op(g, n); }) draft.ops.emplace_back(traits::op(g, n));
    if constexpr (requires { traits::is_tensor(g, n); }) {
      draft.is_tensor.push_back(traits::is_tensor(g, n));
    } else {
      draft.is_tensor.push_back(true);
    }
    const auto add_result = [&](const value_of<G>& v) {
      if constexpr (requires { traits::value_name(g, v); }) {
        draft.value_names.emplace_back(traits::value_name(g, v));
      } else if constexpr (detail::lists_results<G> && detail::text_handle<value_of<G>>) {
        draft.value_names.emplace_back(std::string_view(v));
      }
      if (!numbers.add(v)) {
        throw bad_input("node " + detail::quote(draft.name(position)) + " produces " +
                        (draft.value_names.empty() ? "a value" : detail::quote(draft.value_names.back())) +
                        " again; expected each value to be produced once");
      }
      if constexpr (requires { traits::byte_range(g, v); }) {
        const auto [begin, end] = traits::byte_range(g, v);
        draft.extents.push_back({static_cast<std::size_t>(begin), static_cast<std::size_t>(end)});
      }
      draft.results.push(static_cast<value_id>(handles_->values.size()));
      draft.producer.push_back(position);
      handles_->values.push_back(v);
    };
    if constexpr (detail::lists_results<G>) {
      for (auto&& v : traits::outputs(g, n)) add_result(v);
    } else {
      add_result(n);
    }
    draft.results.end_list();
  }

  void reverse_edges(detail::graph_draft& draft, const detail::numbering<G>& numbers) const {
    draft.inputs = detail::list_table<value_id>::grouped(handles_->nodes.size(), [&](const auto& emit) {
      for (std::size_t position = 0; position < handles_->nodes.size(); ++position) {
        for (auto&& reader : traits::readers(*graph_, handles_->nodes[position])) {
          const auto number = numbers.find(reader);
          if (!number)
            throw bad_input("node " + detail::quote(draft.name(position)) +
                            " has a reader that is no node of the graph");
          emit(*number, static_cast<value_id>(position));
        }
      }
    });
  }

  void add_edges(detail::graph_draft& draft, const detail::numbering<G>& numbers, const node_of<G>& n) const {
    const std::size_t position = draft.kinds.size();
    const auto add = [&](detail::list_table<value_id>& table, auto&& values) {
      for (auto&& v : values) {
        const auto number = numbers.find(v);
        if (!number) throw bad_input("node " + detail::quote(draft.name(position)) + " reads " + dangling(v));
        table.push(static_cast<value_id>(*number));
      }
    };
    if constexpr (detail::lists_inputs<G>) {
      add(draft.inputs, traits::inputs(*graph_, n));
      draft.inputs.end_list();
    }
    if constexpr (detail::lists_writes<G>) {
      add(draft.overwritten, traits::overwrites(*graph_, n));
      add(draft.shared, traits::overwrites(*graph_, n));
      if constexpr (requires { traits::views(*graph_, n); }) add(draft.shared, traits::views(*graph_, n));
      draft.overwritten.end_list();
      draft.shared.end_list();
    }
    if constexpr (requires { traits::kind(*graph_, n); }) {
      draft.kinds.push_back(traits::kind(*graph_, n));
    } else {
      draft.kinds.push_back(draft.inputs[position].empty() ? node_kind::input : node_kind::op);
    }
  }

  // The traits are not asked for a name: the handle is no part of the graph, and may be null.
  static std::string dangling([[maybe_unused]] const value_of<G>& v) {
    std::string what = "a value";
    if constexpr (std::integral<value_of<G>>) {
      what = "value " + std::to_string(v);
    } else if constexpr (detail::text_handle<value_of<G>>) {
      what = detail::quote(v);
    }
    return what + ", which no node produces; expected an input, a constant or an op's result";
  }

  struct handle_lists {
    std::vector<node_of<G>> nodes;
    std::vector<value_of<G>> values;
  };

  const G* graph_;
  std::shared_ptr<handle_lists> handles_ = std::make_shared<handle_lists>();
  std::shared_ptr<const graph_index> index_;
};

}  // namespace culprit
