#include "samples.hpp"

#include <charconv>
#include <culprit/adapt/onnx/inputs.hpp>
#include <culprit/adapt/onnx/random_inputs.hpp>
#include <culprit/store/printed.hpp>
#include <set>

#include "advice.hpp"

namespace tool {
namespace {

namespace fs = std::filesystem;

/// "ids=1x128", "ids=1,128", or "scale=" for rank 0.
std::pair<std::string, culprit::dims> parse_shape(const std::string& text) {
  const auto refuse = [&] { return culprit::bad_input("--shape '" + text + "' is malformed; expected NAME=1x128"); };
  const std::size_t equals = text.rfind('=');
  if (equals == std::string::npos) throw refuse();
  culprit::dims shape;
  const char* end = text.data() + text.size();
  for (const char* at = text.data() + equals + 1; at != end;) {
    if (!shape.empty() && std::string_view("xX,").find(*at++) == std::string_view::npos) throw refuse();
    std::int64_t extent = 0;
    const auto [next, problem] = std::from_chars(at, end, extent);
    if (problem != std::errc() || extent < 0) throw refuse();
    shape.push_back(extent);
    at = next;
  }
  return {text.substr(0, equals), shape};
}

std::vector<value> inputs_from_signature(const model& m, const find_request& request,
                                         const std::map<std::string, culprit::dims>& shapes) {
  culprit::symbols extents;
  for (const auto& [symbol, shape] : shapes) {
    if (shape.size() != 1)
      throw culprit::bad_input("with --signature, --shape sets a symbol; expected " + symbol + "=N");
    extents.known[symbol] = shape[0];
  }
  const std::vector<culprit::buffer> made = culprit::make_inputs(*request.signature, extents, request.seed);
  if (made.size() != m.inputs().size())
    throw culprit::bad_input("the signature has " + std::to_string(made.size()) + " inputs; expected " +
                             std::to_string(m.inputs().size()));
  return {made.begin(), made.end()};
}

culprit::onnx::input_set made_inputs(const model& m, const find_request& request) {
  std::map<std::string, culprit::dims> shapes;
  for (const std::string& text : request.shapes) shapes.insert(parse_shape(text));
  if (request.signature) return {inputs_from_signature(m, request, shapes), {}};
  return culprit::onnx::random_inputs(m, shapes, request.seed);
}

/// The path itself, unless it is a folder that holds no input but does hold samples.
std::vector<fs::path> samples_in(const model& m, const fs::path& path) {
  if (!fs::is_directory(path) || !culprit::detail::read_input_folder(m, fs::absolute(path)).empty()) return {path};
  std::vector<fs::path> found;
  for (const fs::directory_entry& listed : fs::directory_iterator(path)) {
    const fs::path& entry = listed.path();
    const bool is_sample = fs::is_directory(entry) ? !culprit::detail::read_input_folder(m, fs::absolute(entry)).empty()
                                                   : entry.extension() == ".npz" || entry.extension() == ".NPZ" ||
                                                         (m.inputs().size() == 1 && culprit::detail::is_npy(entry));
    if (is_sample && !entry.filename().string().starts_with('.')) found.push_back(entry);
  }
  // Shorter names first, so that 2 comes before 10.
  std::ranges::sort(found, {}, [](const fs::path& sample) { return std::pair(sample.native().size(), sample); });
  return found.empty() ? std::vector{path} : found;
}

}  // namespace

sample_set samples_for(const model& m, const find_request& request) {
  sample_set out{{}, std::vector<batch>(m.inputs().size())};
  std::set<std::string> noted;
  const auto add = [&](std::string name, culprit::onnx::input_set one) {
    out.names.push_back(std::move(name));
    for (std::size_t i = 0; i < one.values.size(); ++i) out.values[i].each.push_back(std::move(one.values[i]));
    for (const std::string& text : one.notes) {
      if (noted.insert(text).second) note(text);
    }
  };
  if (request.inputs.empty()) add("", made_inputs(m, request));
  for (const fs::path& given : request.inputs) {
    for (const fs::path& sample : samples_in(m, given)) {
      try {
        add(sample, culprit::onnx::load_inputs(m, sample));
      } catch (const culprit::bad_input& problem) {
        if (std::string_view(problem.what()).find(sample.native()) != std::string_view::npos) throw;
        throw culprit::bad_input("in " + culprit::detail::quote(sample.string()) + ", " + problem.what());
      }
    }
  }
  return out;
}

std::string shape_flags(const model& m, const std::vector<value>& inputs) {
  std::string out;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!culprit::detail::has_symbolic_size(*m.inputs()[i])) continue;
    std::string shape;
    for (const std::int64_t extent : std::get<culprit::buffer>(inputs[i]).shape())
      shape += (shape.empty() ? "" : "x") + std::to_string(extent);
    out += " --shape " + shell_word(m.inputs()[i]->name() + '=' + shape);
  }
  return out;
}

}  // namespace tool
