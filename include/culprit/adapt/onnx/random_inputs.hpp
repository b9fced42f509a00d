#pragma once

#include <cctype>
#include <culprit/adapt/onnx/inputs.hpp>
#include <map>
#include <random>
#include <set>
#include <string>

namespace culprit::onnx {

/// What kind of inputs to make. The default is the plainest.
struct input_style {
  std::int64_t batch = 1, sequence = 32, past = 0, side = 224;
  bool unnamed_are_batch = false;                    ///< an axis without a name is the batch, unless it is the last
  bool is_padded = false;                            ///< the last row of a mask ends in zeros
  std::uint64_t flags = 0;                           ///< a bit for each input that chooses a branch, in order
  std::optional<std::pair<double, double>> range{};  ///< of uniform floats, in place of normal ones
};

}  // namespace culprit::onnx

namespace culprit::detail {

inline bool has_any(std::string name, std::initializer_list<std::string_view> words) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  return std::ranges::any_of(words, [&](std::string_view word) { return name.find(word) != std::string::npos; });
}

/// Chooses extents for symbolic dimensions. A symbol has one extent in all inputs.
class shape_chooser {
 public:
  shape_chooser(const onnx::model& m, const std::map<std::string, dims>& given, const onnx::input_style& wanted)
      : style(wanted), given_(given) {
    std::set<std::string> symbols;
    for (const auto* input : m.inputs()) {
      const auto& declared = input->type().tensor_type().shape().dim();
      const auto shape = given.find(input->name());
      if (shape != given.end()) check_shape(*input, shape->second);
      for (int axis = 0; axis < declared.size(); ++axis) {
        const std::string& symbol = declared[axis].dim_param();
        symbols.insert(symbol);
        if (shape != given.end() && !symbol.empty()) bind(symbol, shape->second[static_cast<std::size_t>(axis)]);
      }
    }
    for (const auto& [name, shape] : given) {
      if (m.lists_as_input(name)) continue;
      if (!symbols.contains(name) || shape.size() != 1) {
        throw bad_input("a shape is given for " + quote(name) +
                        "; expected the name of an input, or a symbolic dimension and one extent");
      }
      bind(name, shape[0]);
    }
  }

  dims choose(const ::onnx::ValueInfoProto& input) {
    if (const auto shape = given_.find(input.name()); shape != given_.end()) return shape->second;
    const auto& declared = input.type().tensor_type().shape().dim();
    dims out;
    for (const auto& dim : declared) {
      // A recurrent state has its layers first.
      const bool follows_layers = out.size() == 1 && declared.size() == 3 && is_fixed(declared[0]) && out[0] > 1;
      const bool is_unnamed = dim.dim_param().empty() || dim.dim_param() == "?";
      const std::int64_t guessed =
          is_unnamed && follows_layers ? style.batch : guess(dim.dim_param(), out.size(), declared.size());
      out.push_back(is_fixed(dim) ? dim.dim_value()
                    : is_unnamed  ? guessed
                                  : extents_.try_emplace(dim.dim_param(), guessed).first->second);
    }
    return out;
  }

  onnx::input_style style;  // with the sizes that were given

 private:
  void bind(const std::string& symbol, std::int64_t extent) {
    extents_.try_emplace(symbol, extent);
    if (has_any(symbol, {"+", "total"})) return;
    if (has_any(symbol, {"seq", "past"})) (has_any(symbol, {"past"}) ? style.past : style.sequence) = extent;
    if (has_any(symbol, {"batch"})) style.batch = extent;
  }

  [[nodiscard]] std::int64_t guess(const std::string& symbol, std::size_t axis, int rank) const {
    if (has_any(symbol, {"total"}) || (has_any(symbol, {"past"}) && has_any(symbol, {"+"})))
      return style.past + style.sequence;
    if (has_any(symbol, {"past"})) return style.past;
    if (has_any(symbol, {"batch"})) return style.batch;
    if (has_any(symbol, {"seq", "token"})) return style.sequence;
    if (has_any(symbol, {"channel"})) return 3;
    if (has_any(symbol, {"height", "width"})) return style.side;
    if (rank > 1 && (axis == 0 || (style.unnamed_are_batch && static_cast<int>(axis) + 1 < rank))) return style.batch;
    if (rank == 4) return axis == 1 ? 3 : style.side;
    return rank == 1 && style.unnamed_are_batch ? style.batch : style.sequence;
  }

