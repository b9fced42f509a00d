#include "tolerance/precision.hpp"

#include <culprit/adapt/onnx/float64.hpp>
#include <culprit/repro/label.hpp>
#include <set>

namespace tool {

namespace rules = culprit::rules;

namespace {

precision precision_of_backends(const find_request& request) {
  const precision declared = request.precision == "int8"                                     ? precision::byte
                             : request.precision == "bfloat16"                               ? precision::bfloat
                             : request.precision == "float16" || request.precision == "tf32" ? precision::half
                                                                                             : precision::full;
  const bool rounds = kind_of(request.reference).rounds_to_half || kind_of(request.candidate).rounds_to_half;
  return std::max(declared, rounds ? precision::half : precision::full);
}

std::string name_of(const rule_request& rule, precision lowest) {
  return rule.name.value_or(rule.rtol || rule.atol ? "allclose" : lowest == precision::byte ? "nmse" : "scaled");
}

culprit::stock_rule rule_for(const rule_request& rule, precision lowest) {
  const std::string name = name_of(rule, lowest);
  const auto by_precision = [&](double full, double half, double bfloat, double byte) {
    return std::array{full, half, bfloat, byte}[static_cast<std::size_t>(lowest)];
  };
  if (name == "scaled")
    return rules::scaled{rule.rtol || lowest == precision::full ? rule.rtol : by_precision(0, 0.05, 0.15, 0.3)};
  if (name == "allclose")
    return rules::allclose{rule.rtol.value_or(by_precision(1e-3, 0.02, 0.1, 0.1)),
                           rule.atol.value_or(by_precision(1e-4, 0.02, 0.1, 0.1)), true};
  if (name == "exact") return rules::exact{true};
  if (name == "nmse")
    return rules::nmse{rule.threshold.value_or(by_precision(1e-7, 1e-4, 2e-3, 0.05)), true, !rule.name};
  if (name == "cosine") return rules::cosine{rule.threshold.value_or(0.99), true};
  if (name == "fp64")
    return rules::three_way{.tol = rule.threshold.value_or(by_precision(1e-3, 0.02, 0.1, 0.1)), .equal_nan = true};
  const double ulps = rule.threshold.value_or(4);
  if (!(ulps >= 0 && ulps < 1e19)) throw culprit::bad_input("--threshold is out of range; expected a count of ULPs");
  return rules::ulp{static_cast<std::uint64_t>(ulps), true};
}

}  // namespace

comparator with_truth(const comparator& plain, const model& m, const std::vector<value>& inputs) {
  if (!std::holds_alternative<rules::three_way>(plain.stock())) return plain;
  const auto rule = std::get<rules::three_way>(plain.stock());
  std::shared_ptr<culprit::onnx::float64_run> truth;
  try {
    truth = std::make_shared<culprit::onnx::float64_run>(culprit::onnx::run_in_float64(m, inputs));
  } catch (const std::exception& failure) {
    note(std::string("ONNX Runtime cannot run this model in float64, so only the tolerance applies: ") +
         failure.what());
    return rule;
  }
  std::string narrow;
  for (const std::string& op : truth->narrow_ops) narrow.append(narrow.empty() ? "" : ", ").append(op);
  if (!narrow.empty())
    note("ONNX Runtime cannot run these ops in float64, so they keep their own precision in the truth: " + narrow);
  return [truth, rule](const value& expected, const value& actual, const std::string& name) {
    return culprit::compare(expected, actual, truth->values.at(name), rule);
  };
}

value_rules::value_rules(const model& m, const find_request& request, std::map<std::string, precision> narrowed)
    : model_(m),
      asked_(request.rule),
      of_backends_(precision_of_backends(request)),
      narrowed_(std::move(narrowed)),
      values_(precisions_in(m)) {
  for (const auto& output : narrowed_) of_second_ = std::max(of_second_, output.second);
  const std::string name = name_of(asked_, of_outputs());
  const auto ignore_if = [&](bool misplaced, const char* flag) {
    if (misplaced) note(std::string(flag) + " is ignored: the rule " + name + " has no use for it");
  };
  const bool has_tolerances = name == "allclose" || name == "scaled";
  ignore_if(asked_.rtol && !has_tolerances, "--rtol");
  ignore_if(asked_.atol && name != "allclose", "--atol");
  ignore_if(asked_.threshold && (has_tolerances || name == "exact"), "--threshold");
}

value_precision value_rules::precision_of(const std::string& name) const {
  const auto known = values_.find(name);
  value_precision out = known == values_.end() ? value_precision() : known->second;
  out.lowest = std::max(out.lowest, of_backends_);
  if (narrowed_.contains(name)) out.lowest = std::max(out.lowest, narrowed_.at(name));

  return out;
}

double value_rules::steps_allowed(const std::string& name) const {
  const int quantizers = precision_of(name).quantizers;
  const bool is_default = !asked_.name && !asked_.rtol && !asked_.atol && !asked_.threshold;
  // Each quantizer on the way may tip it one step further.
  return is_default && of_backends_ == precision::full && narrowed_.empty() && quantizers > 0
             ? std::min(quantizers, 16) + 0.5
             : 0;
}

bool value_rules::is_output(const std::string& name) const {
  return std::ranges::any_of(model_.proto().graph().output(),
                             [&](const auto& output) { return output.name() == name; });
}

culprit::stock_rule value_rules::rule_of(const std::string& name, precision lowest) const {
  lowest = std::max(lowest, of_backends_);
  // A tight rule says how good the outputs must be, and not that a layer's rounding is a fault.
  if (is_quantized_pair() && !is_output(name)) return rule_for({}, lowest);
  const double allowed = lowest == precision::byte ? precision_of(name).step * steps_allowed(name) : 0;
  if (allowed > 0 && std::isfinite(allowed)) return rules::allclose{0, allowed, true};
  return rule_for(asked_, lowest);
}

std::vector<precision> value_rules::own_precisions(const culprit::indexed_graph<model>& whole) const {
  std::vector<precision> out(whole.index().node_count());
  for (const culprit::node_id n : whole.index().ops()) {
    if (!whole.index().outputs(n).empty())
      out[to_index(n)] = precision_of(whole.handle(whole.index().outputs(n).front())).own;
  }
  return out;
}

precision value_rules::of_outputs() const {
  precision finest = precision::byte;
  for (const auto& output : model_.proto().graph().output())
    finest = std::min(finest, precision_of(output.name()).lowest);
  return finest;
}

culprit::comparison value_rules::judge(const value& expected, const value& actual, const std::string& name,
                                       precision lowest) const {
  culprit::stock_rule rule = rule_of(name, lowest);
  // Here a float64 value is one that the model declares.
  const auto* dense = std::get_if<culprit::buffer>(&expected);
  if (auto* scaled = std::get_if<rules::scaled>(&rule); scaled != nullptr && !scaled->rtol && dense != nullptr)
    scaled->rtol = rules::scaled::usual(dense->type());
  culprit::comparison figures = comparator(rule, {}).measure(expected, actual, name);
  if (lowest == precision::byte && !culprit::is_floating(figures.expected.type) && precision_of(name).is_quantized &&
      figures.problem.empty() && is_output(name)) {
    figures.passed = figures.passed || figures.max_abs_error < steps_allowed(name);
    figures.limit.atol = steps_allowed(name);
  }
  return figures;
}

culprit::comparator<batch> value_rules::for_search(const sample_set& inputs, std::optional<precision> lowest) const {
  std::vector<comparator> refereed;
  for (std::size_t i = 0; asked_.name == "fp64" && i < inputs.size(); ++i)
    refereed.push_back(with_truth({rule_for(asked_, of_outputs()), {}}, model_, inputs.at(i)));
  const auto judge_samples = [this, lowest, refereed, names = inputs.names](const batch& expected, const batch& actual,
                                                                            const std::string& name) {
    culprit::comparison worst;
    for (std::size_t i = 0; i < names.size(); ++i) {
      const value &e = expected.each.at(i), &a = actual.each.at(i);
      culprit::comparison figures = refereed.empty() ? judge(e, a, name, lowest.value_or(precision_of(name).lowest))
                                                     : refereed[i].measure(e, a, name);
      if (i > 0 && !is_worse(figures, worst)) continue;
      worst = std::move(figures);
      if (names.size() > 1) worst.path.insert(0, names[i]);
    }
    return worst;
  };
  return {judge_samples, rule_for(asked_, of_outputs())};
}

std::string value_rules::text() const {
  std::set<std::string> texts;
  for (const auto& output : model_.proto().graph().output())
    texts.insert(culprit::to_string(rule_of(output.name(), precision_of(output.name()).lowest)));
  std::string out;
  for (const std::string& one : texts) out += (out.empty() ? "" : " and ") + one;
  return out;
}

}  // namespace tool
