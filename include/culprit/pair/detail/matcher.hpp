#pragma once

#include <culprit/pair/detail/piece_cutter.hpp>
#include <culprit/pair/detail/trusted_values.hpp>
#include <culprit/probe/detail/reference.hpp>

namespace culprit::detail {

/// Finds the values that two graphs share. It runs the second a window at a time, on the first's values wherever they
/// are matched. A value that is as close to one of the first's as its inputs were is that one. Any other is matched
/// only if putting the first's value in its place helps what follows, since a name may lie, and a rewrite may change
/// a value and make up for that later. To leave a match out is always safe: it joins two pieces.
class matcher {
 public:
  /// `pair` has the matches of the inputs and outputs. `conversions` are ops that only change how numbers are stored.
  matcher(pairing& pair, const by_side<runner>& run, std::span<const any_value> inputs, const value_tools& tools,
          double rounding, std::vector<std::string> conversions, const stopwatch& clock)
      : pair_(pair),
        clock_(clock),
        graph_(*pair.graph.second),
        tools_(tools),
        first_(*pair.graph.first, run.first, inputs, tools),
        runs_(graph_, run.second, clock.left().probes.value_or(SIZE_MAX)),
        ops_(runs_.dynamic_ops()),
        facts_(graph_.value_count()),
        is_taken_(first_.graph.value_count()),
        floor_(std::clamp(8 * rounding, 2e-5, 0.05)),
        conversions_(std::move(conversions)) {
    for (std::size_t m = 0; m < pair.matches.size(); ++m) enter(m);
  }

  /// Throws bad_input if the graphs have nothing to do with each other.
  /// When a budget has run out, it makes do with the matches so far.
  void run() && {
    for (std::size_t at = 0; at < ops_.size() && !has_run_out(); ++at) {
      if (at + width / 2 > window_end_ && window_end_ < ops_.size()) is_stale_ = true;
      if (std::exchange(is_stale_, false)) run_window(at);
      for (const value_id v : observable(graph_, {&ops_[at], 1})) consider(v, at);
    }
    if (!has_run_out()) check_related();
    pair_.runs = runs_.runs;
    piece_cutter(pair_).cut_all();
  }

 private:
  static constexpr std::size_t width = 128;

  /// Of a value of the second graph.
  struct facts {
    std::optional<std::size_t> match;
    std::optional<value_id> hint;      // the partner of the value that it converts
    std::optional<value_id> behind;    // the latest partner of the values that it is made from
    double error = 0;                  // in the current window
    std::size_t unmatched_behind = 0;  // ops on the longest path from a matched value
    bool reads_weights = false;
  };

  struct trial_result {
    std::optional<value_id> partner{};
    double error = infinity;  // of the follower that it helped most
    bool helps_weights = false;
  };

  [[nodiscard]] bool has_run_out() const { return clock_.has_run_out() || runs_.is_spent(); }

  [[nodiscard]] bool reads_weights(node_id n) const {
    return ranges::any_of(graph_.inputs(n), [&](value_id v) { return runs_.is_static(v); });
  }

  void enter(std::size_t m) {
    value_match& match = pair_.matches[m];
    is_taken_[to_index(match.value.first)] = true;
    if (first_.has(match.value.first)) match.type.first = first_.form(match.value.first).type;
    if (match.value.second == no_value) return;
    facts& own = facts_[to_index(match.value.second)];
    if (own.match) return;
    own.match = m;
    own.behind = match.value.first;
    if (m < pair_.input_count) known_[match.value.second] = partner_of(match);
  }

  [[nodiscard]] any_value partner_of(const value_match& match) const {
    return tools_.as_type(first_[match.value.first], match.type.second);
  }

