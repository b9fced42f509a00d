// What the snippets in the docs take for granted. They are compiled, and never linked.
#pragma once

#include <culprit/culprit.hpp>
#include <filesystem>
#include <iostream>
#include <random>

namespace my {

using tensor = std::vector<float>;

struct node {
  std::string tag;
  std::vector<const node*> sources;
};

struct graph {
  std::vector<const node*> nodes;
};

/// A tensor type that has no traits yet.
struct array {
  std::vector<std::int64_t> shape;
  [[nodiscard]] const float* data() const;
  [[nodiscard]] array deep_copy() const;
  static array copy_of(const culprit::buffer&);
};

}  // namespace my

template <>
struct culprit::graph_traits<my::graph> {
  static const auto& nodes(const my::graph& g) { return g.nodes; }
  static const auto& inputs(const my::graph&, const my::node* n) { return n->sources; }
};

namespace my {

struct program {
  std::vector<tensor> operator()(culprit::arguments<tensor>) const;
};

tensor evaluate(const node*, culprit::arguments<tensor>);
program build(const culprit::region<graph>&);
program compile(const graph&, culprit::arguments<tensor>);
bool compiler_crashes_on(const culprit::region<graph>&, culprit::arguments<tensor>);
void save(const culprit::region<graph>&, const std::filesystem::path&);
graph load(const std::filesystem::path&);
culprit::any_backend<graph, tensor> backend_named(const std::string&);
std::string export_graph(const graph&, culprit::arguments<tensor>);
void package(const std::string&, const std::filesystem::path&);
program load_package(const std::filesystem::path&);
bool is_training();
void set_training(bool);
extern std::mt19937 engine;

}  // namespace my

extern int argc;
extern char** argv;
extern my::graph graph;
extern std::vector<my::tensor> inputs;
extern my::tensor expected, actual;
extern culprit::any_backend<my::graph, my::tensor> reference, candidate;
extern culprit::report report;
