#include "nested/lift.hpp"

#include <culprit/adapt/onnx/saving.hpp>
#include <culprit/backend/run.hpp>

#include "nested/iterations.hpp"

namespace tool {
namespace {

/// Leaves open each size on which the samples differ. Without a type, it takes that of the samples.
void declare(::onnx::ValueInfoProto& declared, const batch& all) {
  const auto* first = std::get_if<culprit::buffer>(&all.each.front());
  if (first == nullptr || (declared.has_type() && !declared.type().has_tensor_type())) return;
  auto& type = *declared.mutable_type()->mutable_tensor_type();
  if (!type.has_elem_type()) type.set_elem_type(culprit::onnx::to_element_type(first->type()));
  if (!type.has_shape()) {
    auto& shape = *type.mutable_shape();
    for (const std::int64_t extent : first->shape()) shape.add_dim()->set_dim_value(extent);
  }
  for (const value& sample : all.each) {
    const culprit::dims& shape = std::get<culprit::buffer>(sample).shape();
    if (std::ssize(shape) != type.shape().dim_size()) return type.clear_shape();
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      auto& dim = *type.mutable_shape()->mutable_dim(static_cast<int>(axis));
      if (dim.has_dim_value() && dim.dim_value() != shape[axis]) dim.Clear();
    }
  }
}

model model_of(const culprit::region<model>& part, const std::vector<std::string>& names,
               const std::vector<batch>& given) {
  std::vector<value> first;
  for (const std::string& name : part.inputs())
    first.push_back(given.at(static_cast<std::size_t>(std::ranges::find(names, name) - names.begin())).each.front());
  ::onnx::ModelProto proto = culprit::onnx::region_as_model(part, culprit::lend(first));
  proto.set_ir_version(std::max<std::int64_t>(proto.ir_version(), 4));
  std::map<std::string, ::onnx::ValueInfoProto> declared;
  for (const auto& input : proto.graph().input()) declared[input.name()] = input;
  proto.mutable_graph()->clear_input();
  for (std::size_t i = 0; i < names.size(); ++i) {
    ::onnx::ValueInfoProto& input = *proto.mutable_graph()->add_input() = declared[names[i]];
    input.set_name(names[i]);
    declare(input, given[i]);
  }
  return model(std::move(proto), part.graph().data_folder());
}

/// A body's nodes keep their names, so the others give way.
void free_node_names(::onnx::GraphProto& graph, const ::onnx::GraphProto& body) {
  std::unordered_set<std::string> names;
  for (const auto& node : body.node()) names.insert(node.name());
  for (auto& node : *graph.mutable_node()) {
    if (names.contains(node.name())) node.clear_name();
  }
}

}  // namespace

bool can_be_opened(const model& m, const model::entry& e) {
  if (e.node == nullptr || e.outputs.empty() || m.draws_numbers(e)) return false;
  const std::string& op = e.node->op_type();
  if (!e.node->domain().empty() && e.node->domain() != "ai.onnx") return m.function_called_by(*e.node).has_value();
  // A Scan of opset 8 has the lengths of a batch first.
  const auto fits = [&](const auto& attribute) { return attribute.g().input_size() == e.node->input_size(); };
  return op == "If" || op == "Loop" || (op == "Scan" && std::ranges::any_of(e.node->attribute(), fits)) ||
         m.function_called_by(*e.node);
}

excerpt::excerpt(const culprit::region<model>& part, const std::vector<std::string>& names, std::vector<batch> given)
    : graph(model_of(part, names, given)), inputs(std::move(given)) {
  for (const model::entry& e : graph.entries()) {
    if (can_be_opened(graph, e)) holders.push_back(&e);
  }
}

std::vector<batch> excerpt::operands(const batch_backend& reference, std::size_t samples) const {
  const culprit::indexed_graph whole(graph);
  const culprit::graph_index& index = whole.index();
  std::vector<culprit::node_id> before(index.ops().begin(), index.ops().end());
  const auto holder =
      std::ranges::find(before, holders.front(), [&](culprit::node_id n) { return &graph.entries()[whole.handle(n)]; });
  const auto& names = holders.front()->node->input();
  std::map<std::string, batch> known{{"", {std::vector<value>(samples)}}};
  for (std::size_t i = 0; i < inputs.size(); ++i) known[graph.inputs()[i]->name()] = inputs[i];
  std::vector<culprit::value_id> wanted;
  for (const culprit::value_id v : index.inputs(*holder)) {
    if (std::ranges::count(names, whole.handle(v)) > 0 && known.try_emplace(whole.handle(v)).second)
      wanted.push_back(v);
  }
  before.erase(holder, before.end());
  const culprit::region part(whole, before, wanted);
  std::vector<batch> given, out;
  for (const std::string& name : part.inputs()) given.push_back(known.at(name));
  const std::vector<batch> results = wanted.empty() ? std::vector<batch>() : reference.run(part, culprit::lend(given));
  for (std::size_t i = 0; i < results.size(); ++i) known[part.outputs()[i]] = results[i];
  for (const std::string& name : names) out.push_back(known.at(name));
  return out;
}

