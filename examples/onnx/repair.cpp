#include "repair.hpp"

#include <culprit/backend/run.hpp>
#include <culprit/report/json.hpp>
#include <iostream>

#include "fixed.hpp"
#include "splice.hpp"

namespace tool {
namespace {

using culprit::side;

double bytes_of_constants(const culprit::indexed_graph<model>& whole, const std::vector<culprit::node_id>& ops) {
  double bytes = 0;
  for (const culprit::node_id n : culprit::detail::cut(whole.index(), ops, {}).constants) {
    if (const auto* held = culprit::detail::tensor_of(whole.graph().entries()[whole.handle(n)]))
      bytes += static_cast<double>(culprit::detail::bytes_claimed(*held).value_or(0));
  }
  return bytes;
}

double bytes_of_constants(const culprit::indexed_graph<model>& whole) {
  return bytes_of_constants(whole, {whole.index().ops().begin(), whole.index().ops().end()});
}

piece_list with(piece_list pieces, std::span<const std::uint32_t> more) {
  culprit::detail::append(pieces, more);
  return pieces;
}

}  // namespace

repairer::repairer(const model_pair& pair, const culprit::indexed_graph<pairing>& whole, const subject& hunted,
                   const culprit::report& found)
    : pair_(pair), whole_(whole), hunted_(hunted), found_(found), compare_(hunted.rules.for_search(hunted.inputs)) {
  for (const culprit::finding& culprit : found.culprits) culprit::detail::append(blamed_, whole.handles(culprit.nodes));
  culprit::detail::sort_unique(blamed_);
  others_ = whole.handles(whole.index().ops());
  std::erase_if(others_, [&](std::uint32_t piece) { return std::ranges::binary_search(blamed_, piece); });
  // Until they are measured, the estimates of the search stand in.
  for (const culprit::traced_error& point : found.error_path) {
    if (point.added > 0) harm_[whole.handle(point.node)] = 1e-6 * std::min(point.added * point.added, 1.0);
  }
  for (const culprit::error_source& source : found.drift) harm_[whole.handle(source.node)] += source.share;
  for (const std::uint32_t piece : blamed_) harm_.erase(piece);
}

const std::vector<batch>& repairer::expected() {
  if (!expected_) expected_ = culprit::run(pair_.models.first, hunted_.inputs.values, hunted_.reference);
  return *expected_;
}

std::vector<batch> repairer::run_with(const piece_list& restored, const batch_backend& runtime) const {
  const model spliced = splice(pair_, restored);
  const auto ends = std::span(pair_.pieces.matches);
  std::map<std::string, batch> given;
  for (std::size_t i = 0; i < pair_.pieces.input_count; ++i) {
    const bool is_dropped = ends[i].value.second == culprit::detail::no_value;
    const batch& input = hunted_.inputs.values[i];
    const auto changed = ends[i].type.second ? culprit::detail::retyped(input, *ends[i].type.second) : std::nullopt;
    given[is_dropped ? pair_.first.whole.handle(ends[i].value.first)
                     : pair_.second.whole.handle(ends[i].value.second)] = changed.value_or(input);
  }
  std::vector<batch> inputs, out;
  for (const auto* input : spliced.inputs()) inputs.push_back(given.at(input->name()));
  const std::vector<batch> results = culprit::run(spliced, inputs, runtime);
  const auto returned = pair_.second.whole.index().outputs();
  for (const auto& output : ends.subspan(pair_.pieces.input_count, pair_.pieces.output_count))
    out.push_back(
        results.at(static_cast<std::size_t>(std::ranges::find(returned, output.value.second) - returned.begin())));
  return out;
}

bool repairer::passes(const piece_list& restored) {
  const std::vector<batch>& right = expected();
  try {
    const std::vector<batch> actual = run_with(restored, hunted_.candidate);
    for (std::size_t i = 0; i < right.size(); ++i) {
      culprit::comparison figures;
      const std::string& name = pair_.models.first.proto().graph().output(static_cast<int>(i)).name();
      if (!compare_(right[i], actual[i], name, figures).passed) return last_failure_ = to_string(figures), false;
    }
  } catch (...) {
    last_failure_ = culprit::detail::current_failure().message;
    return false;
  }
  return true;
}

void repairer::rank_by_measure(std::vector<culprit::error_source>& ranking) {
  constexpr std::size_t most = 64;
  piece_list likely;
  for (const auto& entry : harm_) likely.push_back(entry.first);
  culprit::detail::sort_by(likely, [&](std::uint32_t piece) { return -harm_[piece]; });
  likely.resize(std::min(likely.size(), most));
  const std::vector<batch>& right = expected();
  std::map<std::uint32_t, double> measured;
  double total = 0;
  try {
    for (const std::uint32_t piece : likely) {
      piece_list rest = with(others_, blamed_);
      std::erase(rest, piece);
      const std::vector<batch> actual = run_with(rest, hunted_.reference);
      for (std::size_t i = 0; i < right.size(); ++i) {
        for (std::size_t sample = 0; sample < hunted_.inputs.size(); ++sample) {
          const auto figures =
              culprit::compare(right[i].each[sample], actual[i].each[sample], culprit::rules::nmse{1, true});
          measured[piece] += figures.passed ? figures.nmse : 1;
        }
      }
      total += measured[piece];
    }
  } catch (const culprit::detail::out_of_budget&) {
    return;
  } catch (...) {
    return note("the ranking is an estimate, since the two models cannot be spliced: " +
                culprit::detail::current_failure().message);
  }
  if (total == 0) return;
  for (auto& [piece, harm] : harm_) harm = measured.contains(piece) ? measured[piece] / total : 1e-9 * harm;
  // Not the trace's figures: behind a culprit, those are of values that a sound layer clips.
  const auto comparisons = static_cast<double>(right.size() * hunted_.inputs.size());
  ranking.clear();
  for (const culprit::node_id n : whole_.index().ops()) {
    const std::uint32_t piece = whole_.handle(n);
    if (measured.contains(piece)) ranking.push_back({n, std::sqrt(measured[piece] / comparisons), harm_[piece]});
  }
  culprit::detail::sort_by(ranking, [](const culprit::error_source& source) { return -source.share; });
}

piece_list repairer::in_order_of_promise() const {
  // A piece that makes the model a quarter larger counts as two.
  const double quarter = std::max(1.0, bytes_of_constants(pair_.second.whole) / 4);
  const piece_list planned = whole_.handles(found_.plan.ops_on(side::reference));
  const std::unordered_set<std::uint32_t> is_planned(planned.begin(), planned.end());
  piece_list order = others_;
  culprit::detail::sort_by(order, [&](std::uint32_t piece) {
    if (!harm_.contains(piece)) return is_planned.contains(piece) ? 0.0 : 1.0;
    const auto& ops = pair_.pieces.pieces[piece].ops;
    const double growth =
        bytes_of_constants(pair_.first.whole, ops.first) - bytes_of_constants(pair_.second.whole, ops.second);
    return -harm_.at(piece) / (1 + std::max(0.0, growth) / quarter);
  });
  return order;
}

std::optional<piece_list> repairer::choose() {
  const piece_list order = in_order_of_promise();
  const auto is_enough = [&](std::size_t length) { return passes(with(blamed_, std::span(order).first(length))); };
  std::size_t low = 0, high = 0;
  for (; !is_enough(high); high = std::min(2 * high + 1, order.size())) {
    if (high == order.size()) return std::nullopt;
    low = high + 1;
  }
  piece_list chosen = with(blamed_, std::span(order).first(culprit::detail::first_where(low, high, is_enough)));
  constexpr std::size_t most_tries = 64;
  const std::size_t chunk = (chosen.size() + most_tries - 1) / most_tries;
  for (std::size_t end = chosen.size(); end > 0; end -= std::min(end, chunk)) {
    piece_list rest = chosen;
    rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(end - std::min(end, chunk)),
               rest.begin() + static_cast<std::ptrdiff_t>(end));
    if (!rest.empty() && passes(rest)) chosen = std::move(rest);
  }
  return chosen;
}

void repairer::write(const std::filesystem::path& file) {
  const std::optional<piece_list> chosen = choose();
  if (!chosen) {
    return note(
        "no repaired model passes, so " + file.string() +
        " was not written; the two models may need the same opset: " + culprit::detail::printable(last_failure_));
  }
  const model repaired = splice(pair_, *chosen);
  save_as_written(repaired, file);
  const double growth =
      (1 + bytes_of_constants(culprit::indexed_graph(repaired))) / (1 + bytes_of_constants(pair_.second.whole));
  std::cout << "wrote " << file.string() << ": it passes on "
            << culprit::detail::counted(hunted_.inputs.size(), "sample");
  if (chosen->empty()) {
    std::cout << ", and needed no repair\n";
    return;
  }
  std::cout << ", with " << culprit::detail::counted(chosen->size(), "piece") << " of the first model put back and "
            << culprit::detail::brief(growth) << " times the weights\n";
  std::vector<std::string> names;
  for (const culprit::node_id n : pair_.pieces.ops_of(*chosen, side::reference))
    names.push_back(pair_.first.whole.index().name(n));
  if (!names.empty())
    std::cout << "for a converter: nodes_to_exclude = node_block_list = " << culprit::detail::dump_json(names, -1);
}

}  // namespace tool
