#pragma once

#include <culprit/adapt/onnx/detail/casts.hpp>
#include <culprit/adapt/onnx/ort.hpp>
#include <optional>
#include <vector>

namespace culprit::onnx {

/// ONNX Runtime without optimizations, with every float input, weight and node output rounded to
/// float16. It shows what a half-precision device would do to a model, on any CPU.
class ort_fp16 {
 public:
  static constexpr bool preserves_inputs = true;

  ort_fp16() = default;
  explicit ort_fp16(std::vector<std::string> custom_ops) { runtime_.custom_ops = std::move(custom_ops); }

  std::vector<value> operator()(const region<model>& r, arguments<value> inputs) {
    return runtime_.run_if_supported(rounded(r, inputs), r.graph().data_folder());
  }

  /// Runs on values of the same shapes share a session. It refers to this object.
  [[nodiscard]] std::function<std::vector<value>(arguments<value>)> compile(const region<model>& r) {
    return [this, &r, kept = std::make_shared<detail::kept_session>()](arguments<value> inputs) {
      kept->drop_unless_it_serves(cut(r, inputs), r);
      return runtime_.run_if_supported(rounded(r, inputs), r.graph().data_folder(), kept.get());
    };
  }

  /// The model that it runs.
  cut_model rounded(const region<model>& r, arguments<const value> inputs) {
    cut_model piece = cut(r, inputs);
    if (piece.outputs.empty()) return piece;
    learn_types(r, piece);
    const std::unordered_set<std::string> tables = only_looked_up(piece.proto.graph());
    const auto is_wide = [&](const std::string& name) {
      const auto type = detail::type_of(types_, name);
      return (type == dtype::float32 || type == dtype::float64) && !tables.contains(name);
    };
    detail::intercept(piece, is_wide,
                      [&](::onnx::GraphProto& graph, const std::string& source, const std::string& name) {
                        detail::add_cast(graph, source, detail::half_name(name), dtype::float16);
                        detail::add_cast(graph, detail::half_name(name), name,
                                         detail::type_of(types_, name).value_or(dtype::float32));
                      });
    return piece;
  }

 private:
  /// To round the rows that are taken from a table gives the same as to round all of it.
  static std::unordered_set<std::string> only_looked_up(const ::onnx::GraphProto& graph) {
    std::unordered_set<std::string> tables;
    for (const auto& t : graph.initializer()) tables.insert(t.name());
    std::vector<std::string> read;
    for (const auto& node : graph.node()) {
      if (node.op_type() != "Gather" || !detail::is_standard(node)) detail::append(read, node.input());
      detail::add_captures(node, read);
    }
    for (const auto& output : graph.output()) read.push_back(output.name());
    for (const std::string& name : read) tables.erase(name);
    return tables;
  }

  /// Inference loads the model, so its answers are kept for as long as the model is the same.
  void learn_types(const region<model>& r, const cut_model& piece) {
    if (!known_ || &known_->proto() != &r.graph().proto()) types_.clear();
    known_ = r.graph();
    const auto is_known = [&](const std::string& name) { return types_.contains(name); };
    const auto reads_known = [&](std::size_t n) {
      return std::ranges::all_of(r.graph().entries()[n].inputs, is_known);
    };
    if (std::ranges::all_of(r.ops(), reads_known) && std::ranges::all_of(r.outputs(), is_known)) return;
    detail::infer_types(piece.proto, r.graph().data_folder(), types_, runtime_);
  }

  ort runtime_{.optimize = false};
  std::optional<model> known_;
  detail::type_map types_;
};

}  // namespace culprit::onnx
