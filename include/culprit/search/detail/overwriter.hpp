#pragma once

#include <culprit/search/detail/cost_model.hpp>
#include <culprit/search/detail/replayer.hpp>
#include <culprit/search/detail/symptom.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace culprit::detail {

/// A unit that gives the right results, and spoils a value that is not its own.
struct overwrite {
  unit writer;
  std::vector<value_id> victims;
  std::vector<std::pair<std::string, const record*>> runs{};  // that showed it, beside those of the group
};

/// Tells a fault of memory from one of two ops together, such as a fusion of siblings. In both, a unit goes wrong only
/// beside another. It is a bystander if its value was right when it was read, or if a third unit can take its place.
class overwriter_check {
 public:
  /// `exposed` is a probe of the failing group that exposed every member's results.
  overwriter_check(const symptom& followed, const replayer& replay, const unit_list& group, const record& exposed)
      : followed_(followed),
        replay_(replay),
        oracle_(followed.runs()),
        units_(oracle_.units()),
        group_(group),
        exposed_(exposed) {}

  [[nodiscard]] std::optional<overwrite> find() const {
    if (!followed_.follows_mismatch() || oracle_.is_unsteady || !followed_.shows(exposed_.main())) return std::nullopt;
    const unit_list wrong = followed_.wrong_units(exposed_.seen());
    if (wrong.size() + 1 != group_.size()) return std::nullopt;
    const unit writer = *std::ranges::find_if(group_, [&](unit u) { return !ranges::binary_search(wrong, u); });
    if (const auto victim = spoiled_after_use(writer, wrong)) return overwrite{writer, {*victim}};
    return wrong.size() == 1 ? by_second_bystander(writer, wrong.front()) : std::nullopt;
  }

 private:
  [[nodiscard]] bool is_right_for_its_inputs(unit u) const {
    const auto added = replay_.added_error(replay_.alone(u), exposed_.seen().differing());
    return added && (added->passed || !followed_.noise().is_exceeded_by_one(*added));
  }

  /// An operand that ends wrong, though the writer's result shows that it was right. Its readers only pass that on.
  [[nodiscard]] std::optional<value_id> spoiled_after_use(unit writer, const unit_list& wrong) const {
    const value_id victim = first_wrong_value(exposed_);
    const unit maker = units_.of(oracle_.graph().producer(victim));
    const region_ids own = replay_.alone(writer);
    if (std::ranges::count(own.inputs, victim) == 0) return std::nullopt;
    const auto added = replay_.added_error(own, exposed_.seen().differing());
    const bool is_shown = added && !added->passed && followed_.noise().is_exceeded_by_many(*added) &&
                          std::ranges::all_of(wrong, [&](unit u) { return u == maker || is_right_for_its_inputs(u); });
    return is_shown ? std::optional(victim) : std::nullopt;
  }

  [[nodiscard]] static value_id first_wrong_value(const record& known) { return known.result().wrong.front(); }

  [[nodiscard]] std::vector<value_id> values_at(unit u) const {
    const region_ids own = replay_.alone(u);
    std::vector<value_id> out = own.inputs;
    append(out, own.outputs);
    return out;
  }

  /// Units that might go wrong beside the writer as the bystander does: those that share a value with it, and, if its
  /// result is made before the writer runs, another that is.
  [[nodiscard]] unit_list stand_ins(unit writer, unit bystander) const {
    const graph_index& graph = oracle_.graph();
    unit_list out;
    const auto offer = [&](unit u) {
      if (u != writer && u != bystander && std::ranges::count(out, u) == 0 && followed_.is_usable(u)) out.push_back(u);
    };
    for (const value_id v : values_at(bystander)) {
      const auto maker = is_computed(graph, v) ? std::optional(units_.of(graph.producer(v))) : std::nullopt;
      if (maker == writer) continue;
      // Only where a trace has shown something wrong, so that a fusion of siblings costs no probe here.
      const bool is_seen_spoiled = maker && is_pinned(oracle_, {*maker});
      if (is_seen_spoiled) offer(*maker);
      for (const node_id reader : graph.readers(v)) {
        if (units_.of(reader) > writer && (is_seen_spoiled || is_pinned(oracle_, {units_.of(reader)})))
          offer(units_.of(reader));
      }
    }
    out.resize((std::min)(out.size(), thrift::tries));
    const std::size_t related = out.size();
    for (unit u = writer; bystander < writer && out.size() == related && u-- > 0;) {
      if (oracle_.candidate().is_supported(units_.members(u))) offer(u);
    }
    return out;
  }

  /// What both bystanders touch; and the first one's result, if that is made before the writer runs.
  [[nodiscard]] std::vector<value_id> victims_among(unit writer, unit bystander, unit other) const {
    const std::vector<value_id> theirs = values_at(other), own = replay_.alone(writer).outputs;
    std::vector<value_id> out = values_at(bystander);
    std::erase_if(out, [&](value_id v) {
      const bool is_made_before = bystander < writer && v == first_wrong_value(exposed_);
      return !is_made_before && (std::ranges::count(theirs, v) == 0 || std::ranges::count(own, v) > 0);
    });
    return out;
  }

  [[nodiscard]] const record& probe_exposed(unit one, unit other) const {
    const unit_list both = joined({one}, {&other, 1});
    return followed_.probe(both, 1, observable(oracle_.graph(), units_.ops(both)));
  }

  [[nodiscard]] std::optional<overwrite> by_second_bystander(unit writer, unit bystander) const {
    const cost_model cost(followed_.kind());
    for (const unit other : stand_ins(writer, bystander)) {
      const record& beside = probe_exposed(writer, other);
      if (!followed_.shows(beside.main()) || followed_.wrong_units(beside.seen()) != unit_list{other}) continue;
      const record& apart = probe_exposed(bystander, other);
      if (followed_.answer_of(apart) != answer::passes) continue;
      // A flaky fault of the other unit's own would look the same.
      followed_.insist(beside, cost.group_failures());
      for (std::size_t run = apart.counts().runs(); run < cost.member_passes() && !oracle_.is_unsteady; ++run)
        static_cast<void>(followed_.fails_again(apart));
      if (oracle_.is_unsteady) break;
      return overwrite{writer,
                       victims_among(writer, bystander, other),
                       {{"beside another bystander", &beside}, {"the bystanders together", &apart}}};
    }
    return std::nullopt;
  }

  const symptom& followed_;
  const replayer& replay_;
  oracle& oracle_;
  const unit_graph& units_;
  const unit_list& group_;
  const record& exposed_;
};

}  // namespace culprit::detail
