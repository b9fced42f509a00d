#pragma once

#include <culprit/backend/backend.hpp>
#include <culprit/judge/comparator.hpp>
#include <culprit/judge/detail/signature.hpp>
#include <culprit/judge/outcome.hpp>
#include <vector>

namespace culprit {

/// How a run of one region went, outside any search.
template <class T>
struct trial {
  outcome result;
  std::vector<T> actual;  ///< empty if the candidate gave nothing
};

/// Runs a region on the candidate until it fails or has passed `attempts` times, and holds its
/// results against `expected`.
template <graph G, class T>
trial<T> try_region(const region<G>& r, std::type_identity_t<arguments<const T>> inputs, const std::vector<T>& expected,
                    const std::type_identity_t<any_backend<G, T>>& candidate,
                    const std::type_identity_t<comparator<T>>& compare = {}, std::size_t attempts = 1) {
  const graph_index& index = r.whole().index();
  if (expected.size() != r.outputs().size())
    throw bad_input("got " + detail::counted(expected.size(), "expected value") + " for " +
                    detail::counted(r.outputs().size(), "output"));
  trial<T> out;
  for (std::size_t run = 0; run < attempts && out.result.passed(); ++run) {
    out.actual.clear();
    try {
      out.actual = candidate.run(r, inputs);
    } catch (...) {
      out.result = detail::current_failure();
      out.result.signature = detail::signature_of(out.result.kind, out.result.message, index, r.ids());
    }
    for (std::size_t i = 0; i < out.actual.size(); ++i) {
      comparison figures;
      const value_id v = r.ids().outputs[i];
      const detail::judgement verdict = compare(expected[i], out.actual[i], index.name(v), figures);
      out.result.score = (std::max)(out.result.score, verdict.score);
      if (!verdict.passed) detail::add_mismatch(out.result, v, std::move(figures));
    }
  }
  out.result.region = std::make_shared<const region_ids>(r.ids());
  return out;
}

namespace detail {

/// A backend for which a region that cannot be exported is invalid, and no failure.
template <graph G, class T>
any_backend<G, T> skipping_export_errors(any_backend<G, T> b) {
  return [b = std::move(b)](const region<G>& r, arguments<T> inputs) {
    try {
      return b.run(r, inputs);
    } catch (const export_error& failure) {
      throw unsupported(failure.what());
    }
  };
}

}  // namespace detail
}  // namespace culprit
