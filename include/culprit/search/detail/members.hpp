#pragma once

#include <culprit/search/detail/replayer.hpp>
#include <culprit/search/detail/symptom.hpp>
#include <optional>
#include <vector>

// Which member of a fusion group made its error. Where that cannot be shown, none is named.
namespace culprit::detail {

class member_check {
 public:
  /// `seen` is a probe of the group that exposed every member's results.
  member_check(const symptom& followed, const replayer& replay, const observation& seen)
      : followed_(followed),
        replay_(replay),
        oracle_(followed.runs()),
        graph_(oracle_.graph()),
        group_(seen.result.region->ops),
        held_(seen.differing()) {}

  [[nodiscard]] bool is_wrong(node_id n) const {
    const region_ids alone = cut(graph_, {n}, observable(graph_, {&n, 1}));
    const auto is_final = [&](value_id v) { return graph_.is_returned(v) && last_write(v, group_.back()) > n; };
    if (ranges::any_of(alone.outputs, is_final)) return false;
    const std::optional<value_map> written = memory_before(alone);
    if (!written) return false;

    const reference_run& reference = oracle_.reference();
    const std::vector<any_value> recorded = reference.gather(alone.outputs);
    const auto again = reference.rerun(alone, reference.gather(alone.inputs, *written));
    if (!again || !replay_.judge(alone.ops, alone.outputs, recorded, *again).passed) return false;
    value_map given = *written;
    for (const value_id v : alone.inputs) {
      if (held_.contains(v)) given.emplace(v, held_.at(v));
    }
    const auto expected =
        given.size() == written->size() ? again : reference.rerun(alone, reference.gather(alone.inputs, given));
    if (!expected) return false;
    const judgement added = replay_.judge(alone.ops, alone.outputs, *expected, reference.gather(alone.outputs, held_));
    if (added.passed || !followed_.noise().is_exceeded_by_one(added)) return false;
    // A writer may give the right result and yet not write it, which its reader is not to blame for.
    if (written->empty()) return true;
    record once(alone, *written);
    oracle_.answer(once);
    return once.result().kind == status::mismatch;
  }

 private:
  /// The last member up to `until` that writes to the value after it was made.
  [[nodiscard]] std::optional<node_id> last_write(value_id v, node_id until) const {
    std::optional<node_id> out;
    for (const node_id n : group_) {
      const auto reaches = [&](value_id target) { return graph_.overlap(target, v); };
      if (n > graph_.producer(v) && n <= until && ranges::any_of(graph_.overwrites(n), reaches)) out = n;
    }
    return out;
  }

  [[nodiscard]] std::string layout(value_id v) const {
    std::string out;
    oracle_.bound().for_each_view(oracle_.bound().open(oracle_.reference()[v]), [&](const tensor_view& view) {
      out += to_string(view) + to_string(strides_of(view));
    });
    return out;
  }

  /// What an op finds in those of its inputs that were overwritten. The writer's result shows that, if it
  /// is right and has the same layout.
  [[nodiscard]] std::optional<value_map> memory_before(const region_ids& alone) const {
    const node_id n = alone.ops.front();
    value_map out;
    for (const value_id v : graph_.inputs(n)) {
      const std::optional<node_id> writer = last_write(v, static_cast<node_id>(to_index(n) - 1));
      if (!writer && graph_.is_returned(v) && last_write(v, group_.back())) return std::nullopt;
      if (!writer) continue;
      if (graph_.kind(graph_.producer(v)) == node_kind::constant || graph_.outputs(*writer).size() != 1)
        return std::nullopt;
      const value_id result = graph_.outputs(*writer).front();
      if (held_.contains(result) || (graph_.is_returned(result) && last_write(result, group_.back())) ||
          layout(result) != layout(v))
        return std::nullopt;
      out[v] = oracle_.reference()[result];
    }
    return out;
  }

  const symptom& followed_;
  const replayer& replay_;
  oracle& oracle_;
  const graph_index& graph_;
  const std::vector<node_id>& group_;
  value_map held_;
};

}  // namespace culprit::detail
