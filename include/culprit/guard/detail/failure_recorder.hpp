#pragma once

#include <culprit/guard/detail/compiler_pair.hpp>
#include <culprit/guard/detail/randomness.hpp>
#include <culprit/hunt.hpp>
#include <culprit/repro/failing_case.hpp>
#include <sstream>

namespace culprit::detail {

/// A compile or a call that went wrong.
struct guard_failure {
  std::string kind;  // as in compile_metrics
  outcome result;
  std::exception_ptr cause{};
};

/// Searches and saves one call of a guarded graph. Nothing that goes wrong here may hide the call's own failure.
template <graph G, class T>
class failure_recorder {
 public:
  failure_recorder(const compiler_pair<G, T>& compilers, const region<G>& whole, arguments<const T> inputs)
      : compilers_(compilers), options_(compilers.options), whole_(whole), inputs_(inputs) {}

  void search(const guard_failure& failure) {
    if (!compilers_.can_cut())
      return options_.warn(
          "cannot look for culprits; expected the framework's save and load, or a compile function that takes a "
          "region");
    const auto plain_reference = [this](const region<G>& r, arguments<T> values) {
      return compilers_.compile(side::reference, r, values).run(values);
    };
    options<G, T> chosen{.compare = options_.framework.compare, .limits = options_.limits};
    chosen.storage.attach = [&](problem& bound) {
      is_random = split_at_random_ops(bound, make_runner<G, T>(whole_.whole(), plain_reference), options_.state);
    };
    const any_backend<G, T> candidate = compilers_.backend(side::candidate);
    warning_if_failed("cannot look for culprits", [&] {
      found = std::make_shared<const report>(find(
          whole_.graph(), inputs_, compilers_.backend(side::reference),
          skips_export_errors(failure) ? skipping_export_errors(candidate) : candidate, search::adaptive{}, chosen));
    });
  }

  /// The whole graph, and beside it what the search found. Gives the folder, or an empty path.
  std::filesystem::path save(const guard_failure& failure, const bundle_outputs<T>& outputs = {}) const {
    std::filesystem::path saved;
    warning_if_failed("cannot save a bundle", [&] {
      const std::filesystem::path folder = new_folder();
      try {
        save_region(folder, whole_, inputs_, label_for(failure, "minify"), outputs);
      } catch (...) {
        remove_folder(folder);
        throw;
      }
      saved = folder;
      if (found) save_culprits(folder, failure);
    });
    return saved;
  }

  std::filesystem::path save_in_advance(const std::string& why) const {
    guard_failure none;
    none.result.message = why;
    return save(none);
  }

  std::shared_ptr<const report> found;
  bool is_random = false;  // the graph has ops that draw from the preserved state

 private:
  /// The failure that is being followed always counts.
  [[nodiscard]] bool skips_export_errors(const guard_failure& failure) const {
    return options_.skip_export_error && failure.kind != "export";
  }

  void warning_if_failed(const std::string& what, const auto& work) const {
    try {
      work();
    } catch (...) {
      options_.warn(what + ": " + printable(current_message()));
    }
  }

  /// Other processes may share the folder.
  [[nodiscard]] std::filesystem::path new_folder() const {
    make_folder(options_.folder);
    for (std::size_t number = 1;; ++number) {
      const std::filesystem::path folder = options_.folder / std::to_string(number);
      if (!std::filesystem::exists(folder) && std::filesystem::create_directory(folder)) return folder;
    }
  }

  [[nodiscard]] bundle_label label_for(const guard_failure& failure, const std::string& command) const {
    return {.failure = failure.result.kind,
            .message = failure.result.message,
            .log = failure.result.log,
            .command = command,
            .skip_export_error = skips_export_errors(failure),
            .rule = options_.framework.compare.stock()};
  }

  void save_region(const std::filesystem::path& folder, const region<G>& r, arguments<const T> inputs,
                   const bundle_label& label, const bundle_outputs<T>& outputs) const {
    framework<G, T> kit = options_.framework;
    if (options_.level == repro_level::save) kit.program = {};
    save_bundle(folder, kit, r, inputs, label, outputs);
  }

  void save_culprits(const std::filesystem::path& folder, const guard_failure& failure) const {
    write_file(folder / "report.txt", (std::ostringstream() << *found).str());
    for_each_failing_case(folder / "culprits", whole_.whole(), inputs_, *found, compilers_.backend(side::reference),
                          label_for(failure, "run"), [&](const failing_case<G, T>& taken) {
                            save_region(taken.folder, taken.part, lend(taken.inputs), taken.label, {&taken.expected});
                          });
  }

  const compiler_pair<G, T>& compilers_;
  const guard_options<G, T>& options_;
  const region<G>& whole_;
  arguments<const T> inputs_;
};

}  // namespace culprit::detail
