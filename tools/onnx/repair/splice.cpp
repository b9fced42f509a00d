#include "repair/splice.hpp"

#include <set>

#include "common/paths.hpp"
#include "nested/rewrite.hpp"
#include "repair/float_views.hpp"

namespace tool {
namespace {

constexpr std::string_view restored_stem = "/culprit.restored";

/// A model that was repaired before has names with a mark already.
std::string unused_mark(const model& m) {
  std::string mark(restored_stem);
  for (const model::entry& e : m.entries()) {
    for (const std::string& name : e.outputs) {
      while (name.find(mark) != std::string::npos) mark += '+';
    }
  }
  return mark;
}

std::filesystem::path folder_of_both(std::filesystem::path one, const std::filesystem::path& other) {
  while (!lies_in(other, one) && one.has_relative_path()) one = one.parent_path();
  return one;
}

model with_own_node_names(const model& m) {
  ::onnx::ModelProto proto = m.proto();
  std::unordered_set<std::string> taken;
  for (const auto& node : proto.graph().node()) taken.insert(node.name());
  for (auto& node : *proto.mutable_graph()->mutable_node()) {
    const std::string own = node.name().substr(0, node.name().rfind(restored_stem));
    if (taken.insert(own).second) node.set_name(own);
  }
  return model(std::move(proto), m.data_folder());
}

class splicer {
 public:
  splicer(const model_pair& pair, const model& second)
      : pair_(pair),
        first_(pair.first),
        mark_(unused_mark(second)),
        folder_(folder_of_both(pair.first.graph().data_folder(), second.data_folder())),
        source_(first_.graph().with_data_folder(folder_)),
        proto_(second.with_data_folder(folder_).proto()) {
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
    set_aside(*proto_.mutable_graph(), replaced);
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
    merge_headers(proto_, pair_.first.graph().header());
    bypass_float_views(*proto_.mutable_graph());
    return with_own_node_names(tidied(model(std::move(proto_), folder_)));
  }

 private:
  [[nodiscard]] std::string marked(const std::string& name) const { return name.empty() ? name : name + mark_; }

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
    const bool is_incoming = to.ends_with(mark_) && !from.ends_with(mark_);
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

  void add_nodes_of_first(const culprit::region_ids& ids) {
    ::onnx::GraphProto graph;
    for (const auto* nodes : {&ids.constants, &ids.ops}) {
      for (const culprit::node_id n : *nodes) add_entry(graph, source_.entries()[first_.handle(n)]);
    }

    const auto rename = [&](std::string& name) {
      name = marked(name);
      if (aliases_.contains(name)) name = aliases_[name];
    };
    rename_values(graph, rename);
    for (auto& node : *graph.mutable_node()) node.set_name(marked(node.name()));
    proto_.mutable_graph()->MergeFrom(graph);
    proto_.mutable_graph()->MergeFrom(links_);
  }

  const model_pair& pair_;
  const culprit::indexed_graph<model>& first_;
  std::string mark_;
  std::filesystem::path folder_;
  model source_;  // the first, as seen from that folder
  ::onnx::ModelProto proto_;
  ::onnx::GraphProto links_;
  std::unordered_map<std::string, const culprit::value_match*> matches_;  // by the first model's name
  std::unordered_map<std::string, std::string> aliases_;                  // from a marked name to the second's
};

}  // namespace

model splice(const model_pair& pair, const model& second, const piece_list& restored) {
  return splicer(pair, second).put_back(restored);
}

}  // namespace tool
