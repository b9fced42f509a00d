#pragma once

#include <culprit/probe/detail/prober_state.hpp>
#include <culprit/probe/prober.hpp>

namespace culprit {

prober::prober(problem bound) : state_(std::make_shared<detail::prober_state>(std::move(bound))) {}

const graph_index& prober::graph() const { return state_->runs.graph(); }
const search_settings& prober::settings() const { return state_->runs.bound().settings; }
std::span<const node_id> prober::range() const { return state_->range; }
bool prober::has_exclusion() const { return bool(state_->runs.bound().exclude); }
std::vector<node_id> prober::widen(std::span<const node_id> ops) { return state_->widen(ops); }

outcome prober::probe(std::span<const node_id> ops, std::span<const node_id> targets) {
  return state_->probe(ops, targets, settings().all_outputs);
}

void prober::look_ahead(std::size_t count, const std::function<request(std::size_t)>& upcoming) {
  // Each probe then feeds on the one before.
  if (settings().accumulate_error) return;
  state_->runs.look_ahead(count, [&](std::size_t i) {
    const request next = upcoming(i);
    return state_->key_of(next.ops, next.targets, settings().all_outputs);
  });
}

std::vector<node_id> prober::remaining(std::span<const node_id> ops, std::ptrdiff_t begin, std::ptrdiff_t end) const {
  std::vector<node_id> out(ops.begin(), ops.end());
  if (has_exclusion()) state_->runs.bound().exclude(out, begin, end);
  return out;
}

}  // namespace culprit
