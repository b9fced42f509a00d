#pragma once

#include <culprit/adapt/onnx/detail/casts.hpp>
#include <culprit/adapt/onnx/detail/half_rounding.hpp>
#include <culprit/adapt/onnx/ort.hpp>
#include <culprit/backend/backend.hpp>
#include <optional>
#include <vector>

namespace culprit::onnx {

/// ONNX Runtime without optimizations, with every float input, weight and node output rounded to
/// float16, inside bodies and functions too. It shows what a half-precision device would do to a model, on any CPU.
class ort_fp16 {
 public:
  static constexpr bool preserves_inputs = true;

  ort_fp16() = default;
  explicit ort_fp16(std::vector<std::string> custom_ops) { runtime_.custom_ops = std::move(custom_ops); }

  std::vector<value> operator()(const region<model>& r, arguments<value> inputs) {
    if (r.ops().size() > 2 * window) return run_in_windows(r, inputs);
    return runtime_.run_if_supported(rounded(r, inputs), r.graph().data_folder());
  }

  /// Runs on values of the same shapes share a session. It refers to this object.
  [[nodiscard]] std::function<std::vector<value>(arguments<value>)> compile(const region<model>& r) {
    return [this, &r, kept = std::make_shared<detail::kept_session>()](arguments<value> inputs) {
      if (r.ops().size() > 2 * window) return run_in_windows(r, inputs);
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
    for (auto& node : *piece.proto.mutable_graph()->mutable_node()) round_inside(r.graph(), node, piece.proto);
    detail::round_to_half(piece, types_, tables);
    return piece;
  }

 private:
  static constexpr std::size_t window = 1024;

  /// ONNX Runtime's time to load a model grows faster than its size. Nothing is fused here, so cuts change no result.
  std::vector<value> run_in_windows(const region<model>& r, arguments<value> inputs) {
    const graph_index& index = r.whole().index();
    const std::vector<node_id>& ops = r.ids().ops;
    std::unordered_map<value_id, std::size_t> last_use;
    for (std::size_t i = 0; i < ops.size(); ++i) {
      for (const value_id v : index.inputs(ops[i])) last_use[v] = i;
    }
    for (const value_id v : r.ids().outputs) last_use[v] = ops.size();
    std::unordered_map<value_id, value> live;
    for (std::size_t i = 0; i < inputs.size(); ++i) live.emplace(r.ids().inputs[i], inputs[i]);
    const auto run_part = [&](std::vector<node_id> members, std::vector<value_id> wanted) {
      const region<model> part(r.whole(), std::move(members), std::move(wanted));
      std::vector<value> given;
      for (const value_id v : part.ids().inputs) given.push_back(live.at(v));
      std::vector<value> results = runtime_.run_if_supported(rounded(part, lend(given)), r.graph().data_folder());
      for (std::size_t i = 0; i < results.size(); ++i) live[part.ids().outputs[i]] = std::move(results[i]);
    };
    for (std::size_t begin = 0; begin < ops.size(); begin += window) {
      const auto members = std::span(ops).subspan(begin, (std::min)(window, ops.size() - begin));
      const auto is_needed_later = [&](value_id v) { return last_use[v] >= begin + members.size(); };
      std::vector<value_id> wanted;
      for (const node_id n : members)
        std::ranges::copy_if(index.outputs(n), std::back_inserter(wanted), is_needed_later);
      run_part({members.begin(), members.end()}, std::move(wanted));
      for (const node_id n : members) {
        for (const value_id v : index.inputs(n)) {
          if (!is_needed_later(v)) live.erase(v);
        }
      }
    }
    std::vector<value> out;
    for (const value_id v : r.ids().outputs) {
      if (!live.contains(v)) run_part({}, {v});  // a constant
      out.push_back(live.at(v));
    }
    return out;
  }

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

  void round_inside(const model& whole, ::onnx::NodeProto& node, ::onnx::ModelProto& into) {
    const bool has_body =
        std::ranges::any_of(node.attribute(), [](const auto& attribute) { return attribute.has_g(); });
    if (!has_body && detail::function_of(node, whole.header()) == nullptr) return;
    std::string results;
    for (const std::string& name : node.output()) results += name + '\0';
    if (!holders_.contains(results)) {
      detail::inner_rounding inside(whole, runtime_);
      inside.round(node, types_, std::to_string(holders_.size()));
      holders_[results] = {node, std::move(inside.functions)};
    }
    node = holders_[results].first;
    for (const ::onnx::FunctionProto& function : holders_[results].second) *into.add_functions() = function;
  }

  /// Inference loads the model, so its answers are kept for as long as the model is the same.
  void learn_types(const region<model>& r, const cut_model& piece) {
    if (!known_ || &known_->proto() != &r.graph().proto()) {
      types_.clear();
      holders_.clear();
    }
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
  // The rounded form of each node that holds others, by its results, with the functions that it calls.
  std::unordered_map<std::string, std::pair<::onnx::NodeProto, std::vector<::onnx::FunctionProto>>> holders_;
};

}  // namespace culprit::onnx