  void run_window(std::size_t start) {
    window_end_ = (std::min)(ops_.size(), start + width);
    std::vector<node_id> ops(ops_.begin() + static_cast<std::ptrdiff_t>(start),
                             ops_.begin() + static_cast<std::ptrdiff_t>(window_end_));
    for (std::size_t i = 0; i < ops.size(); ++i) {
      for (const value_id v : graph_.outputs(ops[i])) {
        if (const auto next = converted(v)) ops.push_back(graph_.producer(*next));
      }
    }
    sort_unique(ops);
    for (; forced_ < start; ++forced_) {
      for (const value_id v : graph_.outputs(ops_[forced_])) {
        facts& own = facts_[to_index(v)];
        if (!own.match || !first_.has(pair_.matches[*own.match].value.first)) continue;
        known_[v] = partner_of(pair_.matches[*own.match]);
        own.error = 0;
      }
    }
    std::erase_if(known_, [&](const auto& entry) {
      return graph_.readers(entry.first).empty() || graph_.readers(entry.first).back() < ops.front();
    });
    runs_.add_results(ops, known_);
  }

  /// The result of a value's only reader, if that is a conversion.
  [[nodiscard]] std::optional<value_id> converted(value_id v) const {
    if (graph_.readers(v).size() != 1 || graph_.is_returned(v)) return std::nullopt;
    const node_id reader = graph_.readers(v).front();
    const auto is_plain = [&](value_id input) { return input == v || runs_.is_static(input); };
    if (std::ranges::count(conversions_, graph_.op(reader)) == 0 || graph_.outputs(reader).size() != 1 ||
        !std::ranges::all_of(graph_.inputs(reader), is_plain))
      return std::nullopt;
    return graph_.outputs(reader).front();
  }

  /// The rounding of a Q/DQ pair or of a cast belongs to the piece before it, unless the first graph has it too.
  [[nodiscard]] bool is_converted_further(value_id v, std::optional<value_id> partner) const {
    const auto is_same_step = [&](node_id n) { return first_.graph.op(n) == graph_.op(graph_.readers(v).front()); };
    if (!converted(v) || (partner && ranges::any_of(first_.graph.readers(*partner), is_same_step))) return false;
    for (auto next = converted(v); next; next = converted(*next)) {
      if (known_.contains(*next) && tools_.form_of(known_.at(*next)).is_float()) return true;
    }
    return false;
  }

  void inherit(facts& own, node_id maker) const {
    const auto rank = [&](value_id v) { return std::pair(first_.form(v).is_telling(), first_.graph.producer(v)); };
    own = {own.match, own.hint, own.match ? own.behind : std::nullopt};
    for (const value_id input : graph_.inputs(maker)) {
      const facts& source = facts_[to_index(input)];
      own.error = (std::max)(own.error, source.error);
      if (!source.match && !runs_.is_static(input))
        own.unmatched_behind = (std::max)(own.unmatched_behind, source.unmatched_behind + 1);
      own.reads_weights = own.reads_weights || runs_.is_static(input) || (!source.match && source.reads_weights);
      if (!own.match && source.behind && (!own.behind || rank(*source.behind) > rank(*own.behind)))
        own.behind = source.behind;
    }
  }

  [[nodiscard]] bool trusts_names() const { return true_names_ >= false_names_; }
  [[nodiscard]] bool has_same_op(value_id partner, value_id v) const {
    return first_.graph.op(first_.graph.producer(partner)) == graph_.op(graph_.producer(v));
  }

  void consider(value_id v, std::size_t at) {
    facts& own = facts_[to_index(v)];
    inherit(own, graph_.producer(v));
    const any_value held = known_.contains(v) ? known_.at(v) : nullptr;
    const value_form form = held ? tools_.form_of(held) : value_form();
    const double quiet = (std::max)(floor_, 4 * (std::min)(own.error, floor_));
    if (own.match) return note_output(v, held, form);

    std::optional<value_id> namesake = own.hint ? own.hint : first_.named(graph_.name(v));
    if (namesake && is_taken_[to_index(*namesake)]) namesake.reset();
    const auto [nearest, gap] = held ? nearest_to(v, held, form, namesake, quiet) : std::pair(namesake, infinity);
    const std::optional<value_id> likely = gap <= quiet ? nearest : namesake;
    if (is_converted_further(v, likely)) {
      facts_[to_index(*converted(v))].hint = namesake && trusts_names() ? namesake : likely;
      return;
    }
    if (gap <= quiet && gap > 1e-6 && nearest != namesake && is_named_soon(v, *nearest)) return;
    if (gap <= quiet) {
      own.error = gap;
      is_stale_ = is_stale_ || gap > floor_;  // or errors could creep up
      shared_weights_ += own.reads_weights ? 1U : 0U;
      return accept(*nearest, v, form);
    }
    const trial_result found = try_partners(v, at, form, namesake, gap);
    if (!found.partner || (found.partner != namesake && is_better_later(v, at, found))) return;
    shared_weights_ += found.helps_weights ? 1U : 0U;
    accept(*found.partner, v, form);
    is_stale_ = true;
  }

