#pragma once

#include <culprit/search/detail/locators.hpp>
#include <culprit/search/detail/search_context.hpp>
#include <vector>

namespace culprit::detail {

/// Examines the suspects of a policy that has not done so itself. A region that it blamed whole is narrowed to
/// the nodes that its failure needs.
class suspect_review {
 public:
  suspect_review(prober_state& state, findings& out)
      : context_(state, state.runs.units().touched_by(state.runs.graph().ops()), {.blames_rounding = true}, out) {}

  /// `suspects` loses each as it is dealt with, so that a budget's end leaves the others there.
  void run(std::vector<finding>& suspects) {
    for (; !suspects.empty(); suspects.erase(suspects.begin()))
      context_.until_settled([&] { review(suspects.front()); });
  }

 private:
  void review(const finding& suspect) {
    const auto left_of = [&](std::span<const node_id> ops) {
      unit_list units = context_.runs.units().touched_by(ops);
      std::erase_if(units, [&](unit u) { return !context_.standings.is_open(u); });
      return units;
    };
    const bool was_dealt_with = left_of(suspect.nodes).size() < context_.runs.units().touched_by(suspect.nodes).size();
    bool has_failed = false;
    // A wide region may hold several faults.
    while (context_.out.obstacle.empty() && !left_of(suspect.nodes).empty() && take(left_of(suspect.nodes)))
      has_failed = true;
    if (has_failed || was_dealt_with || take(left_of(suspect.evidence.region->ops))) return;
    context_.out.doubts.push_back(
        {suspect.nodes, suspect.evidence, "it passes when it is given the reference's values"});
  }

  /// False if the units do not fail, or nothing came of it.
  bool take(const unit_list& units) {
    if (units.empty()) return false;
    const record& known = context_.mismatch.probe(units);
    if (!known.result().failed()) return false;
    headway did = headway::stuck;
    for (std::optional<failing_set> next{{units, &known}}; next;) {
      const symptom followed = context_.mismatch.following(next->probe->main().symptom);
      const examination result = context_.examine(followed, narrowed(followed, *next));
      did |= context_.enter(followed, result, known.result().kind);
      next = cause_behind(result);
    }
    return is_decisive(did);
  }

  [[nodiscard]] failing_set narrowed(const symptom& followed, const failing_set& wide) const {
    if (wide.units.size() <= thrift::few_units) return wide;
    if (followed.follows_mismatch()) return narrow_back(followed, wide).value_or(wide);
    return locate({clue::error, followed, context_.replay, wide.units}).value_or(wide);
  }

  search_context context_;
};

}  // namespace culprit::detail
