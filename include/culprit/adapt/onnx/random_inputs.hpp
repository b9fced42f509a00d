#pragma once

#include <cctype>
#include <culprit/adapt/onnx/inputs.hpp>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

namespace culprit::detail {

inline bool has_any(std::string name, std::initializer_list<std::string_view> words) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  return std::ranges::any_of(words, [&](std::string_view word) { return name.find(word) != std::string::npos; });
}

/// Chooses extents for symbolic dimensions. A symbol has one extent in all inputs.
class shape_chooser {
 public:
  shape_chooser(const onnx::model& m, const std::map<std::string, dims>& given) : given_(given) {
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
      const std::int64_t guessed = guess(dim.dim_param(), out.size(), declared.size());
      out.push_back(is_fixed(dim)             ? dim.dim_value()
                    : dim.dim_param().empty() ? guessed
                                              : extents_.try_emplace(dim.dim_param(), guessed).first->second);
    }
    return out;
  }

  [[nodiscard]] std::int64_t sequence_length() const { return sequence_length_; }

 private:
  void bind(const std::string& symbol, std::int64_t extent) {
    extents_.try_emplace(symbol, extent);
    if (has_any(symbol, {"seq"}) && !has_any(symbol, {"past"})) sequence_length_ = extent;
  }

  [[nodiscard]] std::int64_t guess(const std::string& symbol, std::size_t axis, int rank) const {
    // A decoder starts with an empty cache, so "past + new" is just the new tokens.
    if (has_any(symbol, {"past"})) return has_any(symbol, {"+"}) ? sequence_length_ : 0;
    if (has_any(symbol, {"batch"})) return 1;
    if (has_any(symbol, {"seq", "token"})) return sequence_length_;
    if (has_any(symbol, {"channel"})) return 3;
    if (has_any(symbol, {"height", "width"})) return 224;
    if (axis == 0 && rank > 1) return 1;
    if (rank == 4) return axis == 1 ? 3 : 224;
    return sequence_length_;
  }

  const std::map<std::string, dims>& given_;
  std::map<std::string, std::int64_t> extents_;
  std::int64_t sequence_length_ = 32;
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
    smallest = smallest == 0 ? rows : std::min(smallest, rows);
  }
  return smallest;
}

inline buffer random_input(const onnx::model& m, const std::string& name, dtype type, const dims& shape,
                           std::int64_t sequence_length, std::mt19937_64& random) {
  const buffer out(dtype::float64, shape);
  const std::span<double> items = out.as<double>();
  const auto below = [&](std::int64_t bound) {
    std::ranges::generate(items, [&] { return static_cast<double>(random() % static_cast<std::uint64_t>(bound)); });
  };
  const std::int64_t rows = is_floating(type) ? 0 : table_size(m, name);
  if (has_any(name, {"mask"})) {
    std::ranges::fill(items, 1);
  } else if (is_floating(type)) {
    std::ranges::generate(items, [&, normal = std::normal_distribution<double>()]() mutable { return normal(random); });
  } else if (has_any(name, {"position"}) && !shape.empty()) {
    std::ranges::generate(
        items, [&, next = std::int64_t{0}]() mutable { return static_cast<double>(next++ % shape[shape.size() - 1]); });
  } else if (has_any(name, {"type", "segment", "use_cache"})) {
    std::ranges::fill(items, 0);
  } else if (rows > 0 || size_of(type) == 1) {
    below(rows > 0 ? rows : type == dtype::boolean ? 2 : type == dtype::int8 ? 128 : 256);
  } else if (has_any(name, {"ids", "token"})) {
    below(2);  // the table is out of sight, but it has these rows
  } else {
    std::ranges::fill(items, has_any(name, {"len"}) ? static_cast<double>(sequence_length) : 1);
  }
  return convert(out, type);
}

}  // namespace culprit::detail

namespace culprit::onnx {

/// Seeded inputs that a model accepts: normal floats, token ids within their table, masks of ones.
/// `shapes` is by input name, or by symbolic dimension. A note says which shapes were chosen.
inline input_set random_inputs(const model& m, const std::map<std::string, dims>& shapes = {}, std::uint64_t seed = 0) {
  constexpr std::int64_t most_elements = std::int64_t{1} << 30;
  detail::shape_chooser chooser(m, shapes);
  std::mt19937_64 random(seed);
  input_set out;
  std::string note = "made inputs with seed " + std::to_string(seed) + ':';
  for (const auto* input : m.inputs()) {
    const std::string what = "cannot make input " + detail::quote(input->name());
    const std::optional<dtype> type = detail::dtype_from_onnx(input->type().tensor_type().elem_type());
    if (!type) throw bad_input(what + "; expected a tensor of numbers, or a file that holds it");
    if (!input->type().tensor_type().has_shape() && !shapes.contains(input->name()))
      throw bad_input(what + ", whose rank is not declared; expected a shape for it");
    const dims shape = chooser.choose(*input);
    if (detail::checked_bytes(dtype::uint8, shape) > most_elements)
      throw bad_input(what + " of shape " + to_string(shape) + "; expected at most 2^30 elements");
    out.values.emplace_back(detail::random_input(m, input->name(), *type, shape, chooser.sequence_length(), random));
    note += (out.values.size() > 1 ? ", " : " ") + detail::printable(input->name()) + ' ' +
            std::string(to_string(*type)) + to_string(shape);
  }
  if (!out.values.empty()) out.notes.push_back(note);
  return out;
}

}  // namespace culprit::onnx
