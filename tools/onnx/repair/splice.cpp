#include "repair/splice.hpp"

#include <set>

#include "common/paths.hpp"
#include "repair/float_views.hpp"

namespace tool {
namespace {

constexpr std::string_view restored_mark = "/culprit.restored";

std::filesystem::path folder_of_both(std::filesystem::path one, const std::filesystem::path& other) {
  while (!lies_in(other, one) && one.has_relative_path()) one = one.parent_path();
  return one;
}

/// Also in its bodies.
void rename_values(::onnx::NodeProto& node, const std::function<void(std::string&)>& rename) {
  for (auto* names : {node.mutable_input(), node.mutable_output()}) {
    for (std::string& name : *names) rename(name);
  }
  for (auto& attribute : *node.mutable_attribute()) {
    if (!attribute.has_g()) continue;
    ::onnx::GraphProto& body = *attribute.mutable_g();
    for (auto& inner : *body.mutable_node()) rename_values(inner, rename);
    for (auto& t : *body.mutable_initializer()) rename(*t.mutable_name());
    for (auto* list : {body.mutable_input(), body.mutable_output(), body.mutable_value_info()}) {
      for (auto& declared : *list) rename(*declared.mutable_name());
    }
  }
}

void add_entry(::onnx::GraphProto& graph, const model::entry& e) {
  if (e.node != nullptr) *graph.add_node() = *e.node;
  if (e.initializer != nullptr) *graph.add_initializer() = *e.initializer;
  if (e.sparse != nullptr) *graph.add_sparse_initializer() = *e.sparse;
}

/// Sorts the nodes, and drops all that the outputs do not need.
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
  std::unordered_set<std::string> values, node_names;
  for (std::size_t id = 0; id < is_live.size(); ++id) {
    const model::entry& e = loose.entries()[whole.handle(static_cast<culprit::node_id>(id))];
    if (!is_live[id] && e.kind != culprit::node_kind::input) continue;
    add_entry(graph, e);
    values.insert(e.outputs.begin(), e.outputs.end());
    if (e.node != nullptr) node_names.insert(e.node->name());
  }
  for (auto* list : {graph.mutable_input(), graph.mutable_value_info()}) {
    const auto is_gone = [&](const auto& declared) { return !values.contains(declared.name()); };
    list->erase(std::remove_if(list->begin(), list->end(), is_gone), list->end());
  }
  for (auto& node : *graph.mutable_node()) {
    const std::string own = node.name().substr(0, node.name().rfind(restored_mark));
    if (node_names.insert(own).second) node.set_name(own);
  }
  return model(std::move(proto), loose.data_folder());
}

class splicer {
 public:
  explicit splicer(const model_pair& pair)
      : pair_(pair),
        first_(pair.first),
        folder_(folder_of_both(pair.first.graph().data_folder(), pair.second.graph().data_folder())),
        source_(first_.graph().with_data_folder(folder_)),
        proto_(pair.second.graph().with_data_folder(folder_).proto()) {
    for (const auto& match : pair.pieces.matches) matches_.try_emplace(first_.handle(match.value.first), &match);
  }

  model put_back(const piece_list& restored) && {
    std::vector<culprit::value_id> results;
    std::unordered_set<std::string> replaced;
    for (const std::uint32_t number : restored) {
      for (const std::uint32_t m : pair_.pieces.pieces[number].outputs) {
        const auto& match = pair_.pieces.matches[m];
        results.push_back(match.value.first);
        const std::string theirs = m < pair_.pieces.input_count + pair_.pieces.output_count
                                       ? declare_output(match)
                                       : pair_.second.handle(match.value.second);
        if (replaced.insert(theirs).second)
          link(marked(first_.handle(match.value.first)), theirs, match, match.type.second);
      }
    }
    set_aside(replaced);
    // They may have been inferred from the fault.
    if (!restored.empty()) proto_.mutable_graph()->clear_value_info();
    const culprit::region_ids ids =
        culprit::region(first_, pair_.pieces.ops_of(restored, culprit::side::reference), results).ids();
    std::set<culprit::value_id> entering(ids.inputs.begin(), ids.inputs.end());
    for (const culprit::value_id v : results) {
      if (first_.index().kind(first_.index().producer(v)) == culprit::node_kind::input) entering.insert(v);
    }
    for (const culprit::value_id v : entering) feed(first_.handle(v));
    add_nodes_of_first(ids);
    merge_headers();
    bypass_float_views(*proto_.mutable_graph());
    return tidied(model(std::move(proto_), folder_));
  }

 private:
  static std::string marked(const std::string& name) { return name.empty() ? name : name + std::string(restored_mark); }

