#pragma once

#include <culprit/pair/pairing.hpp>
#include <unordered_map>
#include <unordered_set>

namespace culprit::detail {

class piece_cutter {
 public:
  explicit piece_cutter(pairing& pair) : pair_(pair) {}

  /// Drops the matches that contradict the order of either graph.
  void cut_all() {
    for (cut_once(); const std::optional<std::uint32_t> looped = match_on_cycle(); cut_once())
      pair_.matches.erase(pair_.matches.begin() + *looped);
  }

 private:
  void cut_once() {
    owner_ = {};
    pair_.pieces.clear();
    piece_of_.clear();
    by_side<std::unordered_map<node_id, std::size_t>> piece_at;
    for (std::uint32_t m = 0; m < pair_.matches.size(); ++m) {
      std::size_t number = pair_.pieces.size();
      by_side<std::optional<node_id>> maker;
      for (const side s : both_sides) {
        const value_id v = pair_.matches[m].value[s];
        if (v != no_value && owner_[s].try_emplace(v, m).second && is_computed(*pair_.graph[s], v))
          maker[s] = pair_.graph[s]->producer(v);
        if (maker[s] && piece_at[s].contains(*maker[s])) number = piece_at[s][*maker[s]];
      }
      for (const side s : both_sides) {
        if (maker[s]) piece_at[s].try_emplace(*maker[s], number);
      }
      if (number == pair_.pieces.size())
        pair_.pieces.push_back({m < pair_.input_count ? node_kind::input : node_kind::op});
      pair_.pieces[number].outputs.push_back(m);
      piece_of_.push_back(number);
    }
    for (pairing::piece& piece : pair_.pieces) {
      if (piece.kind != node_kind::op) continue;
      for (const side s : both_sides) walk_back(piece, s);
      sort_unique(piece.inputs);
    }
  }

  void walk_back(pairing::piece& piece, side s) const {
    const graph_index& graph = *pair_.graph[s];
    std::unordered_set<node_id> seen;
    std::vector<value_id> pending;
    for (const std::uint32_t m : piece.outputs) pending.push_back(pair_.matches[m].value[s]);
    while (!pending.empty()) {
      const value_id v = pending.back();
      pending.pop_back();
      const auto owner = owner_[s].find(v);
      if (graph.kind(graph.producer(v)) == node_kind::constant) continue;
      if (owner != owner_[s].end() && std::ranges::count(piece.outputs, owner->second) == 0) {
        piece.inputs.push_back(owner->second);
      } else if (seen.insert(graph.producer(v)).second) {
        piece.ops[s].push_back(graph.producer(v));
        append(pending, graph.inputs(graph.producer(v)));
      }
    }
    sort_unique(piece.ops[s]);
  }

  [[nodiscard]] std::optional<std::uint32_t> match_on_cycle() const {
    enum class state : std::uint8_t { unseen, on_path, done };
    std::vector<state> states(pair_.pieces.size());
    std::vector<std::pair<std::size_t, std::size_t>> path;  // a piece, and how many of its inputs were followed
    for (std::size_t root = 0; root < states.size(); ++root) {
      if (states[root] == state::unseen) path.emplace_back(root, 0);
      while (!path.empty()) {
        auto& [at, followed] = path.back();
        const std::vector<std::uint32_t>& inputs = pair_.pieces[at].inputs;
        states[at] = followed == inputs.size() ? state::done : state::on_path;
        if (states[at] == state::done) {
          path.pop_back();
          continue;
        }
        const std::size_t next = piece_of_[inputs[followed++]];
        if (states[next] == state::unseen) path.emplace_back(next, 0);
        if (states[next] != state::on_path) continue;
        std::uint32_t latest = 0;
        for (bool is_closed = false; !is_closed; path.pop_back()) {
          latest = (std::max)(latest, pair_.pieces[path.back().first].inputs[path.back().second - 1]);
          is_closed = path.back().first == next;
        }
        if (latest >= pair_.input_count + pair_.output_count) return latest;
        throw bad_input("the two graphs compute their outputs from each other in opposite orders");
      }
    }
    return std::nullopt;
  }

  pairing& pair_;
  by_side<std::unordered_map<value_id, std::uint32_t>> owner_;  // the first match that holds a value
  std::vector<std::size_t> piece_of_;                           // by match
};

}  // namespace culprit::detail
