#include "samples.hpp"

#include "made_samples.hpp"

namespace tool {
namespace {

namespace fs = std::filesystem;

bool is_npz(const fs::path& file) { return file.extension() == ".npz" || file.extension() == ".NPZ"; }

bool holds_arrays(const fs::path& folder) {
  return std::ranges::any_of(fs::directory_iterator(folder), [](const fs::path& file) {
    return culprit::detail::is_npy(file) || file.extension() == ".pb";
  });
}

/// The path itself, unless it is a folder that holds no input but does hold samples. `unused` gets what else in such a
/// folder could be meant as one.
std::vector<fs::path> samples_in(const model& m, const fs::path& path, std::vector<fs::path>& unused) {
  if (!fs::is_directory(path)) return {path};
  const bool is_one_sample = !culprit::detail::read_input_folder(m, fs::absolute(path)).empty();
  std::vector<fs::path> found;
  for (const fs::directory_entry& listed : fs::directory_iterator(path)) {
    const fs::path& entry = listed.path();
    const auto is_its_input = [&](const auto* input) {
      return culprit::detail::as_file_name(input->name()) == entry.stem();
    };
    const bool is_array = culprit::detail::is_npy(entry);
    if (entry.filename().string().starts_with('.') || entry.filename() == "__MACOSX") continue;
    if (is_one_sample && (entry.extension() == ".pb" || (is_array && std::ranges::any_of(m.inputs(), is_its_input))))
      continue;
    const bool is_sample =
        fs::is_directory(entry) ? holds_arrays(entry) : is_npz(entry) || (is_array && m.inputs().size() == 1);
    (is_sample && !is_one_sample ? found : unused).push_back(entry);
  }
  // Shorter names first, so that 2 comes before 10.
  std::ranges::sort(found, {}, [](const fs::path& sample) { return std::pair(sample.native().size(), sample); });
  return found.empty() ? std::vector{path} : found;
}

}  // namespace

void sample_set::add(std::string name, culprit::onnx::input_set one) {
  names.push_back(std::move(name));
  values.resize(one.values.size());
  for (std::size_t i = 0; i < one.values.size(); ++i) values[i].each.push_back(std::move(one.values[i]));
  for (const std::string& text : one.notes) {
    if (noted_.insert(text).second) note(text);
  }
}

sample_set samples_for(const model& m, const model* second, const launcher& runtimes, const find_request& request) {
  if (request.inputs.empty()) {
    worker_request limits = request.worker;
    limits.memory_cap = 0;
    return made_samples(m, second, request, runtimes.start(request.reference, limits, request.scratch()));
  }
  sample_set out;
  std::vector<fs::path> unused;
  for (const fs::path& given : request.inputs) {
    for (const fs::path& sample : samples_in(m, given, unused)) {
      try {
        out.add(sample.filename().empty() ? sample.parent_path().filename() : sample.filename(),
                culprit::onnx::load_inputs(m, sample));
      } catch (const culprit::bad_input& problem) {
        if (std::string_view(problem.what()).find(sample.native()) != std::string_view::npos) throw;
        throw culprit::bad_input("in " + culprit::detail::quote(sample.string()) + ", " + problem.what());
      }
    }
  }
  std::ranges::sort(unused);
  std::string names;
  for (const fs::path& file : unused)
    names += (names.empty() ? "" : ", ") + culprit::detail::quote(file.filename().string());
  if (!names.empty()) out.warnings.push_back("these lie among the inputs, and were not used: " + names);
  return out;
}

}  // namespace tool
