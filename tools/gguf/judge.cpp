#include "judge.hpp"

namespace gguf_tool {
namespace {

/// A larger error of the CPU's would excuse garbage.
constexpr double most_noise = 0.01;
/// Three times the distance.
constexpr double noise_margin = 9;

double bits_in(ggml_type type) {
  if (ggml_is_quantized(type))
    return 8.0 * static_cast<double>(ggml_type_size(type)) / static_cast<double>(ggml_blck_size(type));
  return type == GGML_TYPE_BF16 ? 8 : type == GGML_TYPE_F16 ? 11 : 24;
}

}  // namespace

culprit::comparison within(double most, const value& expected, const value& actual) {
  return culprit::compare(culprit::view_of(expected), culprit::view_of(actual), culprit::rules::nmse{most, true, true});
}

double noise_of(const value& expected, const value& actual) {
  const double plain = within(0, expected, actual).nmse;
  const double of_signal = within(plain * 1.01, expected, actual).signal_error;
  return std::max(plain, of_signal * of_signal);
}

bool is_product(node t) {
  constexpr std::array products{GGML_OP_MUL_MAT, GGML_OP_MUL_MAT_ID, GGML_OP_OUT_PROD, GGML_OP_FLASH_ATTN_EXT,
                                GGML_OP_CONV_2D};
  return std::ranges::count(products, t->op) > 0;
}

double own_limit(node t, const walk& operands, double threshold) {
  if (is_product(t)) return threshold;
  // The CPU's own table for GELU is in float16, and a narrow result may be a step off.
  double limit = std::max({1e-6, threshold / 500, 4 * std::exp2(-2 * bits_in(t->type))});
  if (t->op == GGML_OP_ROPE) {
    // An angle in float32 is a few roundings off, and grows with the position.
    const value positions = operands.read(t->src[1]);
    for (const std::int32_t at :
         std::span(reinterpret_cast<const std::int32_t*>(positions.bytes().data()), positions.bytes().size() / 4))
      limit = std::max(limit, std::pow(at * 0x1p-21, 2));
  }
  return limit;
}

double rounding_allowance(node t, const walk& operands, const value& plain) {
  return cpu_rounds(t) ? noise_margin * std::min(noise_of(operands.compute(t, true), plain), most_noise) : 0;
}

culprit::comparison within_own(double limit, double threshold, const value& expected, const value& actual) {
  culprit::comparison figures = within(std::max(limit, threshold), expected, actual);
  if (!figures.passed || figures.nmse <= limit) return figures;
  return culprit::compare(culprit::view_of(expected), culprit::view_of(actual), culprit::rules::nmse{limit, true});
}

double rounding_book::limit_for(const std::string& name) const {
  return threshold_ + (noise_.contains(name) ? noise_margin * noise_.at(name) : 0);
}

void rounding_book::measure(const saved_graph& saved) {
  if (std::exchange(measured_, saved.folder) == saved.folder || std::ranges::none_of(saved.ops, cpu_rounds)) return;
  walk plain(saved), exact(saved);
  for (std::size_t i = 0; i < saved.ops.size() && !tool::is_interrupted(); ++i) {
    const node t = saved.ops[i];
    plain.step(i);
    exact.step(i, true);
    if (culprit::ggml::is_view(t) && !plain.is_needed_from(t, i)) continue;
    double& known = noise_[t->name];
    known = std::max(known, std::min(noise_of(exact.read(t), plain.read(t)), most_noise));
  }
}

culprit::comparison rounding_book::judge(const saved_graph& saved, const value& expected, const value& actual,
                                         const std::string& name) {
  culprit::comparison figures = within(limit_for(name), expected, actual);
  if (figures.passed || figures.nmse > threshold_ + noise_margin * most_noise || figures.nonfinite_mismatches > 0)
    return figures;
  measure(saved);
  return within(limit_for(name), expected, actual);
}

}  // namespace gguf_tool
