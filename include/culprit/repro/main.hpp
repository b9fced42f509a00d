#pragma once

#include <culprit/isolate/isolation.hpp>
#include <culprit/judge/trial.hpp>
#include <culprit/repro/bundle.hpp>
#include <culprit/repro/detail/command_line.hpp>
#include <culprit/resume/work_folder.hpp>
#include <culprit/search/shrink.hpp>
#include <iostream>

namespace culprit {
namespace detail {

/// The subcommands of a generated reproducer.
template <graph G, class T>
class reproducer_program {
 public:
  reproducer_program(const workers<G, T>& pool, reproducer_request request)
      : kit_(pool.framework()),
        request_(std::move(request)),
        saved_(load_bundle(request_.bundle, kit_)),
        label_(saved_.label) {
    for (const std::string& warning : saved_.warnings) std::cerr << "warning: " << warning << '\n';
    if (request_.command.empty()) request_.command = label_.command;
    if (request_.command == "get-args") return;
    if (kit_.configure) kit_.configure(label_.settings);
    label_.reference = chosen_backend(request_.reference, label_.reference, "--reference");
    label_.candidate = chosen_backend(request_.candidate, label_.candidate, "--candidate");
    label_.stable_output = label_.stable_output || request_.stable_output;
    if (!request_.filter && !label_.check_str.empty()) request_.filter = filter_containing(label_.check_str);
    reference_.emplace(kit_.backend(label_.reference));
    const isolation limits{.timeout = std::chrono::duration<double>(request_.timeout.value_or(600))};
    candidate_.emplace(request_.isolate || request_.command == "minifier-query" ? pool.backend(label_.candidate, limits)
                                                                                : kit_.backend(label_.candidate));
    if (request_.skip_export_error.value_or(label_.skip_export_error)) candidate_ = skipping_export_errors(*candidate_);
  }

  int run() {
    const region<G>& whole = saved_.graph.body();
    const auto lent = addresses(saved_.inputs);
    const arguments<const T> inputs(lent);
    if (request_.command == "get-args") {
      for (std::size_t i = 0; i < inputs.size(); ++i)
        std::cout << printable(whole.whole().index().name(whole.ids().inputs[i])) << ": " << shapes_of(inputs[i])
                  << '\n';
      return 0;
    }
    if (request_.command == "minify") return minify(whole, inputs);
    const outcome result = attempt(whole, inputs);
    if (request_.command == "minifier-query") return counts(result) ? 1 : 0;
    std::cout << to_string(result, whole.whole().index()) << '\n';
    if (result.failed() && !counts(result)) std::cout << "that is not the failure that was asked for\n";
    return counts(result) ? 1 : result.kind == status::invalid ? 2 : 0;
  }

 private:
  /// A bundle comes from someone else, and must not choose a program to run.
  static std::string chosen_backend(const std::optional<std::string>& given, const std::string& stored,
                                    const std::string& flag) {
    if (given || !(stored.starts_with("cmd:") || stored.starts_with("serve:"))) return given.value_or(stored);
    throw bad_input("the bundle was made with the command " + quote(stored) + "; expected " + flag +
                    " to name it again");
  }

  /// A region that breaks the reference is invalid.
  outcome attempt(const region<G>& r, arguments<const T> inputs) const {
    std::vector<T> expected;
    try {
      expected = reference_->run(r, inputs);
    } catch (...) {
      outcome refusal = current_failure();
      refusal.kind = status::invalid;
      refusal.message = "the reference fails: " + refusal.message;
      return refusal;
    }
    const comparator<T> compare(label_.rule, kit_.compare);
    const auto floats_only = [&](const T& e, const T& a, const std::string& name) {
      bool has_floats = false;
      for_each_view(e, [&](const tensor_view& view) { has_floats = has_floats || is_floating(view.type); });
      return !has_floats || compare.accepts(e, a, name);
    };
    return try_region(r, inputs, expected, *candidate_, request_.ignore_non_fp ? comparator<T>(floats_only) : compare,
                      label_.attempts)
        .result;
  }

  [[nodiscard]] bool counts(const outcome& result) const {
    if (!result.failed() || (request_.accuracy && *request_.accuracy != (result.kind == status::mismatch)))
      return false;
    if (!request_.filter) return !signature_ || result.signature == *signature_;
    return request_.filter(label_.log.empty() ? label_.message : label_.message + '\n' + label_.log,
                           failure_text(result));
  }

  int minify(const region<G>& whole, arguments<const T> inputs) {
    if (whole.ops().size() != whole.whole().index().ops().size())
      throw bad_input("minify needs a load function that gives a whole graph");
    outcome latest;
    const auto still_fails = [&](const region<G>& r, arguments<const T> entering) {
      const outcome result = attempt(r, entering);
      if (!counts(result)) return false;
      signature_ = result.signature;
      latest = result;
      return true;
    };
    if (!request_.skip_sanity && !still_fails(whole, inputs))
      throw bad_input("the bundle does not fail, so there is nothing to minify");

    const std::filesystem::path folder =
        request_.save_dir.empty() ? request_.bundle / "checkpoints" : request_.save_dir;
    std::filesystem::path last;
    shrink_options<G, T> options{.max_granularity = request_.max_granularity, .skip_sanity = true};
    options.checkpoint = [&](const region<G>& r, arguments<const T> entering) {
      const std::string count = std::to_string(r.inputs().size() + r.constants().size() + r.ops().size());
      last = folder / (count + "-nodes");
      for (int again = 2; std::filesystem::exists(last); ++again)
        last = folder / (count + "-nodes-" + std::to_string(again));
      bundle_label label = label_;
      label.command = "run";
      label.reproduces.reset();
      if (latest.failed()) set_failure(label, r.whole().index(), latest);
      save_bundle(last, kit_, r, entering, label);
    };
    if (request_.offload_to_disk) options.storage = work_folder{.memory_limit = std::size_t{64} << 20U};
    const auto result = shrink(whole.graph(), saved_.inputs, *reference_, still_fails, options);
    std::cout << listing(result.smallest, arguments<const T>(addresses(result.inputs)))
              << counted(result.smallest.ops().size(), "op") << " left, in " << last.string()
              << (result.reproduces ? "\n" : ", but it passed when it was run again\n");
    return result.reproduces ? 0 : 3;
  }

  const framework<G, T>& kit_;
  reproducer_request request_;
  bundle<G, T> saved_;
  bundle_label label_;
  std::optional<any_backend<G, T>> reference_, candidate_;
  std::optional<std::string> signature_;  // of the failure that minify follows
};

}  // namespace detail

/// The whole `main` of a generated reproducer.
template <graph G, class T>
int reproducer_main(int argc, const char* const* argv, const framework<G, T>& kit,
                    const std::filesystem::path& source = {}) try {
  const workers<G, T> pool = serve_workers(argc, argv, kit);
  detail::reproducer_request request = detail::parse_reproducer_request(argc, argv, source);
  if (request.exit_at_once) return *request.exit_at_once;
  return detail::reproducer_program<G, T>(pool, std::move(request)).run();
} catch (const std::exception& problem) {
  std::cerr << "repro: " << problem.what() << '\n';
  return 2;
}

}  // namespace culprit
