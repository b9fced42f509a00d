#pragma once

#include <cmath>
#include <culprit/report/detail/phrases.hpp>
#include <culprit/tensor/detail/file.hpp>
#include <nlohmann/json.hpp>
#include <string>

namespace culprit {
namespace detail {

using json = nlohmann::ordered_json;

inline constexpr int report_version = 1;

/// JSON has no words for NaN and infinity, so they become strings.
inline json number_json(double x) { return std::isfinite(x) ? json(x) : json(brief(x)); }

inline json element_json(const element_value& value) {
  if (const auto* real = std::get_if<double>(&value)) return number_json(*real);
  if (const auto* whole = std::get_if<std::int64_t>(&value)) return *whole;
  if (const auto* natural = std::get_if<std::uint64_t>(&value)) return *natural;
  const auto z = std::get<std::complex<double>>(value);
  return json::array({number_json(z.real()), number_json(z.imag())});
}

inline json dims_json(const dims& items) { return std::vector<std::int64_t>(items.begin(), items.end()); }

inline json comparison_json(const comparison& c) {
  json out{{"elements", c.elements}, {"mismatches", c.mismatches}};
  if (!c.path.empty()) out["path"] = c.path;
  if (!c.reason.empty()) out["reason"] = c.reason;
  if (!c.problem.empty()) {
    out["problem"] = c.problem;
    return out;
  }
  out["dtype"] = to_string(c.expected.type);
  out["shape"] = dims_json(c.expected.shape);
  out["max_abs_error"] = number_json(c.max_abs_error);
  out["nmse"] = number_json(c.nmse);
  out["cosine"] = number_json(c.cosine);
  if (c.worst) {
    out["worst"] = {{"at", dims_json(c.worst->coordinates)},
                    {"expected", element_json(c.worst->expected)},
                    {"actual", element_json(c.worst->actual)}};
  }
  return out;
}

class report_writer {
 public:
  explicit report_writer(const report& r) : report_(r), graph_(*r.graph) {}

  [[nodiscard]] json all() const {
    const report& r = report_;
    json out{{"version", report_version},  {"verdict", to_string(r.verdict)}, {"search", r.policy},
             {"probes", r.probes},         {"ops_compiled", r.ops_compiled},  {"pass_runs", r.pass_runs},
             {"ops", graph_.ops().size()}, {"intermittent", r.intermittent}};
    out["rule"] = r.rule;
    if (r.verdict == verdict::unexplained) out["reason"] = to_string(r.reason);
    if (!r.covered.empty()) out["covered"] = r.covered;
    if (r.amplifier) {
      out["amplifier"] = of(r.amplifier->node);
      out["amplifier"].update({{"from", number_json(r.amplifier->from)}, {"to", number_json(r.amplifier->to)}});
    }
    for (const auto& [term, text] : r.subject) out["subject"][term] = text;
    if (r.matching) {
      out["matching"] = {{"pieces", r.matching->pieces},
                         {"largest_piece", r.matching->largest_piece},
                         {"second_ops", r.matching->second->ops().size()},
                         {"runs", r.matching->runs}};
    }
    if (r.cure) out["cure"] = *r.cure;
    if (!r.stopped.empty()) out["stopped"] = r.stopped;
    if (!r.obstacle.empty()) out["obstacle"] = r.obstacle;
    if (!r.warnings.empty()) out["warnings"] = r.warnings;
    for (const auto& [type, count] : unsupported_by_type(r))
      out["unsupported"].push_back({{"op", type}, {"count", count}});
    if (!r.bodies.empty()) out["bodies"] = r.bodies;
    out["culprits"] = each(r.culprits);
    for (std::size_t i = 0; i < r.summaries.size(); ++i) {
      json& entry = out["culprits"][i];
      entry["attributes"] = r.summaries[i].attributes;
      entry["inputs"] = json::array();
      for (const auto& [name, type] : r.summaries[i].inputs)
        entry["inputs"].push_back({{"name", name}, {"type", type}});
    }
    for (const std::size_t number : entries_of(r)) {
      if (r.culprits[number].like)
        out["alike"].push_back({{"summary", alike_text(r, number)}, {"culprits", look_alikes_of(r, number)}});
    }
    out["doubts"] = each(r.doubts);
    out["harmless"] = each(r.harmless);
    out["drift"] = each(r.drift);
    out["other_failures"] = json::array();
    for (const outcome& other : r.other_failures) out["other_failures"].push_back(with_region(other));
    if (r.whole) out["whole"] = of(*r.whole);
    if (r.healed) out["healed"] = of(*r.healed);
    if (r.smallest_failing) out["smallest_failing"] = with_region(*r.smallest_failing);
    out["plan"] = each(r.plan.parts);
    out["steps"] = each(r.steps);
    return out;
  }

