#pragma once

#include <culprit/config.hpp>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace culprit {

/// One compile, or one failure of a compiled graph. Times are in seconds.
struct compile_metrics {
  std::size_t function = 0;                    ///< which of the guard's graphs, from 0
  std::size_t compile = 0;                     ///< which of that graph's records, from 0
  double start = 0;                            ///< since the guard was made
  double total_time = 0;                       ///< with saving and searching
  double backend_start = 0, backend_time = 0;  ///< in the compile function
  std::size_t nodes = 0, ops = 0, inputs = 0;
  std::size_t guards = 0;                             ///< one for each tensor, and the compiler's conditions
  std::size_t cache_size = 0, object_cache_size = 0;  ///< before it: of the graph, and of the object that called
  std::vector<std::string> restart_reasons{}, recompile_reasons{};
  /// Empty, or skipped, unsupported, limit, export, compile, internal, run or accuracy.
  std::string failure{};
  std::string failure_text{};
  std::string result = "compiled";  ///< or healed, reference or thrown
  std::filesystem::path bundle{};
};

/// A line of JSON for each record. docs/formats.md lists the fields.
CULPRIT_LINKAGE std::string to_json_lines(std::span<const compile_metrics> records);

/// In Chrome's trace event format, which Perfetto opens.
CULPRIT_LINKAGE std::string to_trace(std::span<const compile_metrics> records);

}  // namespace culprit

#ifndef CULPRIT_COMPILED
#include <culprit/guard/detail/metrics.ipp>
#endif
