#pragma once

#include <culprit/probe/isolation.hpp>
#include <culprit/probe/run.hpp>
#include <culprit/probe/trial.hpp>
#include <culprit/repro/bundle.hpp>
#include <vector>

namespace culprit {

struct reproducer {
  std::filesystem::path folder;
  bool reproduces = false;  ///< whether what was saved failed in a fresh process
};

template <class T>
struct reproducer_options {
  bundle_label label{};     ///< above all, the names of the two backends
  comparator<T> compare{};  ///< the search's
  isolation limits{};
};

namespace detail {

/// Calls `write(folder, evidence, attempts)` for each culprit, and for a failure that is unexplained.
std::vector<reproducer> for_each_reproducer(const std::filesystem::path& folder, const report& r, const auto& write) {
  check_bundle_folder(folder);
  constexpr std::size_t attempts_if_flaky = 20;
  std::vector<reproducer> out;
  const auto add = [&](const std::string& name, const outcome& evidence) {
    out.push_back({folder / name, write(folder / name, evidence, r.intermittent ? attempts_if_flaky : 1)});
  };
  for (const finding& found : r.culprits) add(std::to_string(out.size() + 1), found.evidence);
  if (r.smallest_failing) add("unexplained", *r.smallest_failing);
  return out;
}

}  // namespace detail

/// Writes `folder/1`, `folder/2`, ... for the culprits of a report on this graph and these inputs, and
/// `folder/unexplained` for its smallest failing region. Each is run once in a fresh process.
template <graph G, class T, detail::value_list Inputs>
std::vector<reproducer> save_reproducers(const std::filesystem::path& folder, const workers<G, T>& pool, const G& g,
                                         const Inputs& inputs, const report& r,
                                         const std::type_identity_t<reproducer_options<T>>& chosen = {}) {
  const framework<G, T>& kit = pool.framework();
  const indexed_graph<G> whole(g);
  if (whole.index().node_count() != r.graph->node_count()) throw bad_input("the report is of another graph");
  const any_backend<G, T> reference = kit.backend(chosen.label.reference);
  return detail::for_each_reproducer(
      folder, r, [&](const std::filesystem::path& into, const outcome& evidence, std::size_t attempts) {
        const region<G> part(whole, *evidence.region);
        const std::vector<T> entering = inputs_of(part, inputs, reference);
        const auto lent = detail::addresses(entering);
        const std::vector<T> expected = reference.run(part, arguments<const T>(lent));
        bundle_label label = chosen.label;
        label.attempts = attempts;
        label.rule = chosen.compare.stock();
        detail::set_failure(label, whole.index(), evidence);
        save_bundle(into, kit, part, arguments<const T>(lent), label, {&expected});

        // What is tried is what was read back, judged as the reproducer will judge it.
        bundle<G, T> saved = load_bundle(into, kit);
        const trial<T> tried =
            try_region(saved.graph.body(), lend(saved.inputs), saved.expected,
                       pool.backend(label.candidate, chosen.limits), comparator<T>(label.rule, kit.compare), attempts);
        if (!tried.actual.empty()) store(into / "values").save("actual", tried.actual);
        if (tried.result.failed()) detail::set_failure(saved.label, saved.graph.body().whole().index(), tried.result);
        saved.label.reproduces = tried.result.failed();
        detail::write_label(into, saved.label, {"graph"});
        return tried.result.failed();
      });
}

}  // namespace culprit