  /// Whether a value that follows from `v` in a few steps has the partner's name.
  [[nodiscard]] bool is_named_soon(value_id v, value_id partner) const {
    for (int step = 0; step < 3 && graph_.readers(v).size() == 1 && !graph_.outputs(graph_.readers(v).front()).empty();
         ++step) {
      v = graph_.outputs(graph_.readers(v).front()).front();
      if (first_.named(graph_.name(v)) == partner) return trusts_names();
    }
    return false;
  }

  /// A step that changes little, such as a bias, can let the value before it pass for the value after it.
  bool is_better_later(value_id v, std::size_t at, const trial_result& found) {
    for (int step = 0; step < 3 && graph_.readers(v).size() == 1; ++step) {
      const node_id reader = graph_.readers(v).front();
      at = static_cast<std::size_t>(std::ranges::lower_bound(ops_, reader) - ops_.begin());
      v = graph_.outputs(reader).empty() ? v : graph_.outputs(reader).front();
      if (at >= window_end_ || !known_.contains(v) || facts_[to_index(v)].match) return false;
      inherit(facts_[to_index(v)], reader);
      const trial_result later = try_partners(v, at, tools_.form_of(known_.at(v)), std::nullopt, 0);
      if (later.partner == found.partner && 1.25 * later.error + 1e-6 < found.error) return true;
    }
    return false;
  }

  void note_output(value_id v, const any_value& held, const value_form& form) {
    facts& own = facts_[to_index(v)];
    value_match& match = pair_.matches[*own.match];
    if (!first_.has(match.value.first)) return;
    // Another kind of number is a fault, which a conversion must not hide from the readers.
    if (form.is_float() && first_.form(match.value.first).is_float()) match.type.second = form.type;
    own.error = held ? first_.gap(match.value.first, held, form) : infinity;
    is_stale_ = is_stale_ || own.error > floor_;
  }

  void accept(value_id partner, value_id v, const value_form& form) {
    if (const auto namesake = first_.named(graph_.name(v))) ++(namesake == partner ? true_names_ : false_names_);
    const bool is_named = facts_[to_index(v)].hint == partner || first_.named(graph_.name(v)) == partner;
    pair_.matches.push_back({{partner, v}, {std::nullopt, form.type}, is_named || has_same_op(partner, v)});
    enter(pair_.matches.size() - 1);
    failed_trials_ = 0;
  }

  /// The unmatched values of the first graph that could be made from what `v` is made from.
  [[nodiscard]] std::vector<value_id> open_for(value_id v) const {
    std::vector<value_id> out = first_.following(facts_[to_index(v)].behind);
    std::erase_if(out, [&](value_id other) -> bool { return is_taken_[to_index(other)]; });
    return out;
  }

  [[nodiscard]] std::pair<std::optional<value_id>, double> nearest_to(value_id v, const any_value& held,
                                                                      const value_form& form,
                                                                      std::optional<value_id> namesake,
                                                                      double quiet) const {
    std::pair best(namesake, namesake ? first_.gap(*namesake, held, form) : infinity);
    if (best.second <= quiet && trusts_names() && (best.second <= floor_ || has_same_op(*namesake, v))) return best;
    for (const value_id other : open_for(v)) {
      const bool is_same_op = has_same_op(other, v);
      if (!form.is_telling() && !is_same_op) continue;
      const double gap = first_.gap(other, held, form);
      const bool is_better_kind = is_same_op && best.first && best.first != namesake && !has_same_op(*best.first, v);
      if (is_better_kind ? gap <= 2 * best.second : 1.25 * gap < best.second) best = {other, gap};
      if (is_same_op && gap <= 1e-6) break;
    }
    return best;
  }

