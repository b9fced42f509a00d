#include "repair/repair.hpp"

#include <culprit/backend/run.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "repair/fixed.hpp"
#include "repair/splice.hpp"

namespace tool {
namespace {

using culprit::side;

double bytes_of_constants(const culprit::indexed_graph<model>& whole, const std::vector<culprit::node_id>& ops) {
  double bytes = 0;
  const culprit::region part(whole, ops, {});
  for (const culprit::node_id n : part.ids().constants)
    bytes += static_cast<double>(whole.graph().entries()[whole.handle(n)].bytes());
  return bytes;
}

double bytes_of_constants(const culprit::indexed_graph<model>& whole) {
  return bytes_of_constants(whole, {whole.index().ops().begin(), whole.index().ops().end()});
}

piece_list with(piece_list pieces, std::span<const std::uint32_t> more) {
  pieces.insert(pieces.end(), more.begin(), more.end());
  return pieces;
}

}  // namespace

repairer::repairer(const model_pair& pair, const culprit::indexed_graph<pairing>& whole, const subject& hunted,
                   const culprit::report& found)
    : pair_(pair), whole_(whole), hunted_(hunted), found_(found), compare_(hunted.rules.for_search(hunted.inputs)) {
  std::set<std::uint32_t> blamed;
  for (const culprit::finding& culprit : found.culprits)
    std::ranges::copy(whole.handles(culprit.nodes), std::inserter(blamed, blamed.end()));
  blamed_.assign(blamed.begin(), blamed.end());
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
  if (!expected_) expected_ = culprit::run(pair_.first.graph(), hunted_.inputs.values, hunted_.reference);
  return *expected_;
}

std::vector<batch> repairer::run_with(const piece_list& restored, const batch_backend& runtime) const {
  const model spliced = splice(pair_, restored);
  const auto ends = std::span(pair_.pieces.matches);
  std::map<std::string, batch> given;
  for (std::size_t i = 0; i < pair_.pieces.input_count; ++i) {
    const bool is_dropped = ends[i].value.second == culprit::no_value;

    given[is_dropped ? pair_.first.handle(ends[i].value.first) : pair_.second.handle(ends[i].value.second)] =
        as_in_second(hunted_.inputs.values[i], ends[i]);
  }
  std::vector<batch> inputs, out;
  for (const auto* input : spliced.inputs()) inputs.push_back(given.at(input->name()));
  const std::vector<batch> results = culprit::run(spliced, inputs, runtime);
  const auto returned = pair_.second.index().outputs();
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
      const std::string& name = pair_.first.graph().proto().graph().output(static_cast<int>(i)).name();
      if (const auto figures = compare_.measure(right[i], actual[i], name); !figures)
        return last_failure_ = to_string(figures), false;
    }
  } catch (const culprit::harness_error&) {
    throw;
  } catch (const std::exception& failure) {
    last_failure_ = failure.what();
    return false;
  }
  return true;
}

void repairer::rank_by_measure(std::vector<culprit::error_source>& ranking) {
  constexpr std::size_t most = 64;
  piece_list likely;
  for (const auto& entry : harm_) likely.push_back(entry.first);
  std::ranges::stable_sort(likely, {}, [&](std::uint32_t piece) { return -harm_[piece]; });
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
  } catch (const culprit::harness_error&) {
    if (is_interrupted()) return;
    throw;
  } catch (const std::exception& failure) {
    return note(std::string("the ranking is an estimate, since the two models cannot be spliced: ") + failure.what());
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
  std::ranges::stable_sort(ranking, std::greater(), &culprit::error_source::share);
}

piece_list repairer::in_order_of_promise() const {
  // A piece that makes the model a quarter larger counts as two.
  const double quarter = std::max(1.0, bytes_of_constants(pair_.second) / 4);
  const piece_list planned = whole_.handles(found_.plan.ops_on(side::reference));
  const std::unordered_set<std::uint32_t> is_planned(planned.begin(), planned.end());
  piece_list order = others_;
  std::ranges::stable_sort(order, {}, [&](std::uint32_t piece) {
    if (!harm_.contains(piece)) return is_planned.contains(piece) ? 0.0 : 1.0;
    const auto& ops = pair_.pieces.pieces[piece].ops;
    const double growth = bytes_of_constants(pair_.first, ops.first) - bytes_of_constants(pair_.second, ops.second);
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
  const auto lengths = std::views::iota(low, high);
  const auto too_short = std::ranges::partition_point(lengths, std::not_fn(is_enough)) - lengths.begin();
  piece_list chosen = with(blamed_, std::span(order).first(low + static_cast<std::size_t>(too_short)));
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
    return note("no repaired model passes, so " + file.string() +
                " was not written; the two models may need the same opset: " + culprit::printable(last_failure_));
  }
  const model repaired = splice(pair_, *chosen);
  save_as_written(repaired, file);
  const double growth =
      (1 + bytes_of_constants(culprit::indexed_graph(repaired))) / (1 + bytes_of_constants(pair_.second));
  std::cout << "wrote " << file.string() << ": it passes on " << count_of(hunted_.inputs.size(), "sample");
  if (chosen->empty()) {
    std::cout << ", and needed no repair\n";
    return;
  }
  std::cout << ", with " << count_of(chosen->size(), "piece") << " of the first model put back and " << rounded(growth)
            << " times the weights\n";
  std::vector<std::string> names;
  for (const culprit::node_id n : pair_.pieces.ops_of(*chosen, side::reference))
    names.push_back(pair_.first.index().name(n));
  if (!names.empty())
    std::cout << "for a converter: nodes_to_exclude = node_block_list = "
              << nlohmann::json(names).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) << '\n';
}

}  // namespace tool
