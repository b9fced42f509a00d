#include "repair/fixed.hpp"
#include "repair/splice.hpp"

namespace tool {
namespace {

using culprit::side;

/// A piece that could be put back, in the model or in one of its bodies.
struct spare {
  const inquiry* owner;
  std::uint32_t piece;
  bool is_blamed, is_opened, is_narrowed;
  double rank;  // the most promising has the least

  bool operator==(const spare&) const = default;
};
using spare_list = std::vector<spare>;

double bytes_of_constants(const culprit::indexed_graph<model>& whole, const std::vector<culprit::node_id>& ops) {
  double bytes = 0;
  const culprit::region part(whole, ops, {});
  for (const culprit::node_id n : part.ids().constants)
    bytes += static_cast<double>(whole.graph().entries()[whole.handle(n)].bytes());
  return bytes;
}

/// `share` is the part of the outputs' error that comes from this graph. A piece that adds `quarter` bytes counts as
/// two.
void list_spares(const inquiry& asked, double share, double quarter, spare_list& out) {
  const model_pair& pair = *asked.pair;
  const std::vector<culprit::node_id> planned = asked.own.plan.ops_on(side::reference);
  const culprit::by_side<std::vector<precision>> at{narrowest_at(pair.first), narrowest_at(pair.second)};
  for (const culprit::node_id n : asked.pieces->index().ops()) {
    const std::uint32_t piece = asked.pieces->handle(n);
    const auto& ops = pair.pieces.pieces[piece].ops;
    const auto narrowest = [&](side s) {
      precision lowest = precision::full;
      for (const culprit::node_id op : ops[s]) lowest = std::max(lowest, at[s][to_index(op)]);
      return lowest;
    };
    const auto blames_it = [&](const culprit::finding& found) {
      return std::ranges::count(found.nodes, n) > 0 && asked.still_blames(found);
    };
    spare next{&asked,
               piece,
               std::ranges::any_of(asked.own.culprits, blames_it),
               std::ranges::count(asked.bodies, n, &inquiry::body::holder) > 0,
               narrowest(side::candidate) > narrowest(side::reference),
               std::ranges::binary_search(planned, n) ? 0.0 : 1.0};
    const double harm = asked.harm.contains(piece) ? asked.harm.at(piece) : 1;
    if (next.is_opened) {
      next.rank = 2;
    } else if (asked.harm.contains(piece)) {
      const double growth = bytes_of_constants(pair.first, ops.first) - bytes_of_constants(pair.second, ops.second);
      next.rank = -share * harm / (1 + std::max(0.0, growth) / quarter);
    }
    out.push_back(next);
    for (const inquiry::body& body : asked.bodies) {
      if (body.holder == n) list_spares(*body.inner, share * harm, quarter, out);
    }
  }
}

/// Nothing if none of them lies in this graph. `used` gets those that no chosen holder covers.
std::optional<model> with_spares(const inquiry& asked, const spare_list& chosen, spare_list& used) {
  const std::size_t before = used.size();
  piece_list own;
  for (const spare& each : chosen) {
    if (each.owner == &asked) own.push_back(used.emplace_back(each).piece);
  }
  model second = *asked.second;
  for (const inquiry::body& body : asked.bodies) {
    if (std::ranges::count(own, asked.pieces->handle(body.holder)) > 0) continue;
    if (const std::optional<model> inner = with_spares(*body.inner, chosen, used))
      second = with_body(second, body.place, *inner);
  }
  return used.size() == before ? std::nullopt : std::optional(splice(*asked.pair, second, own));
}

/// Chooses the pieces to put back. Every choice is judged by running that model.
class chooser {
 public:
  chooser(const inquiry& done, const spare_list& all, const inspector& judge) : done_(done), judge_(judge) {
    for (const spare& each : all) (each.is_blamed ? blamed_ : order_).push_back(each);
    std::ranges::stable_sort(order_, {}, &spare::rank);
  }

