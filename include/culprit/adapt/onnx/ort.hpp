#pragma once

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <culprit/adapt/onnx/cut.hpp>
#include <culprit/adapt/onnx/detail/ort_values.hpp>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace culprit::detail {

/// ONNX Runtime allows one environment a process, so this is not state of our own.
inline Ort::Env& ort_environment() {
  static Ort::Env environment(ORT_LOGGING_LEVEL_FATAL, "culprit");
  return environment;
}

inline Ort::Session open_ort(const ::onnx::ModelProto& proto, const std::filesystem::path& data_folder,
                             Ort::SessionOptions& settings) {
  if (!data_folder.empty())
    settings.AddConfigEntry("session.model_external_initializers_file_folder_path", data_folder.c_str());
  // A result would keep its whole arena alive, and idle threads would slow the comparison.
  settings.DisableCpuMemArena();
  settings.AddConfigEntry("session.intra_op.allow_spinning", "0");
  const std::string bytes = proto.SerializeAsString();
  return {ort_environment(), bytes.data(), bytes.size(), settings};
}

/// Optimizes a one-node model, and listens to which graph transformers are tried on it.
inline std::vector<std::string> ort_transformers() {
  ::onnx::ModelProto proto;
  proto.set_ir_version(7);
  proto.add_opset_import()->set_version(13);
  ::onnx::GraphProto& graph = *proto.mutable_graph();
  *graph.add_input() = describe("x", buffer(dtype::float32, {1}));
  graph.add_output()->set_name("y");
  ::onnx::NodeProto& node = *graph.add_node();
  node.set_op_type("Relu");
  node.add_input("x");
  node.add_output("y");

  std::vector<std::string> names;
  const OrtLoggingFunction listen = [](void* heard, OrtLoggingLevel, const char*, const char*, const char*,
                                       const char* message) {
    constexpr std::string_view prefix = "GraphTransformer ";
    const std::string_view line = message;
    if (!line.starts_with(prefix)) return;
    const std::string name(line.substr(prefix.size(), line.find(" modified") - prefix.size()));
    auto& list = *static_cast<std::vector<std::string>*>(heard);
    if (std::find(list.begin(), list.end(), name) == list.end()) list.push_back(name);
  };
  Ort::SessionOptions settings;
  settings.SetLogSeverityLevel(ORT_LOGGING_LEVEL_INFO);
  Ort::ThrowOnError(Ort::GetApi().SetUserLoggingFunction(settings, listen, &names));
  open_ort(proto, {}, settings);
  return names;
}

/// The session of a region's latest cut. Other values change a cut only in its inputs and in what it has folded.
class kept_session {
 public:
  void drop_unless_it_serves(const onnx::cut_model& piece, const region<onnx::model>& r) {
    std::string key;
    for (const auto& input : piece.proto.graph().input()) key += input.SerializeAsString();
    const std::unordered_set<std::string_view> entering(r.inputs().begin(), r.inputs().end());
    for (const auto& t : piece.proto.graph().initializer())
      key += entering.contains(t.name()) ? t.SerializeAsString() : "";
    // A random op must start its stream anew, as it does in any other cut.
    const auto draws = [&](const ::onnx::NodeProto& node) { return holds_random(node, piece.proto); };
    if (std::exchange(key_, key) != key || std::ranges::any_of(piece.proto.graph().node(), draws)) session.reset();
  }

  std::optional<Ort::Session> session;

 private:
  std::string key_;
};

}  // namespace culprit::detail

namespace culprit::onnx {

/// ONNX Runtime on the CPU.
struct ort {
  static constexpr bool preserves_inputs = true;

  bool optimize = true;                   ///< all of its graph optimizations, or none
  std::vector<std::string> disabled{};    ///< except these
  std::vector<std::string> custom_ops{};  ///< shared libraries that register ops of your own

  std::vector<value> operator()(const region<model>& r, arguments<value> inputs) const {
    return run_if_supported(cut(r, inputs), r.graph().data_folder());
  }

  /// Runs on values of the same shapes share a session.
  [[nodiscard]] std::function<std::vector<value>(arguments<value>)> compile(const region<model>& r) const {
    return [self = *this, &r, kept = std::make_shared<detail::kept_session>()](arguments<value> inputs) {
      const cut_model piece = cut(r, inputs);
      kept->drop_unless_it_serves(piece, r);
      return self.run_if_supported(piece, r.graph().data_folder(), kept.get());
    };
  }