  const std::map<std::string, dims>& given_;
  std::map<std::string, std::int64_t> extents_;
};

/// The rows of the smallest table in which a value is looked up, or 0.
inline std::int64_t table_size(const onnx::model& m, const std::string& name) {
  const std::set<std::string_view> keeps_values{"Cast",  "Expand",  "Flatten",   "Identity", "Reshape",
                                                "Slice", "Squeeze", "Transpose", "Unsqueeze"};
  std::set<std::string> indices{name};
  std::map<std::string, dims> tables;
  std::int64_t smallest = 0;
  for (const onnx::model::entry& e : m.entries()) {
    if (e.initializer != nullptr)
      tables[e.outputs.front()] = {e.initializer->dims().begin(), e.initializer->dims().end()};
    if (e.node == nullptr || e.inputs.empty() || e.outputs.empty()) continue;
    const std::string& op = e.node->op_type();
    const auto table = tables.find(e.inputs.front());
    if (keeps_values.contains(op) && indices.contains(e.inputs.front())) indices.insert(e.outputs.front());
    if (table == tables.end() || table->second.empty()) continue;
    if (op == "Identity" || op == "Cast" || op == "DequantizeLinear") tables[e.outputs.front()] = table->second;
    if (!op.starts_with("Gather") || e.inputs.size() < 2 || !indices.contains(e.inputs[1])) continue;
    const auto rank = static_cast<std::int64_t>(table->second.size());
    std::int64_t axis = 0;
    for (const auto& attribute : e.node->attribute()) {
      if (attribute.name() == "axis") axis = (attribute.i() % rank + rank) % rank;
    }
    const std::int64_t rows = table->second[static_cast<std::size_t>(axis)];
    smallest = smallest == 0 ? rows : (std::min)(smallest, rows);
  }
  return smallest;
}

/// If an input chooses a branch, the value that means yes: 1, or the number that the model compares it with.
inline std::optional<double> flag_value(const onnx::model& m, const std::string& name, dtype type, const dims& shape) {
  if (element_count(shape) != 1 || is_floating(type)) return std::nullopt;
  std::set<std::string> flags{name};
  for (const onnx::model::entry& e : m.entries()) {
    if (e.node == nullptr ||
        std::ranges::none_of(e.inputs, [&](const std::string& read) { return flags.contains(read); }))
      continue;
    const std::string& op = e.node->op_type();
    if (op == "If" && flags.contains(e.inputs.front())) return 1;
    if (op == "Cast" || op == "Identity" || op == "Squeeze" || op == "Reshape") flags.insert(e.outputs.front());
    for (std::size_t i = 0; op == "Equal" && i < m.entries().size(); ++i) {
      const ::onnx::TensorProto* held = m.entries()[i].tensor();
      if (held == nullptr || is_external(*held) || std::ranges::count(e.inputs, m.entries()[i].outputs.front()) == 0)
        continue;
      const onnx::value constant = from_proto(*held);
      if (const auto* number = std::get_if<buffer>(&constant); number != nullptr && number->size() == 1)
        return load_number(number->data(), number->type()).real;
    }
  }
  return type == dtype::boolean || has_any(name, {"use_", "flag"}) ? std::optional(1.0) : std::nullopt;
}

