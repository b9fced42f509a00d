#include "transport.hpp"

#include <culprit/adapt/onnx/mapped.hpp>
#include <culprit/adapt/onnx/saving.hpp>
#include <sstream>

#include "../tool/region_ids.hpp"
#include "samples.hpp"

namespace tool {

void send_region(const culprit::region<model>& r, culprit::arguments<const batch> inputs,
                 const std::filesystem::path& folder) {
  std::ostringstream out;
  out << r.graph().file() << ' ' << r.graph().data_folder() << ' ' << r.graph().entries().size();
  write_ids(out, r.ids());
  culprit::detail::write_file(folder / "ids", out.str());
  if (!r.graph().file().empty()) return;
  const std::vector<value> first = sample_of(inputs, 0);
  ::onnx::ModelProto cut = culprit::detail::region_as_model(r, culprit::lend(first));
  // The cut declares the first sample's shapes.
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto differs = [&](const value& other) {
      return culprit::detail::describe("", other).SerializeAsString() !=
             culprit::detail::describe("", first[i]).SerializeAsString();
    };
    auto& declared = *cut.mutable_graph()->mutable_input(static_cast<int>(i));
    if (!std::ranges::any_of(inputs[i].each, differs) || culprit::detail::has_symbolic_size(declared)) continue;
    declared.clear_type();
  }
  culprit::detail::write_file(folder / "cut", cut.SerializeAsString());
}

culprit::loaded<model> region_receiver::operator()(const std::filesystem::path& folder) {
  std::ifstream in(folder / "ids");
  std::filesystem::path file, data_folder;
  std::size_t entries = 0;
  in >> file >> data_folder >> entries;
  if (file.empty()) {
    ::onnx::ModelProto cut;
    cut.ParseFromString(culprit::detail::read_file(folder / "cut"));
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
