#include "inputs/samples.hpp"

#include "inputs/made_samples.hpp"

namespace tool {

namespace fs = std::filesystem;

void sample_set::add(std::string name, culprit::onnx::input_set one) {
  names.push_back(std::move(name));
  values.resize(one.values.size());
  for (std::size_t i = 0; i < one.values.size(); ++i) values[i].each.push_back(std::move(one.values[i]));
  for (const std::string& text : one.notes) {
    if (noted_.insert(text).second) note(text);
  }
}

sample_set sample_set::those(const std::function<bool(std::size_t)>& is_chosen) const {
  sample_set out;
  for (std::size_t i = 0; i < size(); ++i) {
    if (is_chosen(i)) out.add(names[i], {at(i), {}});
  }
  return out;
}

sample_set samples_for(const model& m, const model* second, const launcher& runtimes, const find_request& request) {
  if (request.inputs.empty())
    return made_samples(m, second, request,
                        runtimes.start(request.reference, request.for_reference(), request.scratch()));
  sample_set out;
  std::vector<fs::path> unused;
  for (const fs::path& given : request.inputs) {
    for (const fs::path& sample : culprit::onnx::samples_in(m, given, unused)) {
      try {
        out.add(sample.filename().empty() ? sample.parent_path().filename() : sample.filename(),
                culprit::onnx::load_inputs(m, sample));
      } catch (const culprit::bad_input& problem) {
        if (std::string_view(problem.what()).find(sample.native()) != std::string_view::npos) throw;
        throw culprit::bad_input("in " + in_quotes(sample.string()) + ", " + problem.what());
      }
    }
  }
  std::ranges::sort(unused);
  std::string names;
  for (const fs::path& file : unused) names += (names.empty() ? "" : ", ") + in_quotes(file.filename().string());
  if (!names.empty()) out.warnings.push_back("these lie among the inputs, and were not used: " + names);
  return out;
}

}  // namespace tool
