#pragma once

#include <culprit/backend/run.hpp>
#include <culprit/repro/bundle.hpp>
#include <vector>

namespace culprit {

/// A failing region of a report, with all that its reproducer holds.
template <graph G, class T>
struct failing_case {
  std::filesystem::path folder;
  const finding* culprit;  ///< null for a failure that is unexplained
  region<G> part;
  std::vector<T> inputs, expected;
  bundle_label label;
  outcome evidence;

  /// The name of the value by whose rule it is judged, if it has any.
  [[nodiscard]] std::string judged_value() const {
    const std::vector<value_id>& all = part.ids().outputs;
    return all.empty() ? "" : part.whole().index().name(evidence.wrong.empty() ? all.back() : evidence.wrong.front());
  }
};

/// Calls `write(failing_case)` for each culprit, and for the smallest failing region if there is one. Its folder is
/// new and empty, and is removed if `write` throws. `earlier` counts the reproducers that the folder has from other
/// reports.
template <graph G, class T, detail::value_list Inputs>
void for_each_failing_case(const std::filesystem::path& folder, const indexed_graph<G>& whole, const Inputs& inputs,
                           const report& r, const any_backend<G, T>& reference, const bundle_label& common,
                           const auto& write, std::size_t earlier = 0) {
  if (whole.index().node_count() != r.graph->node_count()) throw bad_input("the report is of another graph");
  if (earlier == 0) check_bundle_folder(folder);
  const auto exposing_all = [&](const region<G>& part, arguments<T> given) {
    std::vector<T> results = reference.run(region<G>(whole, detail::fully_exposed(whole.index(), part.ids())), given);
    while (results.size() > part.outputs().size()) results.pop_back();
    return results;
  };
  const any_backend<G, T> trusted = r.reference_exposed ? any_backend<G, T>(exposing_all) : reference;
  constexpr std::size_t attempts_if_flaky = 20;
  const auto take = [&](const std::string& name, const finding* found, const outcome& evidence) {
    failing_case<G, T> out{folder / name, found, region<G>(whole, *evidence.region), {}, {}, common, evidence};
    out.inputs = inputs_of(out.part, inputs, trusted);
    out.expected = trusted.run(out.part, lend(out.inputs));
    // A comparison of the user's may not judge this value at all.
    if (std::holds_alternative<std::monostate>(out.label.rule) && evidence.difference &&
        evidence.difference->limit.rtol > 0 && evidence.difference->typical > 0)
      out.label.rule = rules::scaled{evidence.difference->limit.rtol};
    out.label.attempts = r.intermittent ? attempts_if_flaky : 1;
    detail::set_failure(out.label, whole.index(), evidence);
    detail::fill_new_folder(out.folder, [&] { write(out); });
    if (is_empty(out.folder)) remove(out.folder);
  };
  for (std::size_t i = 0; i < r.culprits.size(); ++i)
    take(std::to_string(earlier + i + 1), &r.culprits[i], r.culprits[i].evidence);
  if (r.smallest_failing) take("unexplained", nullptr, *r.smallest_failing);
}

}  // namespace culprit
