#pragma once

#include <culprit/backend/runner.hpp>
#include <culprit/probe/options.hpp>

namespace culprit::detail {

/// How coarsely a value was rounded: 0 for `options::compare`, and then the kinds of `options::coarse`.
using grade = std::uint8_t;

/// The runs that a work folder has kept from an earlier search.
struct stored_runs {
  std::function<bool()> were_used;
  runner candidate;  // it answers from no store
  std::function<void()> discard;
};

/// The part of a problem that only the library reads: what the traits, the options and a work folder came to.
struct problem_hooks {
  std::function<judgement(value_id, grade, const any_value&, const any_value&, comparison&)> judge;
  std::vector<grade> grades;  // by node; empty if no op is coarse
  stock_rule rule;
  std::function<std::vector<std::string>(const any_value&)> type_names;  // of the tensors of an opened value
  std::function<std::string(node_id)> attributes, constant_type;
  std::function<void(std::vector<node_id>&, std::ptrdiff_t, std::ptrdiff_t)> exclude;
  std::function<void(const region_ids&, std::span<const any_value>, const std::string&)> export_region;
  std::function<std::vector<std::string>()> passes;
  std::function<runner(const std::vector<std::string>&)> candidate_without;
  std::vector<bool> supported;  // by node
  std::vector<node_id> random_ops;
  worker_tag worker;
  failure_filter same_failure;
  std::optional<std::string> start, end;
  search_settings settings;
  bool overlaps = false;
  std::size_t window_values = 0;

  std::function<void(std::span<const any_value>)> on_reference;  // gets all its values, by id
  std::function<void()> on_lost;                                 // the failures since the candidate last ran are void
  stored_runs stored;
  // With bounded memory: the size of a value, and the most that one run may expose.
  std::function<std::size_t(const any_value&)> bytes_of;
  std::size_t window_bytes = 0;
};

}  // namespace culprit::detail
