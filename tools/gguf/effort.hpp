#pragma once

#include <culprit/hunt.hpp>
#include <culprit/report/terminal.hpp>

#include "request.hpp"

namespace gguf_tool {

/// Thrown between two runs.
struct budget_ended : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The budget that all runs of one command share, and the display of their progress.
class effort {
 public:
  explicit effort(const request& asked) : asked_(asked) {}
  effort(const effort&) = delete;
  effort& operator=(const effort&) = delete;
  ~effort() { clear(); }

  /// Throws budget_ended.
  void check_time() const {
    if (tool::is_interrupted()) throw budget_ended("the search was cancelled");
    if (asked_.max_seconds && seconds() >= *asked_.max_seconds) throw budget_ended("the time ran out");
  }

  /// Before the candidate runs so many ops.
  void count_probe(std::size_t ops) {
    check_time();
    if (asked_.max_probes && probes_ >= *asked_.max_probes) throw budget_ended("the probe budget ran out");
    ++probes_;
    ops_ += ops;
  }

  /// One line that is rewritten on a terminal, and a line now and then elsewhere.
  void show(const std::string& text) {
    if (asked_.quiet || seconds() < next_line_) return;
    has_line_ = culprit::is_terminal(stderr) && !asked_.verbose;
    next_line_ = seconds() + (has_line_ ? 0.1 : 10);
    std::cerr << (has_line_ ? '\r' + text + "\x1b[K" : text + '\n');
  }

  void log(const std::string& text) const { std::cerr << (asked_.verbose ? text + '\n' : ""); }

  void clear() {
    if (std::exchange(has_line_, false)) std::cerr << "\r\x1b[K";
  }

  /// The library's search, on what is left.
  template <class G, class T>
  culprit::report search(const G& graph, const culprit::any_backend<G, T>& reference,
                         const culprit::any_backend<G, T>& candidate, const culprit::comparator<T>& judge,
                         double rounding) {
    culprit::options<G, T> options{
        .compare = judge, .limits = {.cancelled = tool::is_interrupted}, .blame_passes = false};
    if (asked_.max_probes) options.limits.probes = *asked_.max_probes - std::min(probes_, *asked_.max_probes);
    if (asked_.max_seconds) options.limits.time = std::chrono::duration<double>(*asked_.max_seconds - seconds());
    const culprit::indexed_graph whole(graph);
    if (asked_.verbose) options.on_step = [&](const culprit::step& s) { log(to_string(s, whole.index())); };
    if (!asked_.verbose && !asked_.quiet) options.on_progress = culprit::progress_display();
    clear();
    const std::vector<T> none;
    culprit::report report =
        culprit::find(graph, none, reference, candidate, culprit::search::adaptive{.rounding = rounding}, options);
    probes_ += report.probes;
    ops_ += report.ops_compiled;
    return report;
  }

  void add_cost_to(culprit::report& report) const {
    std::tie(report.probes, report.ops_compiled) = std::tie(probes_, ops_);
  }

 private:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  const request& asked_;
  std::size_t probes_ = 0, ops_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double next_line_ = 2;
  bool has_line_ = false;
};

}  // namespace gguf_tool
