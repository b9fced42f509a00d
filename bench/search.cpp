// bench-search DIR [--search NAME]: runs a blame suite, and prints a JSON line for each case.
#include <culprit/culprit.hpp>
#include <iostream>
#include <map>

#include "support/toy_json.hpp"

namespace {

using toy::json;

toy::backend candidate_for(const json& c, const toy::graph& g) {
  toy::backend out{.seed = c.at("seed")};
  for (const json& entry : c.at("faults")) {
    const std::string type = entry.at("type");
    toy::fault f{.nodes = {}, .throws = type == "crash", .fused = type == "fused", .flaky = type == "flaky"};
    for (const json& name : entry.at("nodes")) f.nodes.push_back(g.find(name));
    out.faults.push_back(f);
  }
  return out;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() != 1 && (words.size() != 3 || words[1] != "--search"))
    throw culprit::bad_input("usage: bench-search DIR [--search NAME]");
  const std::filesystem::path folder = words[0];
  const std::string policy = words.size() == 3 ? words[2] : "adaptive";

  std::map<std::string, toy::graph> graphs;
  for (const json& c : toy::read_json(folder / "cases.json")) {
    const std::string name = c.at("graph");
    if (!graphs.contains(name)) graphs[name] = toy::graph_from(toy::read_json(folder / "graphs" / (name + ".json")));
    toy::graph g = graphs[name];
    for (const json& edge : c.value("ignored_inputs", json::array()))
      g[g.find(edge.at(0))].ignored.push_back(g.find(edge.at(1)));

    toy::backend candidate = candidate_for(c, g);
    const auto inputs = g.inputs();
    culprit::hunt hunt(g, inputs, toy::backend{}, candidate, {.find_all = policy != "accumulate", .all_outputs = true});
    const culprit::report report = hunt.find(culprit::search::by_name{policy});
    std::cout << json{{"id", c.at("id")},
                      {"verdict", to_string(report.verdict)},
                      {"culprits", report.names()},
                      {"probes", candidate.runs},
                      {"ops_compiled", candidate.ops_compiled}}
              << '\n';
  }
  return 0;
} catch (const std::exception& failure) {
  std::cerr << "bench-search: " << failure.what() << '\n';
  return 2;
}
