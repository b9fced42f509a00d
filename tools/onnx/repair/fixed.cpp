#include "repair/fixed.hpp"

#include <culprit/adapt/onnx/mixed_precision.hpp>
#include <culprit/adapt/onnx/ort.hpp>
#include <culprit/backend/run.hpp>
#include <iostream>

#include "common/paths.hpp"

namespace tool {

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

void write_fixed(const model& m, const sample_set& inputs, const batch_backend& reference,
                 const culprit::comparator<batch>& compare, const culprit::fallback_plan& plan,
                 const std::filesystem::path& file) {
  using culprit::onnx::half_style;
  const std::vector<batch> expected = culprit::run(m, inputs.values, reference);
  const auto passes = [&](const model& mixed) {
    const std::vector<batch> actual = culprit::run(
        mixed, inputs.values, culprit::on_samples(backend(culprit::onnx::ort{.optimize = false}), inputs.size()));
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const std::string& name = m.proto().graph().output(static_cast<int>(i)).name();
      if (!m.lists_as_input(name) && !compare.accepts(expected[i], actual[i], name)) return false;
    }
    return true;
  };
  for (const half_style style : {half_style::native, half_style::storage}) {
    const model mixed = culprit::onnx::mixed_precision(m, plan, style);
    try {
      if (!passes(mixed)) continue;
    } catch (const std::exception&) {
      // An op has no float16 kernel.
      if (style == half_style::storage) throw;
      continue;
    }
    save_as_written(mixed, file);
    std::cout << "wrote " << file.string() << ": it passes, ";
    if (mixed.entries().size() == m.entries().size()) {
      std::cout << "but is unchanged: the plan leaves no float32 value to narrow\n";
    } else {
      std::cout << "in float16 " << (style == half_style::native ? "" : "storage ") << "except for "
                << plan.ops_on(culprit::side::reference).size() << " of its "
                << culprit::indexed_graph(m).index().ops().size() << " ops";

      if (const auto count = culprit::onnx::ops_between_casts(mixed); count > 0 && style == half_style::native)
        std::cout << ", and " << count << " more that compute in float32 between casts";
      std::cout << '\n';
    }
    return;
  }
  throw culprit::error("the mixed-precision model does not pass, so " + file.string() + " was not written");
}

}  // namespace tool
