#include "precision.hpp"

#include <culprit/adapt/onnx/float64.hpp>
#include <culprit/adapt/onnx/mixed_precision.hpp>
#include <culprit/adapt/onnx/ort.hpp>
#include <culprit/backend/run.hpp>
#include <iostream>

namespace tool {

namespace rules = culprit::rules;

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

precision precision_of(const model& m, const std::string& reference, const std::string& candidate) {
  precision lowest = reference == "ort-fp16" || candidate == "ort-fp16" ? precision::half : precision::full;
  for (const model::entry& e : m.entries()) {
    if (e.initializer != nullptr && e.initializer->data_type() == ::onnx::TensorProto::FLOAT16)
      lowest = precision::half;
    // The least change can move a value to the next of its 256 steps.
    if (e.node != nullptr && (e.node->op_type().ends_with("QuantizeLinear") && e.node->op_type() != "DequantizeLinear"))
      return precision::byte;
  }
  return lowest;
}

comparator rule_for(const rule_request& rule, precision lowest) {
  const std::string name = rule.name.value_or(rule.rtol || rule.atol      ? "allclose"
                                              : lowest == precision::byte ? "nmse"
                                                                          : "scaled");
  const auto ignore_if = [&](bool misplaced, const char* flag) {
    if (misplaced) note(std::string(flag) + " is ignored: the rule " + name + " has no use for it");
  };
  const bool has_tolerances = name == "allclose" || name == "scaled";
  ignore_if(rule.rtol && !has_tolerances, "--rtol");
  ignore_if(rule.atol && name != "allclose", "--atol");
  ignore_if(rule.threshold && (has_tolerances || name == "exact"), "--threshold");
  const auto by_precision = [&](double full, double half, double byte) {
    return lowest == precision::full ? full : lowest == precision::half ? half : byte;
  };

  if (name == "scaled")
    return rules::scaled{rule.rtol || lowest == precision::full ? rule.rtol : by_precision(0, 0.05, 0.3)};
  if (name == "allclose")
    return rules::allclose{rule.rtol.value_or(by_precision(1e-3, 0.02, 0.1)),
                           rule.atol.value_or(by_precision(1e-4, 0.02, 0.1)), true};
  if (name == "exact") return rules::exact{true};
  if (name == "nmse") return rules::nmse{rule.threshold.value_or(by_precision(1e-7, 1e-4, 0.05)), true};
  if (name == "cosine") return rules::cosine{rule.threshold.value_or(0.99), true};
  if (name == "fp64")
    return rules::three_way{.tol = rule.threshold.value_or(by_precision(1e-3, 0.02, 0.1)), .equal_nan = true};
  const double ulps = rule.threshold.value_or(4);
  if (!(ulps >= 0 && ulps < 1e19)) throw culprit::bad_input("--threshold is out of range; expected a count of ULPs");
  return rules::ulp{static_cast<std::uint64_t>(ulps), true};
}

void write_fixed(const model& m, const std::vector<value>& inputs, const backend& reference, const comparator& compare,
                 const culprit::fallback_plan& plan, const std::filesystem::path& file) {
  using culprit::onnx::half_style;
  const std::vector<value> expected = culprit::run(m, inputs, reference);
  const auto passes = [&](const model& mixed) {
    const std::vector<value> actual = culprit::run(mixed, inputs, culprit::onnx::ort{.optimize = false});
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const std::string& name = m.proto().graph().output(static_cast<int>(i)).name();
      if (!m.lists_as_input(name) && !compare.accepts(expected[i], actual[i], name)) return false;
    }
    return true;
  };
  for (const half_style style : {half_style::native, half_style::storage}) {
    const model mixed = culprit::onnx::mixed_precision(m, plan, style);
    try {
      if (!passes(mixed)) continue;
    } catch (const Ort::Exception&) {
      if (style == half_style::storage) throw;
      continue;
    }
    culprit::onnx::save_model(mixed.proto(), mixed.data_folder(), file);
    std::cout << "wrote " << file.string() << ": it passes, ";
    if (mixed.entries().size() == m.entries().size()) {
      std::cout << "but is unchanged: the plan leaves no float32 value to narrow\n";
    } else {
      std::cout << "in float16 " << (style == half_style::native ? "" : "storage ") << "except for "
                << plan.ops_on(culprit::side::reference).size() << " of its "
                << culprit::indexed_graph(m).index().ops().size() << " ops\n";
    }
    return;
  }
  throw culprit::error("the mixed-precision model does not pass, so " + file.string() + " was not written");
}

}  // namespace tool
