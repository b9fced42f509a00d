#pragma once

#include <culprit/guard/metrics.hpp>
#include <nlohmann/json.hpp>

namespace culprit {

namespace detail {

inline nlohmann::json metrics_json(const compile_metrics& m) {
  return {{"version", 1},
          {"function", m.function},
          {"compile", m.compile},
          {"start", m.start},
          {"total_time", m.total_time},
          {"backend_time", m.backend_time},
          {"nodes", m.nodes},
          {"ops", m.ops},
          {"inputs", m.inputs},
          {"guards", m.guards},
          {"cache_size", m.cache_size},
          {"object_cache_size", m.object_cache_size},
          {"restart_reasons", m.restart_reasons},
          {"recompile_reasons", m.recompile_reasons},
          {"failure", m.failure},
          {"failure_text", m.failure_text},
          {"result", m.result},
          {"bundle", m.bundle.string()}};
}

inline std::string json_line(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

}  // namespace detail

std::string to_json_lines(std::span<const compile_metrics> records) {
  std::string out;
  for (const compile_metrics& m : records) out += detail::json_line(detail::metrics_json(m));
  return out;
}

std::string to_trace(std::span<const compile_metrics> records) {
  nlohmann::json events = nlohmann::json::array();
  const auto add = [&](const std::string& name, double start, double length) -> nlohmann::json& {
    // Whole microseconds at both ends, so that rounding cannot push a slice out of its parent.
    const auto micros = [](double seconds) { return static_cast<std::int64_t>(seconds * 1e6); };
    return events.emplace_back(nlohmann::json{{"name", name},
                                              {"cat", "culprit"},
                                              {"ph", "X"},
                                              {"pid", 1},
                                              {"tid", 1},
                                              {"ts", micros(start)},
                                              {"dur", micros(start + length) - micros(start)}});
  };
  for (const compile_metrics& m : records) {
    add((m.failure.empty() ? "compile " : m.failure + " failure ") + std::to_string(m.function) + '/' +
            std::to_string(m.compile),
        m.start, m.total_time)["args"] = detail::metrics_json(m);
    if (m.backend_time > 0) add("backend", m.backend_start, m.backend_time);
  }
  return detail::json_line({{"traceEvents", std::move(events)}, {"displayTimeUnit", "ms"}});
}

}  // namespace culprit