  /// As `run`, but an op without a kernel throws `unsupported`. One that an optimizer brought in is an error still.
  [[nodiscard]] std::vector<value> run_if_supported(const cut_model& piece, const std::filesystem::path& data_folder,
                                                    detail::kept_session* kept = nullptr) const {
    try {
      return run(piece, data_folder, kept);
    } catch (const Ort::Exception& failure) {
      if (failure.GetOrtErrorCode() != ORT_NOT_IMPLEMENTED) throw;
      if (!optimize) throw unsupported(failure.what());
      static_cast<void>(ort{.optimize = false, .custom_ops = custom_ops}.run_if_supported(piece, data_folder));
      throw;
    }
  }

  [[nodiscard]] std::vector<value> run(const cut_model& piece, const std::filesystem::path& data_folder,
                                       detail::kept_session* kept = nullptr) const {
    if (piece.outputs.empty()) return {};
    std::optional<Ort::Session> own;
    std::optional<Ort::Session>& session = kept != nullptr ? kept->session : own;
    Ort::Session& runtime = session ? *session : session.emplace(open(piece.proto, data_folder));
    std::vector<const char*> feed_names, fetch_names;
    std::vector<Ort::Value> feeds;
    for (const auto& [name, held] : piece.feeds) {
      if (std::holds_alternative<std::monostate>(held)) continue;
      feed_names.push_back(name.c_str());
      feeds.push_back(detail::to_ort(held));
    }
    for (const auto& output : piece.proto.graph().output()) fetch_names.push_back(output.name().c_str());
    std::vector<Ort::Value> fetched = runtime.Run(Ort::RunOptions(), feed_names.data(), feeds.data(), feeds.size(),
                                                  fetch_names.data(), fetch_names.size());

    // A returned input would otherwise point into memory that is only lent.
    std::unordered_map<std::string, value> by_name(piece.feeds.begin(), piece.feeds.end());
    for (std::size_t i = 0; i < fetched.size(); ++i)
      by_name.try_emplace(fetch_names[i], detail::from_ort(std::move(fetched[i])));
    std::vector<value> results;
    for (const std::string& name : piece.outputs) results.push_back(by_name.at(name));
    return results;
  }

  [[nodiscard]] Ort::Session open(const ::onnx::ModelProto& proto, const std::filesystem::path& data_folder) const {
    Ort::SessionOptions settings;
    settings.SetGraphOptimizationLevel(optimize ? ORT_ENABLE_ALL : ORT_DISABLE_ALL);
    for (const std::string& library : custom_ops) settings.RegisterCustomOpsLibrary(library.c_str());
    std::string list;
    for (const std::string& name : disabled)
      list.append(list.empty() ? "" : ";").append(name);  // its header says commas
    if (!list.empty()) settings.AddConfigEntry("optimization.disable_specified_optimizers", list.c_str());
    return detail::open_ort(proto, data_folder, settings);
  }

  [[nodiscard]] std::vector<std::string> passes() const {
    if (!optimize) return {};
    // Rewrite rules are never logged. They come first, being narrower than the transformers.
    std::vector<std::string> names{
        "CastChainElimination", "CastElimination",     "ClipQuantRewrite",   "ConvAddFusion",
        "ConvBNFusion",         "ConvMulFusion",       "DivMulFusion",       "EliminateDropout",
        "EliminateIdentity",    "EliminateSlice",      "ExpandElimination",  "FuseReluClip",
        "GemmSumFusion",        "GemmTransposeFusion", "LabelEncoderFusion", "MatMul_BatchNormalization_Fusion",
        "NoopElimination",      "NotWhereFusion",      "Pad_Fusion",         "PreShapeNodeElimination",
        "ReluQuantRewrite",     "UnsqueezeElimination"};
    std::vector<std::string> transformers = detail::ort_transformers();
    // Folding prepares the ground for other passes, so turning it off cures without explaining.
    std::stable_partition(transformers.begin(), transformers.end(), [](const std::string& name) {
      return !name.starts_with("Constant") && !name.starts_with("CommonSub") && !name.ends_with("RuleBasedTransformer");
    });
    detail::append(names, transformers);
    return names;
  }

  [[nodiscard]] ort without(const std::vector<std::string>& names) const {
    ort out = *this;
    detail::append(out.disabled, names);
    return out;
  }
};

}  // namespace culprit::onnx

namespace culprit::detail {

/// For backends that need the dtypes and shapes of a region's results. Nothing if ONNX Runtime cannot run it.
inline std::optional<std::vector<onnx::value>> plain_results(const onnx::cut_model& piece, const onnx::model& whole) {
  try {
    return onnx::ort{.optimize = false}.run(piece, whole.data_folder());
  } catch (const Ort::Exception&) {
    return std::nullopt;
  }
}

}  // namespace culprit::detail
