#pragma once

#include <culprit/adapt/onnx/cut.hpp>
#include <culprit/adapt/onnx/ort.hpp>
#include <opencv2/core/utils/logger.hpp>
#include <opencv2/dnn.hpp>
#include <string>
#include <vector>

namespace culprit::detail {

inline cv::Mat to_mat(const onnx::value& held) {
  const auto* dense = std::get_if<buffer>(&held);
  if (dense == nullptr) throw unsupported("OpenCV takes only tensors of numbers");
  buffer floats = convert(*dense, dtype::float32);
  std::vector<int> extents(floats.shape().begin(), floats.shape().end());
  if (extents.empty()) extents.push_back(1);
  return cv::Mat(extents, CV_32F, floats.data()).clone();
}

inline dims without_unit_axes(const dims& shape) {
  dims out;
  for (const std::int64_t extent : shape) {
    if (extent != 1) out.push_back(extent);
  }
  return out;
}

/// OpenCV holds integers as floats and has no rank below 2. `like` says what the model means.
inline buffer from_mat(const cv::Mat& mat, const buffer* like) {
  cv::Mat floats;
  mat.convertTo(floats, CV_32F);
  dims shape = mat.empty() ? dims{0} : dims(mat.size.p, mat.size.p + mat.dims);
  if (like != nullptr &&
      (mat.empty() ? like->size() == 0 : without_unit_axes(shape) == without_unit_axes(like->shape())))
    shape = like->shape();
  buffer out(view_of(floats.ptr<float>(), shape));
  if (like == nullptr || like->type() == dtype::float32) return out;
  // A fraction where an integer belongs is a wrong answer, and must not be rounded away.
  buffer typed = convert(out, like->type());
  const bool whole_numbers = std::ranges::equal(convert(typed, dtype::float32).as<float>(), out.as<float>());
  return is_floating(like->type()) || whole_numbers ? typed : out;
}

}  // namespace culprit::detail

namespace culprit::onnx {

/// OpenCV's DNN module on the CPU. It does not keep the dtypes or ranks of values, nor give out those
/// that it folds on import, so ONNX Runtime runs each region too, for just those facts.
struct opencv {
  static constexpr bool preserves_inputs = true;

  bool fusion = true;

  std::vector<value> operator()(const region<model>& r, arguments<value> inputs) const {
    cut_model piece = cut(r, inputs, input_shapes::actual);
    // Without them, OpenCV's own shapes will have to do.
    std::vector<value> results =
        detail::plain_results(piece, r.graph()).value_or(std::vector<value>(piece.outputs.size()));

    refuse_quantized_edges(r, inputs, results);
    std::vector<std::size_t> computed;
    std::vector<std::string> names;
    for (std::size_t i = 0; i < piece.outputs.size(); ++i) {
      if (r.graph().is_foldable(piece.outputs[i]) || r.graph().lists_as_input(piece.outputs[i])) continue;
      computed.push_back(i);
      names.push_back(piece.outputs[i]);
    }
    if (piece.outputs.empty()) return results;
    detail::declare_outputs(piece, results);
    keep_inputs_in_use(piece);
    cv::dnn::Net net = import(piece, r.graph());
    if (names.empty()) return results;
    net.enableFusion(fusion);
    for (const auto& [name, held] : piece.feeds) net.setInput(detail::to_mat(held), name);
    std::vector<cv::Mat> mats;
    net.forward(mats, names);
    for (std::size_t i = 0; i < computed.size(); ++i) {
      value& result = results[computed[i]];
      result = detail::from_mat(mats.at(i), std::get_if<buffer>(&result));
    }
    return results;
  }

  [[nodiscard]] std::vector<std::string> passes() const {
    return fusion ? std::vector<std::string>{"fusion"} : std::vector<std::string>{};
  }
  [[nodiscard]] opencv without(const std::vector<std::string>& names) const { return {fusion && names.empty()}; }

 private:
  /// OpenCV takes and gives floats, and quantizes inside, so a quantized value cannot cross a cut.
  static void refuse_quantized_edges(const region<model>& r, arguments<value> inputs,
                                     const std::vector<value>& results) {
    const auto is_byte = [](const value& held) {
      const auto* dense = std::get_if<buffer>(&held);
      return dense != nullptr && (dense->type() == dtype::int8 || dense->type() == dtype::uint8);
    };
    const auto quantizes = [](const model::entry& e) {
      return e.node != nullptr && e.node->op_type() == "QuantizeLinear";
    };
    if ((std::ranges::any_of(inputs, is_byte) || std::ranges::any_of(results, is_byte)) &&
        std::ranges::any_of(r.graph().entries(), quantizes)) {
      throw unsupported("OpenCV neither takes nor gives quantized values");
    }
  }

  /// OpenCV throws on an input that no layer reads, as happens when a cut wants only its shape.
  static void keep_inputs_in_use(cut_model& piece) {
    ::onnx::GraphProto& graph = *piece.proto.mutable_graph();
    for (const auto& feed : piece.feeds) {
      const auto reads = [&](const auto& node) {
        return node.op_type() != "Shape" && std::ranges::count(node.input(), feed.first) > 0;
      };
      if (std::ranges::any_of(graph.node(), reads)) continue;
      ::onnx::NodeProto& node = *graph.add_node();
      node.set_op_type("Identity");
      node.add_input(feed.first);
      node.add_output(feed.first + "/culprit.used");
    }
  }

  static cv::dnn::Net import(cut_model& piece, const model& whole) {
    if (detail::size_with_external(piece.proto) > detail::largest_message)
      throw unsupported("OpenCV cannot load a model over 2 GB");
    detail::visit_external(piece.proto, [&](::onnx::TensorProto& t) { detail::make_internal(t, whole.data_folder()); });
    const std::string bytes = piece.proto.SerializeAsString();
    // It would print what it is about to throw.
    cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
    return cv::dnn::readNetFromONNX(bytes.data(), bytes.size());
  }
};

}  // namespace culprit::onnx
