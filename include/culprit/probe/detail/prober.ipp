#pragma once

#include <culprit/probe/detail/prober_state.hpp>
#include <culprit/probe/prober.hpp>

namespace culprit {

prober::prober(detail::binding bound) : bench_(std::make_shared<detail::prober_state>(std::move(bound))) {}

const graph_index& prober::graph() const { return bench_->lab.graph(); }
const search_settings& prober::settings() const { return bench_->lab.bound().settings; }
std::span<const node_id> prober::range() const { return bench_->range; }
bool prober::has_exclusion() const { return bool(bench_->lab.bound().exclude); }
std::vector<node_id> prober::widen(std::span<const node_id> ops) { return bench_->widen(ops); }

outcome prober::probe(std::span<const node_id> ops, std::span<const node_id> targets) {
  return bench_->probe(ops, targets, settings().all_outputs);
}

void prober::look_ahead(std::size_t count, const std::function<request(std::size_t)>& upcoming) {
  // Each probe then feeds on the one before.
  if (settings().accumulate_error) return;
  bench_->lab.look_ahead(count, [&](std::size_t i) {
    const request next = upcoming(i);
    return bench_->key_of(next.ops, next.targets, settings().all_outputs);
  });
}

std::vector<node_id> prober::remaining(std::span<const node_id> ops, std::ptrdiff_t begin, std::ptrdiff_t end) const {
  std::vector<node_id> out(ops.begin(), ops.end());
  if (has_exclusion()) bench_->lab.bound().exclude(out, begin, end);
  return out;
}

}  // namespace culprit
