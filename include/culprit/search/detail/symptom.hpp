#pragma once

#include <culprit/search/detail/replayer.hpp>
#include <culprit/search/policy.hpp>
#include <string>

namespace culprit::detail {

/// Sets of units that were seen to fail, with the probe that showed it.
struct failing_set {
  unit_list units;
  const record* probe = nullptr;

  [[nodiscard]] const outcome& result() const { return probe->seen.result; }
};

inline unit_list joined(unit_list units, std::span<const unit> more) {
  append(units, more);
  sort_unique(units);
  return units;
}

inline unit_list without(unit_list units, unit dropped) {
  std::erase(units, dropped);
  return units;
}

/// Abandons a narrowing that took single passes at face value, once the candidate proves flaky.
struct misled {};

/// Says whether a set of units shows the failure that is being followed, and no other.
class symptom {
 public:
  symptom(oracle& lab, const noise_floor& noise, std::size_t flaky_passes, std::string signature)
      : lab_(lab), noise_(noise), flaky_passes_(flaky_passes), signature_(std::move(signature)) {}

  [[nodiscard]] oracle& lab() const { return lab_; }
  [[nodiscard]] const noise_floor& noise() const { return noise_; }
  [[nodiscard]] bool follows_mismatch() const { return signature_ == to_string(status::mismatch); }
  [[nodiscard]] symptom following(const outcome& other) const { return {lab_, noise_, flaky_passes_, other.signature}; }
  [[nodiscard]] std::size_t flaky_passes() const { return flaky_passes_; }
  void take_note_of_flakiness() { patient_ = lab_.intermittent; }

  /// Runs a failing set again, because something that should have failed did not.
  void doubt(const failing_set& known) const {
    if (!patient_) lab_.insist(*known.result().region, flaky_passes_);
    test(known.units);
  }

  /// A failure proves something at once. A pass of a flaky candidate takes several.
  [[nodiscard]] std::size_t passes_needed() const { return lab_.intermittent ? flaky_passes_ : 1; }

  /// Exposes only the sinks, so that whatever was fused in the graph can be fused here.
  const record& probe(const unit_list& units, std::size_t passes = 1) const {
    auto [ops, exposed] = key_of(units);
    return lab_.probe(std::move(ops), std::move(exposed), std::max(passes, passes_needed()));
  }

  /// As oracle::look_ahead; `upcoming(i)` gives units.
  void look_ahead(std::size_t count, const auto& upcoming) const {
    lab_.look_ahead(count, [&](std::size_t i) { return key_of(upcoming(i)); });
  }

  /// The units may come in any order.
  std::optional<failing_set> test(unit_list units, std::size_t passes = 1) const {
    if (units.empty()) return std::nullopt;
    sort_unique(units);
    const record& known = probe(units, passes);
    if (lab_.intermittent && !patient_) throw misled{};
    if (!shows(known.seen)) return std::nullopt;
    lab_.narrow_to(known.seen.result.region->ops.size());
    return failing_set{std::move(units), &known};
  }

  [[nodiscard]] bool shows(const observation& seen) const {
    return seen.result.signature == signature_ && (!follows_mismatch() || first_wrong(seen).has_value());
  }

  /// The earliest unit with a result that is wrong by more than rounding.
  [[nodiscard]] std::optional<unit> first_wrong(const observation& seen) const {
    std::optional<unit> first;
    const bool single = seen.result.region->ops.size() == 1;
    for (std::size_t i = 0; i < seen.judgements.size(); ++i) {
      const judgement& j = seen.judgements[i];
      if (j.passed || !(single ? noise_.is_exceeded_by_one(j) : noise_.is_exceeded_by_many(j))) continue;
      const unit u = lab_.units().of(lab_.graph().producer(seen.result.region->outputs[i]));
      first = std::min(u, first.value_or(u));
    }
    return first;
  }

 private:
  [[nodiscard]] region_key key_of(const unit_list& units) const {
    std::vector<node_id> ops = lab_.units().ops(units);
    std::vector<value_id> exposed = sinks(lab_.graph(), ops);
    return {std::move(ops), std::move(exposed)};
  }

  oracle& lab_;
  const noise_floor& noise_;
  std::size_t flaky_passes_;
  std::string signature_;
  bool patient_ = lab_.intermittent;
};

}  // namespace culprit::detail
