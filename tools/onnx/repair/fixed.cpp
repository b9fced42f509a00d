#include "repair/fixed.hpp"

#include <culprit/backend/run.hpp>

#include "common/paths.hpp"

namespace tool {
namespace {

std::string with_default_options(const std::string& name) {
  return name == "ort-fp16"              ? "ort"
         : name.starts_with("ort-plain") ? "ort" + name.substr(std::strlen("ort-plain"))
                                         : name;
}

}  // namespace

inspector::inspector(const launcher& runtimes, const inquiry& asked, std::size_t samples)
    : asked_(asked),
      inputs_(asked.inputs.those([&](std::size_t i) { return i < samples; })),
      expected_(culprit::run(asked.first, inputs_.values,
                             runtimes.start_on_samples(samples, asked.request.reference, asked.request.for_reference(),
                                                       asked.request.scratch()))),
      compare_(asked.rules.for_search(inputs_)),
      runtime_(runtimes.start_on_samples(samples, with_default_options(asked.request.candidate), asked.request.worker,
                                         asked.request.scratch())) {}

std::optional<std::string> inspector::failure_of(const model& made) const try {
  const std::vector<batch> actual = asked_.pair ? run_as_second(*asked_.pair, made, inputs_.values, runtime_)
                                                : culprit::run(made, inputs_.values, runtime_);
  for (std::size_t i = 0; i < expected_.size(); ++i) {
    const std::string& name = asked_.first.proto().graph().output(static_cast<int>(i)).name();
    if (!asked_.pair && asked_.first.lists_as_input(name)) continue;
    if (const auto figures = compare_.measure(expected_[i], actual[i], name); !figures)
      return "in " + in_quotes(name) + ", " + to_string(figures);
  }
  return std::nullopt;
} catch (const culprit::harness_error&) {
  throw;
} catch (const std::exception& failure) {
  return failure.what();
}

double weight_of(const model& m) {
  double bytes = 0;
  const auto add = [&](const ::onnx::TensorProto& t) {
    bytes += static_cast<double>(model::entry{.initializer = &t}.bytes());
  };
  for (const auto& t : m.proto().graph().initializer()) add(t);
  for (const auto& top : m.proto().graph().node()) {
    m.for_each_node(top, [&](const ::onnx::NodeProto& node) {
      for (const auto& attribute : node.attribute()) {
        if (attribute.has_t()) add(attribute.t());
        for (const auto& t : attribute.g().initializer()) add(t);
      }
    });
  }
  return bytes;
}

void save_as_written(const model& m, const std::filesystem::path& file) {
  ::onnx::ModelProto proto = m.proto(), mark;
  auto& metadata = *proto.mutable_metadata_props();
  metadata.erase(
      std::remove_if(metadata.begin(), metadata.end(), [](const auto& entry) { return entry.key() == written_mark; }),
      metadata.end());
  culprit::onnx::save_model(std::move(proto), m.data_folder(), file);
  // Messages that follow each other in a file are read as one.
  mark.add_metadata_props()->set_key(std::string(written_mark));
  std::ofstream(file, std::ios::binary | std::ios::app) << mark.SerializeAsString();
}

}  // namespace tool