  /// The ops of the window that depend on `v`, until they have given a few telling values.
  [[nodiscard]] std::vector<node_id> followers_of(value_id v, std::size_t at) const {
    constexpr std::size_t most = 32;
    std::unordered_set<value_id> reached{v};
    std::vector<node_id> out;
    for (std::size_t next = at + 1; next < window_end_ && out.size() < most; ++next) {
      if (!ranges::any_of(graph_.inputs(ops_[next]), [&](value_id input) { return reached.contains(input); })) continue;
      out.push_back(ops_[next]);
      for (const value_id result : graph_.outputs(ops_[next])) {
        if (!known_.contains(result) || tools_.form_of(known_.at(result)).is_telling()) reached.insert(result);
      }
    }
    return out;
  }

  [[nodiscard]] std::vector<value_id> candidates_for(value_id v, const value_form& form,
                                                     std::optional<value_id> namesake) const {
    constexpr std::size_t most = 8;
    const bool is_known = known_.contains(v);
    std::vector<value_id> out = open_for(v);
    std::erase_if(out,
                  [&](value_id other) { return other == namesake || (is_known && !first_.form(other).fits(form)); });
    // An accumulator that is yet to be scaled is no value of the first graph.
    std::erase_if(out, [&](value_id other) {
      const comparison figures =
          is_known && form.is_float() ? tools_.measure(first_[other], known_.at(v)) : comparison();
      return figures.passed && figures.nmse > 1e5;
    });
    // The earliest ones, and the one that is most like it.
    if (is_known && out.size() > most) {
      const auto likeness = [&](value_id other) {
        return std::fabs(tools_.measure(first_[other], known_.at(v)).cosine);
      };
      out[most - 1] = *std::ranges::max_element(out.begin() + most - 1, out.end(), {}, likeness);
    }
    out.resize((std::min)(out.size(), is_known ? most : 2 * most));
    if (namesake) out.insert(out.begin(), *namesake);
    return out;
  }

  trial_result try_partners(value_id v, std::size_t at, const value_form& form, std::optional<value_id> namesake,
                            double gap) {
    constexpr std::size_t most_in_vain = 200;
    const std::vector<value_id> candidates = candidates_for(v, form, namesake);
    if (candidates.empty() || failed_trials_ > most_in_vain) return {};
    const std::vector<node_id> followers = followers_of(v, at);
    const std::vector<value_id> results = observable(graph_, followers);
    std::vector<value_id> pool = first_.following(facts_[to_index(v)].behind);
    const std::vector<double> free = first_.gaps_of(results, known_, pool);
    const std::vector<double> on_its_own =
        drop_followers_of_twin(v, form, pool) ? first_.gaps_of(results, known_, pool) : free;
    // What follows is right, so this is only a step on the way.
    if (!namesake && gap > 0.5 &&
        ranges::any_of(on_its_own, [&](double g) { return g <= (std::max)(floor_, 2 * facts_[to_index(v)].error); }))
      return {};

    // Another kind of op gives a named value soon after, so this is a step of that rewrite.
    const auto has_namesake = [&](value_id later) {
      const auto other = first_.named(graph_.name(later));
      return other && !is_taken_[to_index(*other)] && !has_same_op(*other, later);
    };
    if (!namesake && true_names_ >= 4 * false_names_ && ranges::any_of(first_few(results, 2), has_namesake)) return {};

    // Any error may fade on its way, so help must be plain; as plain as the rounding lets it be.
    const double clear_gain = std::clamp(0.1 / floor_, 2.0, 100.0);
    trial_result best;
    bool namesake_harms = false, namesake_fits = false;
    for (const value_id other : candidates) {
      value_map tried = known_;
      tried[v] =
          tools_.as_type(first_[other], form.is_float() && first_.form(other).is_float() ? form.type : std::nullopt);
      runs_.add_results(followers, tried);
      const std::vector<double> forced = first_.gaps_of(results, tried, first_.following(other));
      double helped = infinity;
      bool harms = false, helps_weights = false;
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (forced[i] <= (other == namesake ? 4 : 1) * floor_ && clear_gain * forced[i] < on_its_own[i]) {
          helped = (std::min)(helped, forced[i]);
          helps_weights = helps_weights || reads_weights(graph_.producer(results[i]));
        }
        harms = harms || (free[i] <= 4 * floor_ && forced[i] > 4 * free[i] + floor_ && forced[i] < infinity &&
                          // A follower that only hands on what was put in is no evidence either way.
                          first_.gap(other, tried.at(results[i]), tools_.form_of(tried.at(results[i]))) > floor_);
      }
      if (other == namesake) {
        namesake_harms = harms;
        namesake_fits = forced.empty() || (std::ranges::min)(forced) <= 4 * floor_;
      }
      ++failed_trials_;
      if (!harms && 2 * helped < best.error) best = {other, helped, helps_weights};
      if (best.error <= floor_ / 8) break;
    }
    // Where every layer is wrong nothing can be helped, and names alone keep the pieces small.
    constexpr std::size_t long_stretch = 8;
    const bool is_lost = !runs_.has_run() || facts_[to_index(v)].unmatched_behind >= long_stretch;
    const bool is_named_well =
        namesake && trusts_names() && !namesake_harms && (namesake_fits || (is_lost && has_same_op(*namesake, v)));
    return best.partner || !is_named_well ? best : trial_result{namesake};
  }

