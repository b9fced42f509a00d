#pragma once

#include <culprit/isolate/framework.hpp>
#include <culprit/report/detail/phrases.hpp>
#include <culprit/report/text.hpp>
#include <culprit/repro/detail/program_files.hpp>
#include <culprit/repro/label.hpp>
#include <culprit/store/store.hpp>
#include <string>
#include <vector>

namespace culprit {

/// A region with its inputs, as it was read from a folder.
template <graph G, class T>
struct bundle {
  bundle_label label;
  loaded<G> graph;
  std::vector<T> inputs;
  std::vector<T> expected, actual;    ///< each empty if it was not saved
  std::vector<std::string> warnings;  ///< of data that is missing, and was made up
};

/// The outputs to keep in a bundle, where there are any.
template <class T>
struct bundle_outputs {
  const std::vector<T>* expected = nullptr;
  const std::vector<T>* actual = nullptr;
};

namespace detail {

template <class T>
std::string shapes_of(const T& value) {
  std::string out;
  for (const std::string& name : type_names_of(value)) out.append(out.empty() ? "" : ", ").append(name);
  return out.empty() ? "no tensor" : out;
}

inline std::string listing(const graph_index& graph, const region_ids& ids,
                           const std::vector<std::string>& input_shapes) {
  const auto names = [&](std::span<const value_id> values) {
    std::string list;
    for (const value_id v : values) list.append(list.empty() ? "" : ", ").append(printable(graph.name(v)));
    return list;
  };
  std::string out;
  for (std::size_t i = 0; i < ids.inputs.size(); ++i)
    out += "input " + names({&ids.inputs[i], 1}) + ": " + input_shapes[i] + '\n';
  for (const node_id n : ids.constants) out += "constant " + names(graph.outputs(n)) + '\n';
  for (const node_id n : ids.ops)
    out += names(graph.outputs(n)) + " = " + printable(graph.op(n).empty() ? graph.name(n) : graph.op(n)) + '(' +
           names(graph.inputs(n)) + ")\n";
  return out + "return " + names(ids.outputs) + '\n';
}

template <graph G, class T>
std::string listing(const region<G>& r, arguments<const T> inputs) {
  std::vector<std::string> shapes;
  for (const T& input : inputs) shapes.push_back(shapes_of(input));
  return listing(r.whole().index(), r.ids(), shapes);
}

inline void set_failure(bundle_label& label, const graph_index& graph, const outcome& result) {
  label.failure = result.kind;
  label.message = result.kind == status::mismatch ? outcome_text(graph, result) : result.message;
  label.log = result.log;
}

}  // namespace detail

/// Writes a region and its inputs to a new or empty folder, whole or not at all. With a recipe in
/// the framework, it also writes the program that runs them.
template <graph G, class T>
void save_bundle(const std::filesystem::path& folder, const framework<G, T>& kit, const region<G>& r,
                 std::type_identity_t<arguments<const T>> inputs, bundle_label label = {},
                 const bundle_outputs<T>& outputs = {}) {
  if (inputs.size() != r.inputs().size())
    throw bad_input("got " + detail::counted(inputs.size(), "input") + ", expected " +
                    std::to_string(r.inputs().size()));
  label.framework = kit.name;
  label.outputs = r.outputs().size();
  label.versions.insert(kit.versions.begin(), kit.versions.end());
  if (kit.settings) label.settings.merge(kit.settings());
  detail::fill_new_folder(folder, [&] {
    detail::make_folder(folder / "graph");
    kit.save(r, inputs, folder / "graph");
    const store values(folder / "values");
    values.save("inputs", inputs);
    if (outputs.expected != nullptr) values.save("expected", *outputs.expected);
    if (outputs.actual != nullptr && !outputs.actual->empty()) values.save("actual", *outputs.actual);
    detail::write_file(folder / "listing.txt", detail::listing(r, inputs));
    detail::write_program(folder, kit.program);
    label.save(folder, {"graph"});
  });
}

/// Throws bad_input for a bundle that is cut short, altered, newer or of another framework.
template <graph G, class T>
bundle<G, T> load_bundle(const std::filesystem::path& folder, const framework<G, T>& kit) {
  bundle_label label = bundle_label::load(folder, kit.name);
  const store values(folder / "values");
  std::vector<std::string> warnings;
  std::vector<T> inputs = values.load<T>("inputs", warnings);
  const auto outputs = [&](const char* name) {
    std::vector<T> read = values.contains(name) ? values.load<T>(name, warnings) : std::vector<T>();
    // Outputs that are made up, or that belong to other inputs, would be wrong tensors.
    if (!warnings.empty()) read.clear();
    return read;
  };
  loaded<G> part = detail::load_region(kit, folder / "graph", inputs.size(), label.outputs);
  return {std::move(label),    std::move(part),   std::move(inputs),
          outputs("expected"), outputs("actual"), std::move(warnings)};
}

}  // namespace culprit