/// Takes a bit from the style's flags if the input is one.
inline buffer random_input(const onnx::model& m, const std::string& name, dtype type, const dims& shape,
                           onnx::input_style& style, std::mt19937_64& random) {
  const buffer out(dtype::float64, shape);
  const std::span<double> items = out.as<double>();
  const std::int64_t row = shape.empty() ? 1 : shape[shape.size() - 1];
  const std::span<double> padding =
      items.last(style.is_padded && !items.empty() ? static_cast<std::size_t>((row + 1) / 3) : 0);
  const auto below = [&](std::int64_t bound) {
    std::ranges::generate(items, [&] { return static_cast<double>(random() % static_cast<std::uint64_t>(bound)); });
  };
  const std::int64_t rows = is_floating(type) ? 0 : table_size(m, name);
  if (const std::optional<double> yes = rows > 0 ? std::nullopt : flag_value(m, name, type, shape)) {
    items[0] = (std::exchange(style.flags, style.flags >> 1U) & 1U) != 0 ? *yes : *yes == 0 ? 1 : std::trunc(*yes / 2);
  } else if (has_any(name, {"mask"})) {
    std::ranges::fill(items, 1);
    std::ranges::fill(padding, 0);
  } else if (is_floating(type) && style.range) {
    std::ranges::generate(
        items, [&, uniform = std::uniform_real_distribution(style.range->first, style.range->second)]() mutable {
          return uniform(random);
        });
  } else if (is_floating(type)) {
    std::ranges::generate(items, [&, normal = std::normal_distribution<double>()]() mutable { return normal(random); });
  } else if (has_any(name, {"position"}) && !shape.empty()) {
    const bool has_cache =
        std::ranges::any_of(m.inputs(), [](const auto* input) { return has_any(declared_shape(*input), {"past"}); });
    std::ranges::generate(items, [&, next = std::int64_t{0}]() mutable {
      return static_cast<double>((has_cache ? style.past : 0) + next++ % row);
    });
  } else if (has_any(name, {"type", "segment"})) {
    std::ranges::fill(items, 0);
    std::ranges::fill(padding, rows > 1 ? 1 : 0);
  } else if (rows > 0 || size_of(type) == 1) {
    below(rows > 0 ? rows : type == dtype::boolean ? 2 : type == dtype::int8 ? 128 : 256);
  } else if (has_any(name, {"ids", "token"})) {
    below(2);  // the table is out of sight, but it has these rows
  } else if (has_any(name, {"len"})) {
    std::ranges::fill(items, static_cast<double>(style.sequence));
    const std::int64_t unpadded = style.sequence - style.sequence / 3;
    std::ranges::fill(padding, static_cast<double>(unpadded));
  } else {
    std::ranges::fill(items, 1);
  }
  return convert(out, type);
}

}  // namespace culprit::detail

namespace culprit::onnx {

/// Seeded inputs that a model accepts: normal floats, token ids within their table, masks of ones.
/// `shapes` is by input name, or by symbolic dimension. A note says which shapes were chosen.
inline input_set random_inputs(const model& m, const std::map<std::string, dims>& shapes = {}, std::uint64_t seed = 0,
                               const input_style& style = {}) {
  constexpr std::int64_t most_elements = std::int64_t{1} << 30;
  detail::shape_chooser chooser(m, shapes, style);
  std::mt19937_64 random(seed);
  input_set out;
  std::string note = "made inputs with seed " + std::to_string(seed) + ':';
  for (const auto* input : m.inputs()) {
    const std::string what = "cannot make input " + detail::quote(input->name());
    const std::optional<dtype> type = onnx::to_dtype(input->type().tensor_type().elem_type());
    if (!type) throw bad_input(what + "; expected a tensor of numbers, or a file that holds it");
    if (!input->type().tensor_type().has_shape() && !shapes.contains(input->name()))
      throw bad_input(what + ", whose rank is not declared; expected a shape for it");
    const dims shape = chooser.choose(*input);
    if (detail::checked_bytes(dtype::uint8, shape) > most_elements)
      throw bad_input(what + " of shape " + to_string(shape) + "; expected at most 2^30 elements");
    out.values.emplace_back(detail::random_input(m, input->name(), *type, shape, chooser.style, random));
    note += (out.values.size() > 1 ? ", " : " ") + printable(input->name()) + ' ' + std::string(to_string(*type)) +
            to_string(shape);
  }
  if (!out.values.empty()) out.notes.push_back(note);
  return out;
}

}  // namespace culprit::onnx