  /// If `v` repeats a value that is matched already, as after a wrong weight, what follows it repeats what follows
  /// that.
  bool drop_followers_of_twin(value_id v, const value_form& form, std::vector<value_id>& pool) const {
    const auto twin = std::ranges::find_if(pool, [&](value_id other) {
      return is_taken_[to_index(other)] && known_.contains(v) && first_.gap(other, known_.at(v), form) <= floor_;
    });
    if (twin == pool.end()) return false;
    const std::vector<value_id> after = first_.following(*twin);
    return std::erase_if(pool, [&](value_id other) { return std::ranges::count(after, other) > 0; }) > 0;
  }

  /// Whether the second graph, left to itself, gives outputs that are nothing like the first's.
  bool has_foreign_outputs() {
    value_map values;
    const auto ends = std::span(pair_.matches).first(pair_.input_count + pair_.output_count);
    for (const value_match& input : ends.first(pair_.input_count)) values[input.value.second] = partner_of(input);
    runs_.add_results(ops_, values);
    return std::ranges::all_of(ends.last(pair_.output_count), [&](const value_match& output) {
      if (!values.contains(output.value.second) || !first_.has(output.value.first)) return false;
      const comparison figures = tools_.measure(first_[output.value.first], values[output.value.second]);
      return !figures.problem.empty() || figures.cosine < 0.9;
    });
  }

  void check_related() {
    const auto with_weights = std::ranges::count_if(ops_, [&](node_id n) { return reads_weights(n); });
    const bool shares_a_step =
        shared_weights_ > 0 || (with_weights < 2 && pair_.matches.size() > pair_.input_count + pair_.output_count);
    if (shares_a_step || (std::min)(ops_.size(), first_.graph.ops().size()) < 3 || 2 * true_names_ >= ops_.size() ||
        !has_foreign_outputs())
      return;
    throw bad_input(
        "the two graphs have nothing to do with each other: neither their outputs nor any of their inner values are "
        "alike; expected a graph and what a tool made of it");
  }

  pairing& pair_;
  const stopwatch& clock_;
  const graph_index& graph_;
  const value_tools& tools_;
  trusted_values first_;
  partial_runs runs_;
  std::vector<node_id> ops_;
  std::vector<facts> facts_;
  std::vector<bool> is_taken_;
  double floor_;
  std::vector<std::string> conversions_;
  value_map known_;
  std::size_t window_end_ = 0, forced_ = 0;
  bool is_stale_ = true;
  std::size_t true_names_ = 0, false_names_ = 0, shared_weights_ = 0, failed_trials_ = 0;
};

}  // namespace culprit::detail
