#include "reproducers/anonymous.hpp"

#include <numbers>
#include <random>

#include "common/text.hpp"
#include "nested/rewrite.hpp"

namespace tool {
namespace {

using culprit::buffer;
using culprit::dtype;

constexpr std::size_t longest_setting = 8;  // in elements, as the pads of an image are

/// `way` is floor, ceil, trunc or round.
double to_digits(double x, int digits, double (*way)(double)) {
  if (x == 0 || !std::isfinite(x)) return x;
  const double unit = std::pow(10, std::floor(std::log10(std::abs(x))) + 1 - digits);
  return way(x / unit) * unit;
}

/// Fusions look for these, and they tell nothing of a model.
double as_setting(double x) {
  using std::numbers::pi, std::numbers::sqrt2;
  for (const double known :
       {sqrt2, 1 / sqrt2, std::sqrt(2 / pi), 0.044715, 1 / 6.0, 1.702, pi, 255.0, 65504.0, 3.4028235e38}) {
    if (std::abs(std::abs(x) - known) < 1e-4 * known) return x;
  }
  return to_digits(x, 2, std::round);
}

class value_maker {
 public:
  explicit value_maker(std::uint32_t attempt) : style_(attempt % 4), dice_(attempt) {}

  buffer like(const buffer& real) {
    const buffer made = culprit::convert(real, dtype::float64);
    const bool is_float = culprit::is_floating(real.type());
    std::vector<double> finite, special{0};
    for (const double x : made.as<double>()) (std::isfinite(x) ? finite : special).push_back(x);
    if (finite.empty()) return real;
    const auto [least, most] = std::ranges::minmax(finite);
    // An index must stay within its table, and a divisor or a variance above zero.
    const double low = is_float ? to_digits(least, 1, std::floor) : std::min(to_digits(least, 1, std::trunc), 1.0);
    const double high = is_float ? to_digits(most, 1, std::ceil) : std::max(to_digits(most, 1, std::trunc), low);
    const double mean = std::reduce(finite.begin(), finite.end()) / static_cast<double>(finite.size());
    double squares = 0;
    for (const double x : finite) squares += (x - mean) * (x - mean);
    const double spread = to_digits(std::sqrt(squares / static_cast<double>(finite.size())), 1, std::ceil);
    std::normal_distribution<double> normal(to_digits(mean, 1, std::round), std::max(spread, 1e-30));
    std::uniform_real_distribution<double> share;
    if (low > 0 || high < 0) special.front() = low;
    special.insert(special.end(), {low, high});
    for (double& x : made.as<double>()) {
      x = style_ == 0 && is_float ? std::clamp(normal(dice_), low, high) : std::lerp(low, high, share(dice_));
      if (style_ == 2 && share(dice_) < 0.3) x = special[dice_() % special.size()];
      x = !is_float ? std::round(x) : style_ == 3 && std::abs(x) < 1e30 ? 2 * x : x;
    }
    return culprit::convert(made, real.type());
  }

  value like(const value& real) {
    if (const auto* dense = std::get_if<buffer>(&real)) return like(*dense);
    if (std::holds_alternative<std::monostate>(real)) return real;
    if (const auto* items = std::get_if<culprit::onnx::sequence>(&real)) {
      culprit::onnx::sequence out;
      for (const buffer& item : *items) out.push_back(like(item));
      return out;
    }
    auto raw = std::get<culprit::onnx::raw_tensor>(real);
    if (std::abs(raw.element_type) == ::onnx::TensorProto::STRING) throw culprit::unsupported("it holds strings");
    for (char& byte : raw.items.at(0)) byte = static_cast<char>(dice_());
    return raw;
  }

  /// Shapes, axes and single numbers such as an epsilon say what a node does, and are no weights.
  void replace(::onnx::TensorProto& t, const model& whole, bool is_setting) {
    value held = whole.read(t);
    const auto* dense = std::get_if<buffer>(&held);
    if (dense != nullptr && culprit::is_floating(dense->type()) && (dense->size() == 1 || is_setting)) {
      const buffer numbers = culprit::convert(*dense, dtype::float64);
      for (double& x : numbers.as<double>()) x = as_setting(x);
      held = culprit::convert(numbers, dense->type());
    } else if (dense == nullptr || dense->size() > (dense->type() == dtype::int64 ? longest_setting : 1)) {
      held = like(held);
    }
    ::onnx::TensorProto made;
    made.set_name(t.name());
    made.set_data_type(t.data_type());
    *made.mutable_dims() = t.dims();
    dense = std::get_if<buffer>(&held);
    dense != nullptr ? made.set_raw_data(dense->data(), dense->size_bytes())
                     : made.set_raw_data(std::get<culprit::onnx::raw_tensor>(held).items.at(0));
    t = std::move(made);
  }

