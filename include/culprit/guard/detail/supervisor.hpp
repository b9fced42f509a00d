#pragma once

#include <chrono>
#include <culprit/guard/detail/failure_recorder.hpp>
#include <culprit/guard/detail/healing.hpp>
#include <culprit/guard/detail/overwritten.hpp>
#include <culprit/guard/hooks.hpp>
#include <culprit/guard/metrics.hpp>
#include <mutex>

namespace culprit::detail {

/// What all the graphs of one guard share.
template <graph G, class T>
struct supervisor {
  explicit supervisor(std::shared_ptr<const compiler_pair<G, T>> pair)
      : compilers(std::move(pair)), options(compilers->options) {}

  [[nodiscard]] double now() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - made).count();
  }

  void record(compile_metrics m) {
    m.total_time = now() - m.start;
    metrics.push_back(m);
    on_metrics(m);
  }

  /// What to run after a failure; or it throws. Either way the failure is recorded.
  compiled<T> recover(const region<G>& whole, arguments<const T> inputs, const guard_failure& failure,
                      const failure_recorder<G, T>& known, compile_metrics& m) {
    m.failure = failure.kind;
    m.failure_text = failure_text(failure.result);
    std::string text = (failure.kind == "accuracy"   ? "the compiled graph is wrong: "
                        : failure.kind == "run"      ? "the compiled graph failed: "
                        : failure.kind == "internal" ? "internal error of the compiler: "
                                                     : "compiling failed: ") +
                       failure.result.message;
    if (known.found) {
      for (const finding& f : known.found->culprits) text += "; culprit: " + nodes_text(*known.found->graph, f.nodes);
    }
    if (!m.bundle.empty()) text += "; saved in " + quote(m.bundle.string());

    if (!options.suppress_errors && !options.heal) {
      m.result = "thrown";
      record(m);
      if (failure.kind == "accuracy") throw described(accuracy_error(text), failure, known, m);
      // With nothing to add, the caller gets the type that it knows.
      if (m.bundle.empty() && !known.found && failure.kind != "internal") std::rethrow_exception(failure.cause);
      throw described(guard_error(text), failure, known, m);
    }
    compiled<T> out = compilers->compile(side::reference, whole, inputs);
    m.result = "reference";
    const bool has_cure = options.heal && known.found &&
                          (known.found->verdict == verdict::found || known.found->verdict == verdict::drift);
    if (has_cure && !flagged(overwritten_inputs(whole.whole().index())).empty()) {
      // The parts of a split get copies, so the caller would not see the writes.
      text += "; a graph that writes to its inputs cannot be healed";
    } else if (has_cure) {
      try {
        out.run = compile_healed(compilers, whole.graph(), known.found->plan, inputs, mutex).run;
        m.result = "healed";
      } catch (...) {
        text += "; the healed graph failed: " + current_message();
      }
    }
    options.warn(
        printable(text) +
        (m.result == "healed"
             ? "; running " + counted(known.found->plan.ops_on(side::reference).size(), "op") + " on the reference"
             : "; running the reference"));
    return out;
  }

  [[nodiscard]] bool searches() const { return options.heal || options.level == repro_level::accuracy; }

  const std::shared_ptr<const compiler_pair<G, T>> compilers;
  const guard_options<G, T>& options;
  const std::chrono::steady_clock::time_point made = std::chrono::steady_clock::now();

  hook_list<const G&, compiled<T>&> on_compiled;
  hook_list<const G&, const std::string&> on_guard_failure;
  hook_list<const G&, const std::vector<std::string>&> on_new_guards;
  hook_list<const compile_metrics&> on_metrics;

  std::recursive_mutex mutex;  // serializes compiles, and covers what follows
  bool is_compiling = false;
  std::size_t functions = 0;
  std::vector<compile_metrics> metrics;

 private:
  template <class Error>
  static Error described(Error out, const guard_failure& failure, const failure_recorder<G, T>& known,
                         const compile_metrics& m) {
    std::tie(out.folder, out.report, out.cause) = std::tie(m.bundle, known.found, failure.cause);
    return out;
  }
};

/// The exception that is being handled. A harness_error goes on its way.
inline guard_failure current_guard_failure(std::string kind) {
  guard_failure out{std::move(kind), current_failure(), std::current_exception()};
  try {
    throw;
  } catch (const export_error&) {
    out.kind = "export";
  } catch (const std::exception&) {
    return out;
  } catch (...) {
    out.kind = "internal";
  }
  return out;
}

}  // namespace culprit::detail
