#pragma once

#include <cctype>
#include <culprit/search/detail/ledger.hpp>
#include <map>
#include <vector>

namespace culprit::detail {

inline bool has_word(std::string_view text, std::string_view word) {
  const auto is_letter = [&](std::size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  for (std::size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    if (!is_letter(at - 1) && !is_letter(at + word.size())) return true;
  }
  return false;
}

/// Finds the units that the candidate refuses, and heals them without blame so that the rest can be searched.
class unsupported_units {
 public:
  unsupported_units(const symptom& followed, ledger& standings) : followed_(followed), standings_(standings) {}

  /// Tries the ops that the refusal names, and bisects for the others. False if nothing more was set aside.
  bool set_aside(const outcome& refused) {
    oracle& runs = followed_.runs();
    if (!runs.candidate().is_supported(refused.region->ops)) return false;
    runs.enter("looking for unsupported ops");
    const std::size_t before = found_;
    set_aside_named(refused.message);
    std::vector<unit_list> pending{runs.units().touched_by(refused.region->ops)};
    while (!pending.empty() && bisected_ < (takes_any_ ? thrift::unsupported : thrift::unsupported_in_a_row)) {
      unit_list units = std::move(pending.back());
      pending.pop_back();
      std::erase_if(units, [&](unit u) { return !standings_.is_open(u); });
      if (units.empty()) continue;
      const outcome result = followed_.probe(units).result();
      if (result.kind != status::invalid) {
        takes_any_ = true;
      } else if (set_aside_named(result.message)) {
        pending.push_back(std::move(units));
      } else if (units.size() > 1) {
        const auto middle = units.begin() + static_cast<std::ptrdiff_t>(units.size() / 2);
        pending.emplace_back(middle, units.end());
        pending.emplace_back(units.begin(), middle);
      } else {
        ++bisected_;
        if (!set_aside_type(type_of(units.front()))) note(units, result);
      }
    }
    return found_ > before && pending.empty();
  }

 private:
  [[nodiscard]] std::string_view type_of(unit u) const {
    const auto members = followed_.runs().units().members(u);
    return members.size() == 1 ? followed_.runs().graph().op(members.front()) : "";
  }

  void note(const unit_list& units, const outcome& refusal) {
    standings_.set_aside(units, refusal);
    ++found_;
  }

  bool set_aside_named(const std::string& message) {
    if (untried_.empty() && found_ == 0) {
      for (const unit u : standings_.suspects()) untried_[type_of(u)].push_back(u);
    }
    bool has_found = false;
    for (const auto& [type, units] : untried_) {
      if (!type.empty() && has_word(message, type) && set_aside_type(type)) has_found = true;
    }
    return has_found;
  }

  /// A backend may refuse only some ops of a type, so three from all over the graph must agree.
  bool set_aside_type(std::string_view type) {
    unit_list units = std::exchange(untried_[type], {});
    std::erase_if(units, [&](unit u) { return !standings_.is_open(u); });
    if (type.empty() || units.empty()) return false;
    const auto is_refused = [&](unit u) { return followed_.probe(unit_list{u}).result().kind == status::invalid; };
    if (!std::ranges::all_of(std::array{units.front(), units[units.size() / 2], units.back()}, is_refused))
      return false;
    note(units, followed_.probe(unit_list{units.front()}).result());
    return true;
  }

  const symptom& followed_;
  ledger& standings_;
  std::map<std::string_view, unit_list> untried_;  // by type
  std::size_t found_ = 0, bisected_ = 0;
  bool takes_any_ = false;
};

}  // namespace culprit::detail