 private:
  std::uint32_t style_;
  std::mt19937 dice_;
};

void check_can_be_hidden(const ::onnx::NodeProto& node) {
  static const std::set<std::string_view> domains{"", "ai.onnx", "com.microsoft"},
      data{"value_floats", "value_string", "value_strings", "sparse_value",
           "pool_int64s",  "pool_strings", "stopwords",     "pattern"};
  if (!domains.contains(node.domain()))
    throw culprit::unsupported("its op " + in_quotes(node.op_type()) +
                               " is the model's own, or has weights in its attributes");
  for (const auto& attribute : node.attribute()) {
    if (data.contains(attribute.name()) ||
        (attribute.name() == "value_ints" && std::cmp_greater(attribute.ints_size(), longest_setting)))
      throw culprit::unsupported("it has data in the attribute " + attribute.name());
  }
}

/// Gives each name a number, the same each time.
struct numbering {
  char letter;
  std::map<std::string, std::size_t> known{};

  void operator()(std::string& name) {
    name = letter + std::to_string(known.try_emplace(name, known.size()).first->second);
  }
};

void hide_symbols(::onnx::TypeProto& type, numbering& symbols) {
  type.clear_denotation();
  if (type.has_sequence_type()) hide_symbols(*type.mutable_sequence_type()->mutable_elem_type(), symbols);
  if (type.has_optional_type()) hide_symbols(*type.mutable_optional_type()->mutable_elem_type(), symbols);
  if (!type.tensor_type().has_shape()) return;
  for (auto& dim : *type.mutable_tensor_type()->mutable_shape()->mutable_dim()) {
    dim.clear_denotation();
    if (dim.has_dim_param()) symbols(*dim.mutable_dim_param());
  }
}

}  // namespace

disguise disguised(culprit::onnx::cut_model piece, const model& whole, std::uint32_t attempt) {
  ::onnx::ModelProto& proto = piece.proto;
  proto.DiscardUnknownFields();
  proto.clear_functions();
  value_maker maker(attempt);
  numbering values{'v'}, symbols{'d'};
  std::set<std::string> domains{"", "ai.onnx"}, scales;
  std::size_t nodes = 0;
  for_each_graph(*proto.mutable_graph(), [&](::onnx::GraphProto& graph) {
    if (graph.sparse_initializer_size() > 0) throw culprit::unsupported("it has sparse weights");
    graph.set_name("graph");
    graph.clear_quantization_annotation();
    for (const auto& node : graph.node()) {
      if (node.op_type() == "Resize" || node.op_type() == "Upsample")
        scales.insert(node.input().begin() + 1, node.input().end());
    }
    for (auto& t : *graph.mutable_initializer()) maker.replace(t, whole, scales.contains(t.name()));
    for (auto& node : *graph.mutable_node()) {
      check_can_be_hidden(node);
      domains.insert(node.domain());
      node.set_name('n' + std::to_string(nodes++));
      for (auto& attribute : *node.mutable_attribute()) {
        if (attribute.name() == "value_float") attribute.set_f(static_cast<float>(as_setting(attribute.f())));
        if (!attribute.has_t()) continue;
        maker.replace(*attribute.mutable_t(), whole, scales.contains(node.output(0)));
        attribute.mutable_t()->clear_name();
      }
    }
    for (auto* list : {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()}) {
      for (auto& declared : *list) {
        if (declared.has_type()) hide_symbols(*declared.mutable_type(), symbols);
      }
    }
  });
  rename_values(*proto.mutable_graph(), std::ref(values));
  auto& opsets = *proto.mutable_opset_import();
  opsets.erase(
      std::remove_if(opsets.begin(), opsets.end(), [&](const auto& each) { return !domains.contains(each.domain()); }),
      opsets.end());
  std::vector<value> inputs;
  for (const auto& feed : piece.feeds) inputs.push_back(maker.like(feed.second));
  return {model(std::move(proto)), std::move(inputs)};
}

}  // namespace tool
