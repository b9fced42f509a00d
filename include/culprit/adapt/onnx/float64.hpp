#pragma once

#include <culprit/adapt/onnx/detail/casts.hpp>
#include <culprit/adapt/onnx/ort.hpp>
#include <culprit/backend/backend.hpp>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

namespace culprit::detail {

inline bool is_narrow_float(std::optional<dtype> type) {
  return type == dtype::float32 || type == dtype::float16 || type == dtype::bfloat16;
}

inline onnx::value with_float_type(const onnx::value& held, dtype type) {
  const auto* dense = std::get_if<buffer>(&held);
  if (dense == nullptr || dense->type() == type || !(is_narrow_float(dense->type()) || dense->type() == dtype::float64))
    return held;
  return convert(*dense, type);
}

/// One op with its float constants, and the floats that it casts to, promoted.
inline void promote(onnx::cut_model& piece, const type_map& types, const std::vector<std::string>& constants) {
  ::onnx::GraphProto& graph = *piece.proto.mutable_graph();
  graph.clear_value_info();
  for (auto& output : *graph.mutable_output()) output.clear_type();
  for (auto& node : *graph.mutable_node()) {
    for (auto& attribute : *node.mutable_attribute()) {
      if (node.op_type() == "Cast" && attribute.name() == "to" &&
          is_narrow_float(onnx::to_dtype(static_cast<int>(attribute.i())))) {
        attribute.set_i(onnx::to_element_type(dtype::float64));
      }
    }
  }
  const auto is_narrow_constant = [&](const std::string& name) {
    return is_narrow_float(type_of(types, name)) && std::ranges::count(constants, name) > 0;
  };
  intercept(piece, is_narrow_constant,
            [](::onnx::GraphProto& into, const std::string& source, const std::string& name) {
              add_cast(into, source, name, dtype::float64);
            });
}

}  // namespace culprit::detail

namespace culprit::onnx {

/// Every value of a model that is run in float64: the truth for the three-way rule.
struct float64_run {
  std::unordered_map<std::string, value> values;
  std::set<std::string> narrow_ops;  ///< the op types that ONNX Runtime could run only in their own precision
};

/// Runs op by op, so that one op without a float64 kernel does not cost the rest their precision.
inline float64_run run_in_float64(const model& m, const std::vector<value>& inputs) {
  const indexed_graph<model> whole(m);
  const graph_index& index = whole.index();
  detail::check_input_count(index, inputs.size());
  const ort plain{.optimize = false};
  detail::type_map types;
  detail::infer_types(m.proto(), m.data_folder(), types);

  float64_run out;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    out.values[m.inputs()[i]->name()] = detail::with_float_type(inputs[i], dtype::float64);
  for (const node_id n : index.ops()) {
    const region<model> r(whole, detail::cut(index, {n}, detail::observable(index, {&n, 1})));
    const auto cut_with = [&](bool wide) {
      std::vector<value> given;
      for (const std::string& name : r.inputs()) {
        given.push_back(detail::with_float_type(
            out.values.at(name), wide ? dtype::float64 : detail::type_of(types, name).value_or(dtype::float32)));
      }
      return cut(r, arguments<const value>(detail::addresses(given)), input_shapes::actual);
    };
    std::vector<value> results;
    try {
      cut_model piece = cut_with(true);
      std::vector<std::string> constants;
      for (const std::size_t constant : r.constants()) detail::append(constants, m.entries()[constant].outputs);
      detail::promote(piece, types, constants);
      results = plain.run(piece, m.data_folder());
    } catch (const Ort::Exception&) {
      out.narrow_ops.emplace(index.op(n));
      results = plain.run(cut_with(false), m.data_folder());
    }
    for (std::size_t i = 0; i < results.size(); ++i)
      out.values[r.outputs()[i]] = detail::with_float_type(results[i], dtype::float64);
  }
  return out;
}

}  // namespace culprit::onnx