  /// The second model may declare what its fault gives. It keeps its name, unless that is an input's too.
  std::string declare_output(const culprit::value_match& match) {
    const std::string& theirs = pair_.second.handle(match.value.second);
    const std::string& own = first_.handle(match.value.first);
    const bool is_input =
        pair_.second.index().kind(pair_.second.index().producer(match.value.second)) == culprit::node_kind::input;
    std::string name = !is_input                                          ? theirs
                       : pair_.second.graph().declaration(own) == nullptr ? own
                                                                          : own + "/culprit.output";
    for (auto& output : *proto_.mutable_graph()->mutable_output()) {
      if (output.name() != theirs) continue;
      output = *pair_.first.graph().declaration(own);
      output.set_name(name);
      if (match.type.second)
        output.mutable_type()->mutable_tensor_type()->set_elem_type(culprit::onnx::to_element_type(*match.type.second));
    }
    return name;
  }

  /// The two names become one, unless the value must be converted between them.
  void link(const std::string& from, const std::string& to, const culprit::value_match& match,
            std::optional<culprit::dtype> type) {
    const bool is_incoming = to.ends_with(restored_mark) && !from.ends_with(restored_mark);
    if (type && match.type.first && match.type.second && match.type.first != match.type.second) {
      ::onnx::AttributeProto& target = *add_link("Cast", from, to).add_attribute();
      target.set_name("to");
      target.set_type(::onnx::AttributeProto::INT);
      target.set_i(culprit::onnx::to_element_type(*type));
    } else if (!aliases_.try_emplace(is_incoming ? to : from, is_incoming ? from : to).second) {
      add_link("Identity", is_incoming ? from : aliases_.at(from), is_incoming ? aliases_.at(to) : to);
    }
  }

  ::onnx::NodeProto& add_link(const char* op, const std::string& from, const std::string& to) {
    ::onnx::NodeProto& node = *links_.add_node();
    node.set_op_type(op);
    node.add_input(from);
    node.add_output(to);
    return node;
  }

  void feed(const std::string& name) {
    const auto& match = *matches_.at(name);
    if (match.value.second != culprit::no_value)
      return link(pair_.second.handle(match.value.second), marked(name), match, match.type.first);
    *proto_.mutable_graph()->add_input() = *pair_.first.graph().declaration(name);
    aliases_[marked(name)] = name;
  }

  void set_aside(const std::unordered_set<std::string>& replaced) {
    const auto rename = [&](std::string& name) { name += replaced.contains(name) ? "/culprit.replaced" : ""; };
    for (auto& t : *proto_.mutable_graph()->mutable_initializer()) rename(*t.mutable_name());
    for (auto& node : *proto_.mutable_graph()->mutable_node()) {
      for (std::string& name : *node.mutable_output()) rename(name);
    }
  }

  void add_nodes_of_first(const culprit::region_ids& ids) {
    ::onnx::GraphProto graph;
    for (const auto* nodes : {&ids.constants, &ids.ops}) {
      for (const culprit::node_id n : *nodes) add_entry(graph, source_.entries()[first_.handle(n)]);
    }

    const auto rename = [&](std::string& name) {
      name = marked(name);
      if (aliases_.contains(name)) name = aliases_[name];
    };
    for (auto& t : *graph.mutable_initializer()) rename(*t.mutable_name());
    for (auto& t : *graph.mutable_sparse_initializer()) rename(*t.mutable_values()->mutable_name());
    for (auto& node : *graph.mutable_node()) {
      node.set_name(marked(node.name()));
      rename_values(node, rename);
    }
    proto_.mutable_graph()->MergeFrom(graph);
    proto_.mutable_graph()->MergeFrom(links_);
  }

  void merge_headers() {
    const ::onnx::ModelProto& theirs = pair_.first.graph().header();
    proto_.set_ir_version(std::max({proto_.ir_version(), theirs.ir_version(), std::int64_t{4}}));
    const auto domain_of = [](const auto& opset) { return opset.domain() == "ai.onnx" ? "" : opset.domain(); };
    for (const auto& opset : theirs.opset_import()) {
      if (std::ranges::count(proto_.opset_import(), domain_of(opset), domain_of) == 0)
        *proto_.add_opset_import() = opset;
    }
    const auto name_of = [](const auto& function) { return function.domain() + ' ' + function.name(); };
    for (const auto& function : theirs.functions()) {
      if (std::ranges::count(proto_.functions(), name_of(function), name_of) == 0) *proto_.add_functions() = function;
    }
  }

  const model_pair& pair_;
  const culprit::indexed_graph<model>& first_;
  std::filesystem::path folder_;
  model source_;  // the first, as seen from that folder
  ::onnx::ModelProto proto_;
  ::onnx::GraphProto links_;
  std::unordered_map<std::string, const culprit::value_match*> matches_;  // by the first model's name
  std::unordered_map<std::string, std::string> aliases_;                  // from a marked name to the second's
};

}  // namespace

model splice(const model_pair& pair, const piece_list& restored) { return splicer(pair).put_back(restored); }

}  // namespace tool