 private:
  template <class Items>
  [[nodiscard]] json each(const Items& items) const {
    json out = json::array();
    for (const auto& item : items) out.push_back(of(item));
    return out;
  }

  [[nodiscard]] json names(const auto& ids) const {
    json out = json::array();
    for (const auto id : ids) out.push_back(graph_.name(id));
    return out;
  }

  [[nodiscard]] static json node_in(const graph_index& graph, node_id n) {
    json outputs = json::array();
    for (const value_id v : graph.outputs(n)) outputs.push_back(graph.name(v));
    return {{"name", graph.name(n)}, {"op", graph.op(n)}, {"outputs", std::move(outputs)}};
  }

  [[nodiscard]] json of(node_id n) const {
    json out = node_in(graph_, n);
    if (report_.inside.contains(n)) out["inside"] = report_.inside.at(n);
    return out;
  }

  [[nodiscard]] json of(const outcome& result) const {
    json out{{"status", to_string(result.kind)}, {"score", number_json(result.score)}};
    if (!result.message.empty()) out["message"] = result.message;
    if (!result.log.empty()) out["log"] = result.log;
    if (!result.wrong.empty()) out["value"] = graph_.name(result.wrong.front());
    if (result.difference) out["difference"] = comparison_json(*result.difference);
    return out;
  }

  [[nodiscard]] json with_region(const outcome& result) const {
    json out = of(result);
    if (result.region) out["region"] = names(result.region->ops);
    return out;
  }

  [[nodiscard]] json of(const finding& found) const {
    json out{{"failure", to_string(found.failure)},
             {"nodes", each(found.nodes)},
             {"minimal", found.minimal},
             {"evidence", with_region(found.evidence)}};
    if (report_.matching) out["counterpart"] = json::array();
    for (const node_id n : found.counterpart) out["counterpart"].push_back(node_in(*report_.matching->second, n));
    if (!found.victims.empty()) out["victims"] = names(found.victims);
    if (!found.untested.empty()) out["untested"] = names(found.untested);
    if (found.cure) out["cured_by_disabling"] = *found.cure;
    out["proof"] = each(found.proof);
    return out;
  }

  [[nodiscard]] json of(const proof_run& run) const {
    return {{"role", run.role},
            {"ops", run.region ? run.region->ops.size() : 0},
            {"failures", run.failures},
            {"passes", run.passes}};
  }

  [[nodiscard]] json of(const doubt& suspect) const {
    return {{"nodes", each(suspect.nodes)}, {"reason", suspect.reason}, {"evidence", with_region(suspect.evidence)}};
  }

  [[nodiscard]] json of(const error_source& source) const {
    json out = of(source.node);
    out["added"] = number_json(source.added);
    out["share"] = number_json(source.share);
    return out;
  }

  [[nodiscard]] json of(const fallback_plan::part& part) const {
    return {{"tag", part.tag}, {"backend", to_string(part.backend)}, {"nodes", names(part.ops)}};
  }

  [[nodiscard]] json of(const step& s) const {
    return {{"ops", s.result.region->ops.size()},
            {"status", to_string(s.result.kind)},
            {"score", number_json(s.result.score)},
            {"conclusion", s.conclusion}};
  }

  const report& report_;
  const graph_index& graph_;
};

/// Names are not always valid UTF-8, and JSON must be.
inline std::string dump_json(const json& value, int indent = 1) {
  return value.dump(indent, ' ', false, json::error_handler_t::replace) + '\n';
}

}  // namespace detail

/// The report as JSON text. docs/formats.md lists the fields.
inline std::string to_json(const report& r) { return detail::dump_json(detail::report_writer(r).all()); }

inline void save_json(const std::filesystem::path& file, const report& r) { detail::write_file(file, to_json(r)); }

}  // namespace culprit
