#pragma once

#include "backends/table.hpp"

// Moving nodes between graphs.
namespace tool {

/// Calls `visit` with a graph, and with each body in it.
void for_each_graph(::onnx::GraphProto& graph, const std::function<void(::onnx::GraphProto&)>& visit);

/// Wherever a value is made, read or declared, also in bodies.
void rename_values(::onnx::GraphProto& graph, const std::function<void(std::string&)>& rename);

/// Gives the top graph's makers of these values other results, which nothing reads.
void set_aside(::onnx::GraphProto& graph, const std::unordered_set<std::string>& values);

void add_entry(::onnx::GraphProto& graph, const model::entry& e);

/// Adds the opsets and the functions that `into` lacks.
void merge_headers(::onnx::ModelProto& into, const ::onnx::ModelProto& other);

/// Sorts the nodes, and drops all that the outputs do not need.
model tidied(const model& loose);

/// Appends the nodes and weights of `body`, whose values are renamed as `bound` says, and where `into` has their names.
/// Gives the body with only its inputs and outputs left.
::onnx::GraphProto add_body(::onnx::GraphProto& into, ::onnx::GraphProto body,
                            std::map<std::string, std::string> bound);

/// As `add_body`, where the body's outputs become these values.
void add_body_as(::onnx::GraphProto& into, ::onnx::GraphProto body, std::map<std::string, std::string> bound,
                 const std::vector<std::string>& results);

/// Where a body lies in a model.
struct body_place {
  static constexpr int inlined = -1;

  std::string holder_result{};
  int attribute = inlined;  ///< the holder's that has it; if inlined, it stands for the values that it returns
};

/// Puts back a body that was lifted, and perhaps changed since.
model with_body(const model& host, const body_place& place, const model& lifted);

}  // namespace tool