model inlined(const excerpt& part, int branch) {
  ::onnx::ModelProto proto = part.graph.proto();
  ::onnx::GraphProto& graph = *proto.mutable_graph();
  for (const model::entry* holder : part.holders) {
    const ::onnx::NodeProto& node = *holder->node;
    ::onnx::GraphProto body;
    std::map<std::string, std::string> bound;
    if (auto function = part.graph.function_called_by(node)) {
      ::onnx::ModelProto needs;
      needs.mutable_opset_import()->Swap(function->mutable_opset_import());
      merge_headers(proto, needs);
      body.mutable_node()->Swap(function->mutable_node());
      for (const std::string& name : function->output()) body.add_output()->set_name(name);
      for (int i = 0; i < std::min(node.input_size(), function->input_size()); ++i)
        bound[function->input(i)] = node.input(i);
    } else if (branch != body_place::inlined) {
      body = node.attribute(branch).g();
    } else {
      continue;
    }
    const auto is_it = [&](const auto& other) { return std::ranges::equal(other.output(), node.output()); };
    graph.mutable_node()->erase(std::ranges::find_if(graph.node(), is_it));
    free_node_names(graph, body);
    add_body_as(graph, std::move(body), std::move(bound), {node.output().begin(), node.output().end()});
  }
  return tidied(model(std::move(proto), part.graph.data_folder()));
}

model lifted(const excerpt& part, int attribute, std::span<const batch> own_inputs) {
  ::onnx::ModelProto proto = part.graph.proto();
  ::onnx::GraphProto& graph = *proto.mutable_graph();
  const ::onnx::NodeProto& holder = *part.holders.front()->node;
  const auto is_it = [&](const auto& other) { return std::ranges::equal(other.output(), holder.output()); };
  graph.mutable_node()->erase(std::ranges::find_if(graph.node(), is_it), graph.node().end());
  graph.clear_value_info();
  free_node_names(graph, holder.attribute(attribute).g());
  ::onnx::GraphProto ends = add_body(graph, holder.attribute(attribute).g(), {});
  for (auto* list : {ends.mutable_input(), ends.mutable_output()}) {
    for (auto& end : *list) {
      if (end.type().has_tensor_type()) end.mutable_type()->mutable_tensor_type()->clear_shape();
    }
  }
  for (std::size_t i = 0; i < own_inputs.size(); ++i) declare(*ends.mutable_input(static_cast<int>(i)), own_inputs[i]);
  ends.mutable_input()->MergeFrom(graph.input());
  graph.mutable_input()->Swap(ends.mutable_input());
  graph.mutable_output()->Swap(ends.mutable_output());
  return tidied(model(std::move(proto), part.graph.data_folder()));
}

std::vector<lifted_body> bodies_of(const excerpt& part, const std::vector<batch>& operands,
                                   const std::vector<std::string>& samples, const backend& reference,
                                   const find_request& request) {
  const ::onnx::NodeProto& holder = *part.holders.front()->node;
  const std::string& result = part.holders.front()->outputs.front();
  if (part.graph.function_called_by(holder)) {
    sample_set all;
    all.names = samples;
    all.values = part.inputs;
    return {{{result}, inlined(part), all, holder.op_type(), samples.size()}};
  }
  std::vector<lifted_body> out;
  for (int number = 0; number < holder.attribute_size(); ++number) {
    const ::onnx::AttributeProto& attribute = holder.attribute(number);
    if (!attribute.has_g()) continue;
    const model body = lifted(part, number, {});
    visit_log log;
    for (std::size_t i = 0; i < samples.size(); ++i) {
      if (holder.op_type() != "If") {
        iterate(holder, sample_of(operands, i), body, sample_of(part.inputs, i), reference, request, samples[i], log);
      } else if (is_true(operands.front().each[i]) == (attribute.name() == "then_branch")) {
        log.add(samples[i], sample_of(part.inputs, i), 0);
      }
    }
    if (log.count() == 0) continue;
    sample_set visits = log.samples();
    const model typed =
        lifted(part, number, std::span(visits.values).first(static_cast<std::size_t>(attribute.g().input_size())));
    out.push_back({{result, number}, typed, std::move(visits), attribute.name(), log.count()});
  }
  return out;
}

}  // namespace tool
