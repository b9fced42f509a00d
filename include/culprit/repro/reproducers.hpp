#pragma once

#include <culprit/isolate/isolation.hpp>
#include <culprit/judge/trial.hpp>
#include <culprit/repro/failing_case.hpp>
#include <vector>

namespace culprit {

struct reproducer {
  std::filesystem::path folder;
  bool reproduces = false;             ///< whether what was saved failed in a fresh process
  std::optional<bool> script_fails{};  ///< the same of its repro.py, if that could be tried
  std::size_t sample = 0;              ///< of several, the one that it holds
};

template <class T>
struct reproducer_options {
  bundle_label label{};     ///< above all, the names of the two backends
  comparator<T> compare{};  ///< the search's
  isolation limits{};
};

/// Writes `folder/1`, `folder/2`, ... for the culprits of a report on this graph and these inputs, and
/// `folder/unexplained` for its smallest failing region. Each is run once in a fresh process.
template <graph G, class T, detail::value_list Inputs>
std::vector<reproducer> save_reproducers(const std::filesystem::path& folder, const workers<G, T>& pool, const G& g,
                                         const Inputs& inputs, const report& r,
                                         const std::type_identity_t<reproducer_options<T>>& chosen = {}) {
  const framework<G, T>& kit = pool.framework();
  bundle_label common = chosen.label;
  common.rule = chosen.compare.stock();
  std::vector<reproducer> out;
  const auto write = [&](const failing_case<G, T>& taken) {
    save_bundle(taken.folder, kit, taken.part, lend(taken.inputs), taken.label, {&taken.expected});

    // What is tried is what was read back, judged as the reproducer will judge it.
    bundle<G, T> saved = load_bundle(taken.folder, kit);
    const trial<T> tried = try_region(saved.graph.body(), lend(saved.inputs), saved.expected,
                                      pool.backend(common.candidate, chosen.limits),
                                      comparator<T>(common.rule, kit.compare), taken.label.attempts);
    if (!tried.actual.empty()) store(taken.folder / "values").save("actual", tried.actual);
    if (tried.result.failed()) detail::set_failure(saved.label, saved.graph.body().whole().index(), tried.result);
    saved.label.reproduces = tried.result.failed();
    saved.label.save(taken.folder, {"graph"});
    out.push_back({taken.folder, tried.result.failed()});
  };
  for_each_failing_case(folder, indexed_graph<G>(g), inputs, r, kit.backend(common.reference), common, write);
  return out;
}

}  // namespace culprit
