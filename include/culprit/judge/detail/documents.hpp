#pragma once

#include <culprit/judge/comparator.hpp>
#include <culprit/judge/outcome.hpp>
#include <culprit/store/detail/document.hpp>
#include <map>

// Failures, rules and settings as JSON, for journals, workers and bundles.
namespace culprit::detail {

inline document failure_document(const outcome& failure) {
  return {{"status", to_string(failure.kind)}, {"message", escaped(failure.message)}, {"log", escaped(failure.log)}};
}

inline outcome failure_from(const document& stored) {
  outcome out;
  out.message = unescaped(stored.at("message"));
  out.log = unescaped(stored.at("log"));
  for (const status kind :
       {status::pass, status::mismatch, status::error, status::crash, status::timeout, status::invalid}) {
    out.kind = kind;
    if (stored.at("status") == to_string(kind)) return out;
  }
  throw bad_input("it has the unknown status " + printable(stored.at("status").dump()));
}

inline document text_map_document(const std::map<std::string, std::string>& items) {
  document out = document::object();
  for (const auto& [key, value] : items) out[escaped(key)] = escaped(value);
  return out;
}

inline std::map<std::string, std::string> text_map_from(const document& stored) {
  std::map<std::string, std::string> out;
  for (const auto& item : stored.items()) out[unescaped(item.key())] = unescaped(item.value());
  return out;
}

/// Calls `field(name, member)` for each setting of a rule.
template <class Rule>
void for_each_field(Rule& r, const auto& field) {
  if constexpr (requires { r.rtol; }) field("rtol", r.rtol);
  if constexpr (requires { r.atol; }) field("atol", r.atol);
  if constexpr (requires { r.max; }) field("max", r.max);
  if constexpr (requires { r.min; }) field("min", r.min);
  if constexpr (requires { r.equal_nan; }) field("equal_nan", r.equal_nan);
  if constexpr (requires { r.of_signal; }) field("of_signal", r.of_signal);
  if constexpr (requires { r.relative_to_actual; }) field("relative_to_actual", r.relative_to_actual);
  if constexpr (requires { r.tol; }) {
    field("tol", r.tol);
    field("ignore_non_fp", r.ignore_non_fp);
    field("require_fp64", r.require_fp64);
    field("exact_dtype", r.exact_dtype);
    field("cosine", r.cosine);
    field("larger_multiplier", r.larger_multiplier);
    field("force_max_multiplier", r.force_max_multiplier);
  }
}

inline document rule_document(const stock_rule& rule) {
  document out{{"name", rule_names[rule.index()]}};
  const auto write = [&]<class Field>(const char* name, const Field& value) {
    if constexpr (optional_value<Field>) {
      if (value) out[name] = *value;
    } else {
      out[name] = value;
    }
  };
  std::visit([&](const auto& held) { for_each_field(held, write); }, rule);
  return out;
}

template <std::size_t Index = 0>
stock_rule rule_from(const document& stored) {
  if constexpr (Index == rule_names.size()) {
    throw bad_input("it has the unknown rule " + printable(stored.at("name").dump()));
  } else {
    if (stored.at("name") != rule_names[Index]) return rule_from<Index + 1>(stored);
    std::variant_alternative_t<Index, stock_rule> rule;
    for_each_field(rule, [&]<class Field>(const char* name, Field& value) {
      if (!stored.contains(name)) return;
      if (std::same_as<Field, std::uint64_t> && !stored[name].is_number_unsigned())
        throw bad_input("its count of ULPs is no count");
      value = stored[name].get<std::conditional_t<optional_value<Field>, double, Field>>();
    });
    return rule;
  }
}

}  // namespace culprit::detail
