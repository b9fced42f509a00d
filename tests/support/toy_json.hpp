#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <string>

#include "support/toy.hpp"

namespace toy {

using nlohmann::json;

inline json read_json(const std::filesystem::path& file) {
  std::ifstream stream(file);
  if (!stream) throw culprit::bad_input("cannot read " + file.string());
  return json::parse(stream);
}

/// From {"nodes": [{"name", "kind", "inputs", "tensor"}], "outputs": [names]}.
inline graph graph_from(const json& source) {
  using culprit::node_kind;
  const std::map<std::string, node_kind> kinds{
      {"input", node_kind::input}, {"constant", node_kind::constant}, {"op", node_kind::op}};
  graph g;
  std::map<std::string, int> number;
  for (const json& entry : source.at("nodes")) {
    number[entry.at("name")] = g.size();
    g.nodes.push_back({entry.at("name"), kinds.at(entry.at("kind")), {}, entry.value("tensor", true)});
  }
  for (const json& entry : source.at("nodes")) {
    for (const json& input : entry.at("inputs")) g[number.at(entry.at("name"))].inputs.push_back(number.at(input));
  }
  for (const json& output : source.at("outputs")) g.outputs.push_back(number.at(output));
  return g;
}

}  // namespace toy
