#include "nested/rewrite.hpp"

namespace tool {
namespace {

using name_set = std::unordered_set<std::string>;

/// Also in its bodies.
name_set names_made_in(::onnx::GraphProto& graph) {
  name_set out;
  for_each_graph(graph, [&](const ::onnx::GraphProto& each) {
    for (const auto& input : each.input()) out.insert(input.name());
    for (const auto& t : each.initializer()) out.insert(t.name());
    for (const auto& t : each.sparse_initializer()) out.insert(t.values().name());
    for (const auto& node : each.node()) out.insert(node.output().begin(), node.output().end());
  });
  out.erase("");
  return out;
}

std::string name_not_in(const std::string& name, name_set& taken) {
  std::string out = name;
  for (int number = 2; !taken.insert(out).second; ++number) out = name + "/culprit." + std::to_string(number);
  return out;
}

void add_identity(::onnx::GraphProto& graph, const std::string& from, const std::string& to) {
  ::onnx::NodeProto& node = *graph.add_node();
  node.set_op_type("Identity");
  node.add_input(from);
  node.add_output(to);
}

bool is_made_by_node(const ::onnx::GraphProto& graph, const std::string& name) {
  return std::ranges::any_of(graph.node(),
                             [&](const auto& node) { return std::ranges::count(node.output(), name) > 0; });
}

/// A lifted body has copies of what it read from outside. Those that the host still has are dropped, and new weights go
/// to the host, where the other bodies can share them. Only its first inputs are its own.
::onnx::GraphProto sharing_with(::onnx::GraphProto& host, const model& lifted, int own_inputs) {
  std::unordered_map<std::string, const google::protobuf::Message*> makers;
  for (const auto& t : host.initializer()) makers[t.name()] = &t;
  for (const auto& node : host.node()) makers[node.output().empty() ? "" : node.output(0)] = &node;
  const name_set taken = names_made_in(host);
  name_set local;
  ::onnx::GraphProto body;
  for (const auto* input : std::span(lifted.inputs()).first(static_cast<std::size_t>(own_inputs)))
    local.insert((*body.add_input() = *input).name());
  for (const model::entry& e : lifted.entries()) {
    if (e.kind == culprit::node_kind::input || e.outputs.empty()) continue;
    const google::protobuf::Message* own = e.node;
    if (e.initializer != nullptr) own = e.initializer;
    const auto theirs = makers.find(e.outputs.front());
    const bool is_copy =
        own != nullptr && theirs != makers.end() &&
        std::ranges::none_of(e.inputs, [&](const std::string& name) { return local.contains(name); }) &&
        own->SerializeAsString() == theirs->second->SerializeAsString();
    if (is_copy) continue;
    const bool is_new_weight = e.initializer != nullptr && !taken.contains(e.outputs.front());
    add_entry(is_new_weight ? host : body, e);
    if (!is_new_weight) local.insert(e.outputs.begin(), e.outputs.end());
  }
  *body.mutable_output() = lifted.proto().graph().output();
  return body;
}

void replace_body(::onnx::GraphProto& host, ::onnx::GraphProto& place, const model& lifted) {
  ::onnx::GraphProto old, added;
  old.Swap(&place);
  ::onnx::GraphProto body = sharing_with(host, lifted, old.input_size());
  name_set taken = names_made_in(host);
  for (const std::string& name : taken) added.add_input()->set_name(name);
  const ::onnx::GraphProto ends = add_body(added, std::move(body), {});
  // The old types hold for all inputs, and not only for the samples.
  *added.mutable_input() = old.input();
  for (int i = 0; i < ends.input_size(); ++i) added.mutable_input(i)->set_name(ends.input(i).name());
  taken.merge(names_made_in(added));
  name_set returned;
  for (int i = 0; i < old.output_size(); ++i) {
    std::string name = ends.output(i).name();
    if (!is_made_by_node(added, name) || !returned.insert(name).second)
      add_identity(added, ends.output(i).name(), name = name_not_in(name, taken));
    (*added.add_output() = old.output(i)).set_name(name);
  }
  added.set_name(old.name());
  place = std::move(added);
}

}  // namespace

void for_each_graph(::onnx::GraphProto& graph, const std::function<void(::onnx::GraphProto&)>& visit) {
  visit(graph);
  for (auto& node : *graph.mutable_node()) {
    for (auto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) for_each_graph(*attribute.mutable_g(), visit);
    }
  }
}

void rename_values(::onnx::GraphProto& graph, const std::function<void(std::string&)>& rename) {
  for_each_graph(graph, [&](::onnx::GraphProto& each) {
    for (auto* list : {each.mutable_input(), each.mutable_output(), each.mutable_value_info()}) {
      for (auto& declared : *list) rename(*declared.mutable_name());
    }
    for (auto& t : *each.mutable_initializer()) rename(*t.mutable_name());
    for (auto& t : *each.mutable_sparse_initializer()) rename(*t.mutable_values()->mutable_name());
    for (auto& node : *each.mutable_node()) {
      for (auto* names : {node.mutable_input(), node.mutable_output()}) {
        for (std::string& name : *names) {
          if (!name.empty()) rename(name);
        }
      }
    }
  });
}

void set_aside(::onnx::GraphProto& graph, const std::unordered_set<std::string>& values) {
  const auto rename = [&](std::string& name) { name += values.contains(name) ? "/culprit.replaced" : ""; };
  for (auto& t : *graph.mutable_initializer()) rename(*t.mutable_name());
  for (auto& node : *graph.mutable_node()) {
    for (std::string& name : *node.mutable_output()) rename(name);
  }
}

