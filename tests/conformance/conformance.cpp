// Answers golden cases through the public API: conformance KIND FILE prints a JSON line for each.
#include <culprit/culprit.hpp>
#include <culprit/tensor/convert.hpp>
#include <iostream>
#include <map>
#include <set>

#include "support/toy_json.hpp"

namespace {

using toy::json;

json names(const toy::graph& g, const std::vector<int>& nodes) {
  json out = json::array();
  for (const int n : nodes) out.push_back(g[n].name);
  return out;
}

std::set<std::string> listed(const json& c, const char* key) { return c.value(key, std::set<std::string>()); }

template <class T>
std::optional<T> optional_field(const json& c, const char* key) {
  return c.contains(key) && !c[key].is_null() ? std::optional(c[key].get<T>()) : std::nullopt;
}

json fusions(const json& c) {
  const toy::graph g = toy::graph_from(c.at("graph"));
  const auto accelerator = listed(c, "accelerator");
  json groups = json::array();
  for (const auto& group : culprit::fusion_groups(g, [&](int n) { return accelerator.contains(g[n].name); }).groups) {
    groups.push_back(names(g, group));
  }
  return {{"groups", groups}};
}

json splits(const json& c) {
  const toy::graph g = toy::graph_from(c.at("graph"));
  const auto tag_of = [&](int n) {
    return optional_field<std::string>(c["graph"]["nodes"][static_cast<std::size_t>(n)], "tag");
  };
  try {
    json parts = json::array();
    for (const auto& [tag, body] : culprit::split_by_tags(g, c.at("tags"), tag_of).parts) {
      parts.push_back({{"tag", tag},
                       {"nodes", names(g, body.ops())},
                       {"inputs", names(g, body.inputs())},
                       {"constants", names(g, body.constants())},
                       {"outputs", names(g, body.outputs())}});
    }
    return {{"parts", parts}};
  } catch (const culprit::split_error& refusal) {
    using cause = culprit::split_error::cause;
    return {{"error", refusal.why() == cause::order      ? "order"
                      : refusal.why() == cause::untagged ? "untagged"
                                                         : "unknown_tag"}};
  }
}

culprit::findings traverse(culprit::hunt& hunt, const json& c) {
  namespace search = culprit::search;
  const std::string policy = c.at("policy");
  if (policy == "sequential") return hunt.search(search::sequential{});
  if (policy == "binary") return hunt.search(search::binary{});
  if (policy == "accumulate") return hunt.search(search::accumulate{});
  if (policy == "skip") return hunt.search(search::skip{c.at("skip_nodes")});
  if (policy == "defined") return hunt.search(search::defined{});
  if (policy == "block") return hunt.search(search::block{optional_field<bool>(c, "find_last_node")});
  throw culprit::bad_input("unknown policy " + policy);
}

json traversals(const json& c) {
  const toy::graph g = toy::graph_from(c.at("graph"));
  toy::backend candidate;
  for (const std::string& name : listed(c, "wrong")) candidate.faults.push_back({{g.find(name)}});
  for (const std::string& name : listed(c, "throws"))
    candidate.faults.push_back({.nodes = {g.find(name)}, .throws = true});

  const json settings = c.value("settings", json::object());
  culprit::options<toy::graph, toy::value> options{.find_all = settings.value("find_all", false),
                                                   .accumulate_error = settings.value("accumulate_error", false),
                                                   .all_outputs = settings.value("all_outputs", false),
                                                   .start = optional_field<std::string>(c, "start"),
                                                   .end = optional_field<std::string>(c, "end")};
  if (const auto excluded = listed(c, "exclude"); !excluded.empty()) {
    options.exclude = [&g, excluded](std::vector<int>& ops, auto, auto) {
      std::erase_if(ops, [&](int n) { return excluded.contains(g[n].name); });
    };
  }
  const auto inputs = g.inputs();
  culprit::hunt hunt(g, inputs, toy::backend{}, candidate, options);
  std::set<std::string> culprits;
  for (const culprit::finding& found : traverse(hunt, c).culprits) {
    for (const culprit::node_id n : found.nodes) culprits.insert(hunt.graph().name(n));
  }
  return {{"culprits", culprits}, {"probes", candidate.runs}};
}

/// The data repeats to fill the shape.
culprit::buffer tensor_from(const json& source) {
  using culprit::dtype;
  const std::map<std::string, dtype> types{{"float16", dtype::float16}, {"bfloat16", dtype::bfloat16},
                                           {"float32", dtype::float32}, {"float64", dtype::float64},
                                           {"int32", dtype::int32},     {"int64", dtype::int64},
                                           {"bool", dtype::boolean}};
  const dtype type = types.at(source.at("dtype"));
  const std::vector<std::int64_t> shape = source.at("shape");
  const json& data = source.at("data");
  const culprit::buffer wide(culprit::is_floating(type) ? dtype::float64 : dtype::int64, {shape.begin(), shape.end()});
  for (std::size_t i = 0; i < wide.size(); ++i) {
    const json& item = data.at(i % data.size());
    if (culprit::is_floating(type)) {
      wide.as<double>()[i] = item.is_string() ? std::stod(item.get<std::string>()) : item.get<double>();
    } else {
      wide.as<std::int64_t>()[i] = item;
    }
  }
  return culprit::convert(wide, type);
}

json closeness(const json& c) {
  const culprit::buffer a = tensor_from(c.at("baseline"));
  const culprit::buffer b = tensor_from(c.at("candidate"));
  const json options = c.value("options", json::object());
  const auto flag = [&](const char* name) { return options.value(name, false); };
  if (c.at("rule") == "same") {
    const culprit::rules::three_way rule{.tol = options.value("tol", 1e-4),
                                         .equal_nan = flag("equal_nan"),
                                         .ignore_non_fp = flag("ignore_non_fp"),
                                         .cosine = flag("cosine"),
                                         .larger_multiplier = flag("larger_multiplier"),
                                         .force_max_multiplier = flag("force_max_multiplier")};
    const bool has_truth = c.contains("truth") && !c["truth"].is_null();
    return (has_truth ? culprit::compare(a, b, tensor_from(c["truth"]), rule) : culprit::compare(a, b, rule)).passed;
  }
  // isclose gives integers a tolerance too, which culprit does only once they are floats.
  const culprit::rules::allclose rule{options.value("rtol", 1e-5), options.value("atol", 1e-8), flag("equal_nan"),
                                      true};
  const auto as_float = [](const culprit::buffer& t) {
    return culprit::is_floating(t.type()) ? t : culprit::convert(t, culprit::dtype::float64);
  };
  const culprit::buffer x = as_float(a);
  const culprit::buffer y = as_float(b);
  if (c.at("rule") == "allclose") return culprit::compare(x, y, rule).passed;
  json each = json::array();
  for (std::size_t i = 0; i < x.size(); ++i) {
    const auto element = [&](const culprit::buffer& t) {
      return culprit::tensor_view{t.data() + i * size_of(t.type()), t.type()};
    };
    each.push_back(culprit::compare(element(x), element(y), rule).passed);
  }
  return each;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, json (*)(const json&)> kinds{
      {"fusions", fusions}, {"splits", splits}, {"traversals", traversals}, {"closeness", closeness}};
  if (argc != 3 || !kinds.contains(argv[1]))
    throw culprit::bad_input("usage: conformance fusions|splits|traversals|closeness FILE");
  for (const json& c : toy::read_json(argv[2])) {
    json result;
    try {
      result = kinds.at(argv[1])(c);
    } catch (const culprit::error& refusal) {
      result = {{"error", refusal.what()}};
    }
    std::cout << json{{"id", c.at("id")}, {"result", result}} << '\n';
  }
  return 0;
} catch (const std::exception& failure) {
  std::cerr << "conformance: " << failure.what() << '\n';
  return 2;
}