  /// If the time runs out, the smallest choice that has passed.
  std::optional<spare_list> choose() {
    const auto is_enough = [&](std::size_t length) {
      spare_list chosen = blamed_;
      chosen.insert(chosen.end(), order_.begin(), order_.begin() + static_cast<std::ptrdiff_t>(length));
      return passes(std::move(chosen));
    };
    std::size_t low = 0, high = 0;
    for (; !is_enough(high); high = std::min(2 * high + 1, order_.size())) {
      if (high == order_.size()) return std::nullopt;
      low = high + 1;
    }
    static_cast<void>(culprit::first_where(low, high, is_enough));
    constexpr std::size_t most_tries = 64;
    const std::size_t chunk = (best_.size() + most_tries - 1) / most_tries;
    for (std::size_t end = best_.size(); end > 0; end -= std::min(end, chunk)) {
      spare_list rest = best_;
      rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(end - std::min(end, chunk)),
                 rest.begin() + static_cast<std::ptrdiff_t>(end));
      if (!rest.empty()) passes(std::move(rest));
    }
    return best_;
  }

  std::string last_failure;

 private:
  bool passes(spare_list chosen) {
    // The rest of the time is for checking and writing the model.
    const find_request& request = done_.request;
    if (is_interrupted() || (request.max_seconds && request.elapsed().count() > 0.9 * *request.max_seconds))
      return last_failure = "the time ran out", false;
    try {
      spare_list used;
      const std::optional<std::string> failure =
          judge_.failure_of(with_spares(done_, chosen, used).value_or(*done_.second));
      if (failure) return last_failure = *failure, false;
    } catch (const culprit::bad_input& problem) {
      return last_failure = problem.what(), false;
    }
    best_ = std::move(chosen);
    return true;
  }

  const inquiry& done_;
  const inspector& judge_;
  spare_list blamed_, order_, best_;
};

/// Whether nothing is left of what the tool was used for: no piece at all, or none of those that it made narrower.
bool undoes_all(const inquiry& asked, const spare_list& all, const spare_list& used, bool only_narrowed) {
  return std::ranges::all_of(all, [&](const spare& each) {
    if (each.owner != &asked || std::ranges::count(used, each) > 0) return true;
    const auto is_undone = [&](const inquiry::body& body) {
      return asked.pieces->handle(body.holder) != each.piece || undoes_all(*body.inner, all, used, only_narrowed);
    };
    return each.is_opened ? std::ranges::all_of(asked.bodies, is_undone) : only_narrowed && !each.is_narrowed;
  });
}

fixed_model write_choice(const inquiry& done, const spare_list& all, const spare_list& chosen, std::size_t held_out) {
  spare_list used;
  const std::optional<model> repaired = with_spares(done, chosen, used);
  if (!repaired) return {false, "the second model passes as it is"};
  if (undoes_all(done, all, used, std::ranges::any_of(all, &spare::is_narrowed)))
    return {false, "it passes only with all of the first model put back, so use that one"};
  save_as_written(*repaired, *done.request.fixed);
  const std::size_t samples = done.inputs.size();
  fixed_model out{true,
                  "it passes with default options on " + count_of(samples, "sample") +
                      (samples == 1    ? ""
                       : held_out == 0 ? ", none of which could be held out"
                                       : ", " + std::to_string(held_out) + " of them held out") +
                      ", with " + count_of(used.size(), "piece") + " of the first model put back and " +
                      rounded((1 + weight_of(*repaired)) / (1 + weight_of(*done.second))) + " times the weights",
                  held_out};
  std::set<std::string> named;
  for (const spare& each : used) {
    const model_pair& pair = *each.owner->pair;
    for (const culprit::node_id n : pair.pieces.pieces[each.piece].ops.first) {
      if (named.insert(pair.first.index().name(n)).second) out.restored.push_back(pair.first.index().name(n));
    }
  }
  return out;
}

}  // namespace

fixed_model write_repaired(const launcher& runtimes, const inquiry& done) {
  spare_list all;
  list_spares(done, 1, std::max(1.0, weight_of(*done.second) / 4), all);
  const std::size_t samples = done.inputs.size();
  // A choice that fails on those that were held out is made again, with half of them.
  for (std::size_t held_out = samples < 2 ? 0 : (samples + 3) / 4;; held_out /= 2) {
    const inspector judge(runtimes, done, samples - held_out);
    chooser search(done, all, judge);
    const std::optional<spare_list> chosen = search.choose();
    if (!chosen) return {false, "no repaired model was seen to pass: " + search.last_failure};
    spare_list used;
    if (held_out == 0 ||
        !inspector(runtimes, done, samples).failure_of(with_spares(done, *chosen, used).value_or(*done.second)))
      return write_choice(done, all, *chosen, held_out);
  }
}

}  // namespace tool