void add_entry(::onnx::GraphProto& graph, const model::entry& e) {
  if (e.node != nullptr) *graph.add_node() = *e.node;
  if (e.initializer != nullptr) *graph.add_initializer() = *e.initializer;
  if (e.sparse != nullptr) *graph.add_sparse_initializer() = *e.sparse;
}

void merge_headers(::onnx::ModelProto& into, const ::onnx::ModelProto& other) {
  into.set_ir_version(std::max({into.ir_version(), other.ir_version(), std::int64_t{4}}));
  const auto domain_of = [](const auto& opset) { return opset.domain() == "ai.onnx" ? "" : opset.domain(); };
  for (const auto& opset : other.opset_import()) {
    if (std::ranges::count(into.opset_import(), domain_of(opset), domain_of) == 0) *into.add_opset_import() = opset;
  }
  const auto name_of = [](const auto& function) { return function.domain() + ' ' + function.name(); };
  for (const auto& function : other.functions()) {
    if (std::ranges::count(into.functions(), name_of(function), name_of) == 0) *into.add_functions() = function;
  }
}

model tidied(const model& loose) {
  const culprit::indexed_graph whole(loose);
  const culprit::graph_index& index = whole.index();
  std::vector<bool> is_live(index.node_count());
  for (const culprit::value_id v : index.outputs()) is_live[to_index(index.producer(v))] = true;
  for (std::size_t id = is_live.size(); id-- > 0;) {
    for (const culprit::value_id v : index.inputs(static_cast<culprit::node_id>(id))) {
      if (is_live[id]) is_live[to_index(index.producer(v))] = true;
    }
  }
  ::onnx::ModelProto proto = loose.proto();
  ::onnx::GraphProto& graph = *proto.mutable_graph();
  graph.clear_node();
  graph.clear_initializer();
  graph.clear_sparse_initializer();
  std::unordered_set<std::string> values;
  for (std::size_t id = 0; id < is_live.size(); ++id) {
    const model::entry& e = loose.entries()[whole.handle(static_cast<culprit::node_id>(id))];
    if (!is_live[id] && e.kind != culprit::node_kind::input) continue;
    add_entry(graph, e);
    values.insert(e.outputs.begin(), e.outputs.end());
  }
  for (auto* list : {graph.mutable_input(), graph.mutable_value_info()}) {
    const auto is_gone = [&](const auto& declared) { return !values.contains(declared.name()); };
    list->erase(std::remove_if(list->begin(), list->end(), is_gone), list->end());
  }
  return model(std::move(proto), loose.data_folder());
}

::onnx::GraphProto add_body(::onnx::GraphProto& into, ::onnx::GraphProto body,
                            std::map<std::string, std::string> bound) {
  const name_set own = names_made_in(body), theirs = names_made_in(into);
  name_set taken = own, node_names;
  taken.insert(theirs.begin(), theirs.end());
  for (const std::string& name : own) {
    if (theirs.contains(name) && !bound.contains(name)) bound[name] = name_not_in(name, taken);
  }
  rename_values(body, [&](std::string& name) { name = bound.contains(name) ? bound[name] : name; });
  for (const auto& node : into.node()) node_names.insert(node.name());
  for (auto& node : *body.mutable_node()) {
    if (!node.name().empty()) node.set_name(name_not_in(node.name(), node_names));
  }
  ::onnx::GraphProto ends;
  ends.mutable_input()->Swap(body.mutable_input());
  ends.mutable_output()->Swap(body.mutable_output());
  // Sizes that a body declares are often those of the export's example.
  body.clear_value_info();
  body.clear_name();
  into.MergeFrom(body);
  return ends;
}

void add_body_as(::onnx::GraphProto& into, ::onnx::GraphProto body, std::map<std::string, std::string> bound,
                 const std::vector<std::string>& results) {
  const int count = std::min(body.output_size(), static_cast<int>(results.size()));
  for (int i = 0; i < count; ++i) {
    const std::string &own = body.output(i).name(), &result = results[static_cast<std::size_t>(i)];
    if (!result.empty() && is_made_by_node(body, own)) bound.try_emplace(own, result);
  }
  // The body's other values must keep clear of these too.
  const int inputs = into.input_size();
  for (const std::string& result : results) into.add_input()->set_name(result);
  const ::onnx::GraphProto ends = add_body(into, std::move(body), std::move(bound));
  into.mutable_input()->DeleteSubrange(inputs, into.input_size() - inputs);
  for (int i = 0; i < count; ++i) {
    const std::string& result = results[static_cast<std::size_t>(i)];
    if (!result.empty() && ends.output(i).name() != result) add_identity(into, ends.output(i).name(), result);
  }
}

model with_body(const model& host, const body_place& place, const model& lifted) {
  ::onnx::ModelProto proto = host.with_data_folder(lifted.data_folder()).proto();
  ::onnx::GraphProto& graph = *proto.mutable_graph();
  merge_headers(proto, lifted.header());
  if (place.attribute == body_place::inlined) {
    std::vector<std::string> results;
    for (const auto& output : lifted.proto().graph().output()) results.push_back(output.name());
    set_aside(graph, {results.begin(), results.end()});
    add_body_as(graph, sharing_with(graph, lifted, 0), {}, results);
  }
  for (int i = 0; place.attribute != body_place::inlined && i < graph.node_size(); ++i) {
    if (std::ranges::count(graph.node(i).output(), place.holder_result) > 0)
      replace_body(graph, *graph.mutable_node(i)->mutable_attribute(place.attribute)->mutable_g(), lifted);
  }
  return model(std::move(proto), lifted.data_folder());
}

}  // namespace tool
