#include "backends/transport.hpp"

#include <culprit/adapt/onnx/mapped.hpp>
#include <culprit/adapt/onnx/saving.hpp>
#include <sstream>

#include "common/paths.hpp"
#include "common/region_ids.hpp"

namespace tool {

namespace {

culprit::dims extents_of(const value& held) {
  if (const auto* dense = std::get_if<culprit::buffer>(&held)) return dense->shape();
  const auto* raw = std::get_if<culprit::onnx::raw_tensor>(&held);
  return raw != nullptr && raw->element_type > 0 ? raw->shape : culprit::dims();
}

}  // namespace

void send_region(const culprit::region<model>& r, culprit::arguments<const batch> inputs,
                 const std::filesystem::path& folder) {
  std::ostringstream out;
  out << r.graph().file() << ' ' << r.graph().data_folder() << ' ' << r.graph().entries().size();
  write_ids(out, r.ids());
  write_bytes(folder / "ids", out.str());
  if (!r.graph().file().empty()) return;
  const std::vector<value> first = sample_of(inputs, 0);
  ::onnx::ModelProto cut = culprit::onnx::region_as_model(r, culprit::lend(first));
  // The cut declares the first sample's shapes.
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto differs = [&](const value& other) { return extents_of(other) != extents_of(first[i]); };
    auto& declared = *cut.mutable_graph()->mutable_input(static_cast<int>(i));
    if (!std::ranges::any_of(inputs[i].each, differs) || culprit::onnx::has_symbolic_size(declared)) continue;
    declared.clear_type();
  }
  write_bytes(folder / "cut", cut.SerializeAsString());
}

culprit::loaded<model> region_receiver::operator()(const std::filesystem::path& folder) {
  std::ifstream in(folder / "ids");
  std::filesystem::path file, data_folder;
  std::size_t entries = 0;
  in >> file >> data_folder >> entries;
  if (file.empty()) {
    ::onnx::ModelProto cut;
    std::ifstream stream(folder / "cut", std::ios::binary);
    cut.ParseFromIstream(&stream);
    return model(std::move(cut), data_folder);
  }
  if (!models_.contains(file)) {
    const auto graph = std::make_shared<const model>(culprit::onnx::map_model(file));
    models_.emplace(file, mapped{graph, culprit::indexed_graph(*graph)});
  }
  const mapped& known = models_.at(file);
  if (entries != known.graph->entries().size()) throw culprit::bad_input(file.string() + " changed during the search");
  return culprit::region(known.whole, read_ids(in));
}

}  // namespace tool
