#include "repair/harm.hpp"

#include <culprit/backend/run.hpp>

#include "repair/splice.hpp"

namespace tool {
namespace {

/// The mean NMSE of the outputs.
double error_with_only(std::uint32_t piece, const inquiry& asked, const std::vector<batch>& right,
                       const batch_backend& runtime) {
  piece_list rest = asked.pieces->handles(asked.pieces->index().ops());
  std::erase(rest, piece);
  const std::vector<batch> actual =
      run_as_second(*asked.pair, splice(*asked.pair, *asked.second, rest), asked.inputs.values, runtime);
  double sum = 0;
  for (std::size_t i = 0; i < right.size(); ++i) {
    for (std::size_t sample = 0; sample < asked.inputs.size(); ++sample) {
      const auto figures =
          culprit::compare(right[i].each[sample], actual[i].each[sample], culprit::rules::nmse{1, true});
      sum += figures.passed ? figures.nmse : 1;
    }
  }
  return sum / static_cast<double>(right.size() * asked.inputs.size());
}

}  // namespace

void estimate_harm(inquiry& asked) {
  const auto& whole = *asked.pieces;
  for (const culprit::traced_error& point : asked.own.error_path) {
    if (point.added > 0) asked.harm[whole.handle(point.node)] = 1e-6 * std::min(point.added * point.added, 1.0);
  }
  for (const culprit::error_source& source : asked.own.drift) asked.harm[whole.handle(source.node)] += source.share;
  for (const culprit::finding& found : asked.own.culprits) {
    for (const std::uint32_t piece : whole.handles(found.nodes)) asked.harm.erase(piece);
  }
}

void measure_harm(inquiry& asked, const subject& hunted) {
  constexpr std::size_t most = 64;
  piece_list likely;
  for (const auto& entry : asked.harm) likely.push_back(entry.first);
  std::ranges::stable_sort(likely, {}, [&](std::uint32_t piece) { return -asked.harm[piece]; });
  likely.resize(std::min(likely.size(), most));
  std::map<std::uint32_t, double> measured;
  double total = 0;
  try {
    const std::vector<batch> right = culprit::run(asked.first, asked.inputs.values, hunted.reference);
    for (const std::uint32_t piece : likely) {
      if (const auto left = asked.request.budget().time; left && left->count() <= 0)
        return note("the ranking is an estimate, since the time ran out");
      total += measured[piece] = error_with_only(piece, asked, right, hunted.reference);
    }
  } catch (const culprit::harness_error&) {
    if (is_interrupted()) return;
    throw;
  } catch (const std::exception& failure) {
    return note(std::string("the ranking is an estimate, since the two models cannot be spliced: ") + failure.what());
  }
  if (total == 0) return;
  for (auto& [piece, harm] : asked.harm) harm = measured.contains(piece) ? measured[piece] / total : 1e-9 * harm;
  // Not the trace's figures: behind a culprit, those are of values that a sound layer clips.
  std::vector<culprit::error_source>& ranking = asked.own.drift;
  ranking.clear();
  for (const culprit::node_id n : asked.pieces->index().ops()) {
    const std::uint32_t piece = asked.pieces->handle(n);
    if (measured.contains(piece)) ranking.push_back({n, std::sqrt(measured[piece]), asked.harm[piece]});
  }
  std::ranges::stable_sort(ranking, std::greater(), &culprit::error_source::share);
}

}  // namespace tool
